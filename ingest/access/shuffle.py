"""A permutation of a whole dataset, with no buffer."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ingest import kernels
from ingest.access.plans import check_plan, table_of
from ingest.access.tables import Table
from ingest.engine.context import Context
from ingest.engine.damage import fatal_errors, keep_fatal
from ingest.engine.node import HIDDEN, UNKNOWN, Node, Reader, Unary
from ingest.engine.randomness import RandomStream, Seed, random_words, reshuffles
from ingest.engine.transform import Outcome, Transform
from ingest.errors import FailedPreconditionError
from ingest.ops.annotations import AssertCardinality, WithOptions
from ingest.ops.functions import Filter, Map
from ingest.ops.ignoring import IgnoreErrors
from ingest.ops.parse import Parse
from ingest.ops.selecting import Shard
from ingest.ops.sequence import Prefetch, Skip, Take
from ingest.ops.shuffle import Shuffle
from ingest.ops.sources import Range
from ingest.values.columns import Column, Dense, Objects
from ingest.values.dtypes import Array

_ONE_FOR_ONE = Map, Parse, Prefetch, WithOptions
_BLIND_TO_ORDER = *_ONE_FOR_ONE, Filter, IgnoreErrors, AssertCardinality


def global_shuffle(plan: Node, seed: RandomStream) -> Node:
    """`plan` permuted at its source, beneath the operators that take each element by itself."""
    plan = _with_cuts_first(plan)
    if isinstance(plan, _BLIND_TO_ORDER):
        return replace(plan, input=global_shuffle(plan.input, seed))
    if isinstance(plan, Shuffle) or (isinstance(plan, GlobalShuffle) and plan.is_whole):
        return global_shuffle(plan.input, seed)
    check_plan(plan)
    return GlobalShuffle(plan, seed)


def _with_cuts_first(plan: Node) -> Node:
    """`map(f).take(n)` as `take(n).map(f)`, and likewise for skip and shard."""
    if not isinstance(plan, (Take, Skip, Shard)):
        return plan
    below = _with_cuts_first(plan.input)
    if not isinstance(below, _ONE_FOR_ONE):
        return plan
    return replace(below, input=_with_cuts_first(replace(plan, input=below.input)))


def check_count_holds(before: int, now: int) -> None:
    if before != now and UNKNOWN not in (before, now):
        raise FailedPreconditionError(
            f"the data was split over the ranks by a count of {before:,} records that is now "
            f"{now:,}; build the dataset again after changing its files"
        )


def permuted(positions: Array, size: int, seed: Seed) -> Array:
    """The elements that stand at `positions` in the permutation of `size` that `seed` picks."""
    rounds = 24 if size <= 1 << 16 else 8  # narrow halves mix slowly
    words = random_words(seed, 0, 2 * rounds).astype(np.int64)
    images = positions % size
    kernels.permutation.permute(images, size, words[::2] << 32 | words[1::2])
    return images


@dataclass(frozen=True, eq=False, repr=False)
class GlobalShuffle(Unary):
    """Gives every `step`-th element of the permutation from `start` on.

    It stops at the end, or else after `count` elements, for which it may go round again.
    """

    seed: RandomStream
    start: int = 0
    step: int = 1
    count: int | None = None
    counted: int = field(default=UNKNOWN, metadata=HIDDEN)  # the total that the ranks rely on

    @property
    def is_whole(self) -> bool:
        return (self.start, self.step, self.count) == (0, 1, None)

    def total(self, context: Context) -> int:
        """The size of the whole permutation. Files are indexed for it, and a cache is filled."""
        with contextlib.closing(table_of(self.input, context)) as table:
            return table.size

    def cardinality(self) -> int:
        total = self.input.cardinality()
        if total == UNKNOWN and self._can_count():
            total = self.total(Context(probing=True))
        return total if total < 0 else len(self._positions(total))

    def _can_count(self) -> bool:
        """Counting must fill no cache, and a cut of shuffled file names differs with each pass."""
        return not any(
            node.freezes_order or (isinstance(node, (Take, Skip, Shard)) and reshuffles(node))
            for node in self.input.walk()
        )

    def _positions(self, total: int) -> range:
        stop = total if self.count is None or not total else self.start + self.count * self.step
        return range(self.start, stop, self.step)

    def open(self, context: Context, state: Any) -> Reader:
        if context.probing:  # any element will do, so nothing is indexed
            return self.input.open(context, state)
        seed = self.seed.open(context)
        with fatal_errors():
            table = table_of(self.input, context)
            check_count_holds(self.counted, table.size)
        return _PermutedReader(table, self._positions(table.size), seed, context, state)

    def spend_epochs(self, context: Context) -> None:
        self.seed.spend_epoch(context)
        super().spend_epochs(context)


class _PermutedReader(Transform):
    def __init__(
        self, table: Table, positions: range, seed: Seed, context: Context, state: Any
    ) -> None:
        self._table, self._seed = table, seed
        settings = context.settings
        super().__init__(
            Range(positions, np.dtype(np.int64)),
            context,
            state,
            self._fetch,
            threads=settings.cores,
            user_code=False,
            max_rows=max(1, int(settings.chunk_bytes / 2 / max(table.row_bytes, 1))),
        )

    def _fetch(self, positions: Column) -> Outcome:
        assert isinstance(positions, Dense)
        try:
            return self._table.take(permuted(positions.array, self._table.size, self._seed))
        except Exception as error:  # not one record's fault, so it must not be passed over
            keep_fatal(error)
            return Outcome(Objects([]), 0, error)

    def close(self) -> None:
        super().close()
        self._table.close()
