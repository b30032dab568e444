"""How many elements a plan gives, with files counted through their indexes."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ingest.access.shuffle import GlobalShuffle
from ingest.corpus.shards import ReadShards
from ingest.engine.context import Context
from ingest.engine.node import INFINITE, UNKNOWN, UNLIMITED, Node, Reader, Unary
from ingest.engine.randomness import reshuffles
from ingest.engine.traversal import Traversal
from ingest.formats.decoding import FileFormat
from ingest.formats.index_store import record_counts
from ingest.ops.annotations import WithOptions
from ingest.ops.caching.nodes import Cache
from ingest.ops.choosing import Sample
from ingest.ops.files import ExpandPatterns, ListFiles, ReadFile, ReadFiles
from ingest.ops.flattening import FlatMap
from ingest.ops.functions import Filter, Map
from ingest.ops.inner import inner_context
from ingest.ops.interleave import Cycling, Interleave
from ingest.ops.sequence import Prefetch, Repeat
from ingest.ops.shuffle import Shuffle
from ingest.ops.sources import Constant, Range, Slices
from ingest.storage.files import stamps
from ingest.storage.urls import StorageOptions
from ingest.storage.user_cache import location_of
from ingest.values.columns import Column

# With more inner datasets than this, they are taken to be made from data and not from files.
_MOST_PARTS = 1 << 20
_known_counts: dict[tuple[str, str, str], int] = {}


@dataclass(frozen=True, eq=False, repr=False)
class _Counted(Unary):
    """Stands in for an input, to ask an operator how many elements it makes of `count`."""

    count: int

    def cardinality(self) -> int:
        return self.count

    def open(self, context: Context, state: Any) -> Reader:
        return self.input.open(context, state)


def count_after(node: Node, counts: list[int]) -> int:
    """How many elements `node` gives if its inputs give `counts`."""
    if isinstance(node, Cache):
        return counts[0]
    if isinstance(node, Sample):
        return INFINITE if set(counts) == {INFINITE} else UNKNOWN
    remaining = iter(counts)
    return node.map_inputs(lambda source: _Counted(source, next(remaining))).cardinality()


def follows_counts(node: Node) -> bool:
    """Whether the counts of a node's inputs can say anything of its own."""
    return isinstance(node, Sample) or type(node).cardinality is not Node.cardinality


def count_of(node: Node, context: Context) -> int:
    """The number of elements, INFINITE or UNKNOWN. Files without an index are read for it."""
    if (known := node.cardinality()) != UNKNOWN:
        return known
    if isinstance(node, GlobalShuffle):
        return node.total(context)
    if isinstance(node, ReadFile):
        return _counts_of([node], context)[0]
    if parts := Parts.of(node, context):
        return in_order(node, sum(parts.counts)).cardinality()
    if not follows_counts(node):
        return UNKNOWN
    return count_after(node, [count_of(source, context) for source in node.inputs])


def _counts_of(plans: list[Node], context: Context) -> list[int]:
    """Neighbouring files that are read alike are counted together."""

    def reading(plan: Node) -> Any:
        return isinstance(plan, ReadFile) and (plan.format, plan.storage_options)

    counts: list[int] = []
    for how, group in itertools.groupby(plans, reading):
        if not how:
            counts += [count_of(plan, context) for plan in group]
            continue
        urls = [plan.url for plan in group if isinstance(plan, ReadFile)]
        file_format, options = how[0], how[1] or context.storage_options
        if file_format.skips_damage() or context.skip_damage:
            counts += [UNKNOWN] * len(urls)
        else:
            counts += _file_counts(urls, file_format, options)
    return counts


def _file_counts(urls: list[str], file_format: FileFormat, options: StorageOptions) -> list[int]:
    """Every pass asks again, so a file that has not changed costs only a look at its stamp."""
    versions = [
        (location_of(url), stamp, repr(file_format))
        for url, stamp in zip(urls, stamps(urls, options), strict=True)
    ]
    new = {it: url for it, url in zip(versions, urls, strict=True) if it not in _known_counts}
    counts = record_counts(list(new.values()), file_format, options)
    _known_counts.update(zip(new, counts, strict=True))
    return [_known_counts[version] for version in versions]


class Parts(NamedTuple):
    """The `names` for which an operator reads one inner dataset each, and their `counts`."""

    names: list[Column]
    counts: list[int]

    @classmethod
    def of(cls, node: Node, context: Context) -> Parts | None:
        """None if `node` is another operator, or if its inner datasets cannot be counted."""
        reader = as_reader(node)
        if reader is None:
            return None
        listing, _ = _without_ordering(reader.input)
        if reshuffles(listing) or not _is_short_list(listing):
            return None
        context = inner_context(node, context)
        elements = _each_element(listing, context)
        names = list(itertools.islice(elements, 1))
        if not all(reads_files(reader.inner_plan(name)) for name in names):
            return None
        names += elements
        counts = _counts_of(list(map(reader.inner_plan, names)), context)
        return cls(names, counts) if min(counts, default=0) >= 0 else None


def as_reader(node: Node) -> Cycling | None:
    """`node` as an operator that may open a file for each element of its input."""
    if isinstance(node, FlatMap):
        return Interleave(node.input, 1, 1, node.function)
    return node if isinstance(node, (ReadFiles, Interleave)) else None


def in_order(reader: Node, count: int) -> Node:
    """The numbers below `count`, shuffled and repeated as the names that `reader` gets are."""
    numbers: Node = Range(range(count), np.dtype(np.int64))
    for node in _without_ordering(reader.inputs[0])[1]:
        numbers = replace(node, input=numbers)
    return numbers


def reads_files(plan: Node) -> bool:
    return any(isinstance(node, (ReadFile, ReadFiles, ReadShards)) for node in plan.walk())


def _without_ordering(names: Node) -> tuple[Node, list[Unary]]:
    if not isinstance(names, (Shuffle, Repeat, Prefetch, WithOptions, Map, Filter, ExpandPatterns)):
        return names, []
    below, ordering = _without_ordering(names.input)
    if isinstance(names, (Shuffle, Repeat)):
        return below, [*ordering, names]
    return replace(names, input=below), ordering


def _is_short_list(names: Node) -> bool:
    def is_short(node: Node) -> bool:
        if isinstance(node, (Slices, Range, Constant)):
            return 0 <= node.cardinality() <= _MOST_PARTS
        is_endless = isinstance(node, Repeat) and node.count < 0
        return isinstance(node, ListFiles) or (bool(node.inputs) and not is_endless)

    return not reads_files(names) and all(map(is_short, names.walk()))


def _each_element(plan: Node, context: Context) -> Iterator[Column]:
    traversal = Traversal(
        plan, Context(storage_options=context.storage_options, probing=True), None
    )
    try:
        while (chunk := traversal.read(UNLIMITED)) is not None:
            yield from (chunk.slice(row, row + 1).detach().shared() for row in range(len(chunk)))
    finally:
        traversal.close()
