"""What the datasets that an operator opens inside itself inherit."""

from __future__ import annotations

from dataclasses import replace

from ingest.engine.context import Context
from ingest.engine.node import Node


def inner_context(node: Node, context: Context) -> Context:
    """File names carry no storage options, so those of their listing follow them in."""
    given = [getattr(part, "storage_options", None) for part in node.walk()]
    options = next(filter(None, reversed(given)), context.storage_options)
    return replace(context, storage_options=options)
