"""Rewriting a plan into one rank's part of it."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from typing import Any

from ingest.corpus.shards import ReadShards
from ingest.distribution.agreement import (
    change_streams,
    check_fixed_choices,
    with_common_seeds,
    with_own_epochs,
)
from ingest.distribution.dealing import FillUp, Seat
from ingest.distribution.shares import Share
from ingest.distribution.steps import InStep, count_on, is_in_step, shares_in
from ingest.engine.context import Context
from ingest.engine.damage import fatal_errors
from ingest.engine.node import Node, Reader
from ingest.errors import FailedPreconditionError, InvalidArgumentError, NotFoundError
from ingest.ops.annotations import WithOptions
from ingest.ops.batching import Batch
from ingest.ops.caching.nodes import Cache
from ingest.ops.caching.stores import FileStore, MemoryStore
from ingest.ops.choosing import Sample
from ingest.ops.combining import Concatenate
from ingest.ops.files import ListFiles, ReadFile
from ingest.ops.functions import Map
from ingest.ops.grouping import Buckets, GroupByKey
from ingest.ops.interleave import Interleave
from ingest.ops.parse import Parse
from ingest.ops.sequence import Prefetch, Repeat
from ingest.ops.shuffle import Shuffle
from ingest.ops.unbatching import Rebatch, Unbatch
from ingest.storage.urls import is_local

_BLIND_TO_POSITION = Map, Parse, Prefetch, WithOptions, Shuffle, Repeat, Batch, Cache
_BATCHING = Batch, Rebatch, Buckets, GroupByKey
# The operators that work differently on a rank's share.
_ADAPTED = *_BATCHING, Cache, Repeat


@dataclass(frozen=True, eq=False, repr=False)
class RankCache(Cache):
    """A cache that holds one rank's share."""

    def open(self, context: Context, state: Any) -> Reader:
        with fatal_errors():
            if isinstance(self.store, FileStore) and not context.probing:
                self._check_size(self.store, replace(context, skip_damage=False))
        return super().open(context, state)

    def _check_size(self, store: FileStore, context: Context) -> None:
        """Another rank may have no cache, and take its share of the data as it is now."""
        if (cache := store.open_file(context)) is None:
            return
        cache.close()
        try:
            share = count_on(self.input, shares_in(self)[0].seat.rank, context)
        except NotFoundError:  # a cache may outlive its files
            return
        if share >= 0 and share != (held := int(cache.splits[-1])):
            raise FailedPreconditionError(
                f"the cache {cache.name} holds {held:,} elements, but this rank's share is now "
                f"{share:,}, so the ranks would be out of step; remove the caches of all ranks"
            )


def distribute(plan: Node, seat: Seat) -> Node:
    if shares_in(plan):
        raise InvalidArgumentError("this dataset is distributed already; call distribute once")
    plan = _split(plan, seat)
    return in_step(plan) if _gives_batches(plan) else plan


def in_step(plan: Node) -> Node:
    return plan if is_in_step(plan) else InStep(plan)


def _split(node: Node, seat: Seat) -> Node:
    if isinstance(node, _BLIND_TO_POSITION) or _joins_files(node):
        return adapt(node.map_inputs(lambda source: _split(source, seat)))
    if isinstance(node, Sample) and all(map(_is_endless, node.parts)):
        return replace(node, parts=tuple(_split(part, seat) for part in node.parts))
    check_fixed_choices(node)
    return Share(with_own_epochs(with_common_seeds(node), seat), seat)


def _joins_files(node: Node) -> bool:
    readers = ListFiles, ReadFile, ReadShards, Interleave
    return isinstance(node, Concatenate) and any(isinstance(it, readers) for it in node.walk())


def _is_endless(node: Node) -> bool:
    if isinstance(node, Repeat) and node.count < 0:
        return True
    return isinstance(node, _BLIND_TO_POSITION) and _is_endless(node.input)


def _gives_batches(node: Node) -> bool:
    if isinstance(node, _BATCHING):
        return True
    return not isinstance(node, Unbatch) and any(map(_gives_batches, node.inputs))


def adapt(node: Node) -> Node:
    """A new operator as it must be if its input is a rank's share. Twice is as good as once."""
    if not isinstance(node, _ADAPTED) or not (shares := shares_in(node)):
        return node
    seat = shares[0].seat
    if isinstance(node, Repeat):
        return node.map_inputs(_lenient) if node.count < 0 else node
    if isinstance(node, Cache):
        return node if isinstance(node, RankCache) else _own_cache(node, seat)
    is_padded = seat.remainder == "pad" and not isinstance(node.input, FillUp)
    if is_padded and isinstance(node, Batch) and node.drop_remainder:
        node = replace(node, input=FillUp(node.input, node.batch_size))
    return in_step(node)


def _lenient(node: Node) -> Node:
    node = node.map_inputs(_lenient)
    return replace(node, is_lenient=True) if isinstance(node, InStep) else node


def _own_cache(node: Cache, seat: Seat) -> RankCache:
    source, old = _with_lasting_shares(node.input), node.store
    if not isinstance(old, FileStore):
        return RankCache(source, MemoryStore(source))
    url = _own_url(old.url, seat)
    store = FileStore(source, url, old.options, old.on_stale, compress=old.compress)
    return RankCache(source, store, url)


def _own_url(url: str, seat: Seat) -> str:
    name = f"rank-{seat.rank}-of-{seat.world_size}"
    name += "" if seat.remainder == "balance" else f"-{seat.remainder}"
    if is_local(url):
        is_folder = url.endswith(("/", os.sep)) or os.path.isdir(url)
        return os.path.join(url, f"{name}.cache") if is_folder else f"{url}.{name}"
    path, mark, query = url.partition("?")
    return (f"{path}{name}.cache" if path.endswith("/") else f"{path}.{name}") + mark + query


def _with_lasting_shares(node: Node) -> Node:
    """Ranks may fill their caches in different epochs, so no share may depend on the epoch."""
    if isinstance(node, Share):
        source = change_streams(node.input, lambda stream: replace(stream, reshuffle=False))
        return Share(source, node.seat)
    return node.map_inputs(_with_lasting_shares)
