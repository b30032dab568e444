"""The blocks of a finished cache, all within reach at once."""

from __future__ import annotations

import contextlib
from dataclasses import replace

from ingest.engine.context import Context, Scope
from ingest.engine.cursor import Cursor
from ingest.engine.node import UNLIMITED
from ingest.errors import FailedPreconditionError
from ingest.formats.cache_file import CacheFile
from ingest.formats.cache_mapping import mapped_blocks
from ingest.ops.caching.nodes import Cache, Load
from ingest.ops.caching.stores import Finished, finished_of
from ingest.storage.transfers import Transfers
from ingest.values.columns import Column


def cached_blocks(node: Cache | Load, context: Context) -> list[Column]:
    """A cache that is not finished is filled first."""
    if isinstance(node, Load):
        finished = finished_of(node.open_file(context.storage_options))
    else:
        finished = node.store.find(context, from_start=True) or _filled(node, context)
    with contextlib.closing(finished.blocks) as blocks:
        lineage = finished.lineage
        version = repr((int(blocks.splits[-1]), lineage.draws, lineage.origin))
        if not Transfers.of(context.shared).ledger.admits(f"cache of {lineage.plan}", version):
            raise FailedPreconditionError(
                "the cache holds other elements than when the state was saved; start the pass again"
            )
        if isinstance(blocks, CacheFile):
            return mapped_blocks(blocks)
        return [blocks.block(number) for number in range(len(blocks.splits) - 1)]


def _filled(node: Cache, context: Context) -> Finished:
    scope = Scope()  # in which the cache is published at once, though nothing was delivered yet
    with contextlib.closing(Cursor(node, replace(context, scope=scope))) as source:
        while source.read(UNLIMITED) is not None and not context.scope.cancelled:
            pass
    for failure in scope.failures:
        raise failure
    finished = node.store.find(context, from_start=True)
    if finished is None:
        raise FailedPreconditionError("global_shuffle needs a finished cache, and none was kept")
    return finished
