"""Learning a spec that only user code knows."""

from __future__ import annotations

from typing import Any

from ingest.engine.context import Context
from ingest.engine.node import Node
from ingest.engine.traversal import Traversal
from ingest.errors import FailedPreconditionError
from ingest.values.specs import spec_of
from ingest.values.structure import map_structure


def first_element(plan: Node) -> Any:
    """The first element of `plan`, read without using up an epoch or filling a cache."""
    traversal = Traversal(plan, Context(probing=True), None)
    try:
        chunk = traversal.cursor.read(1, at_most=1)
    finally:
        traversal.close()
    if chunk is None:
        raise FailedPreconditionError(
            "the element spec is learned from an element, but there is none"
        )
    return chunk.rows()[0]


def learn_spec(plan: Node) -> Any:
    """The structure, dtypes and ranks of the first element. Other elements' sizes may differ."""
    return map_structure(lambda spec: spec.without_sizes(), spec_of(first_element(plan)))
