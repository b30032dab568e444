"""One rank's share of a source."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from ingest.access.shuffle import GlobalShuffle, check_count_holds
from ingest.corpus.shards import ReadShards
from ingest.distribution.agreement import with_common_inner_seeds, with_common_seeds
from ingest.distribution.counting import Parts, as_reader, count_of, in_order
from ingest.distribution.dealing import Deal, Seat
from ingest.engine.context import Context
from ingest.engine.damage import fatal_errors
from ingest.engine.describe import fingerprint
from ingest.engine.node import HIDDEN, UNKNOWN, Node, Reader, Unary
from ingest.engine.randomness import streams_in
from ingest.errors import FailedPreconditionError
from ingest.formats.index_range import RecordRange
from ingest.ops.combining import Concatenate
from ingest.ops.files import ReadFile
from ingest.ops.functions import Map
from ingest.ops.inner import inner_context
from ingest.ops.interleave import Cycling
from ingest.ops.parse import Parse
from ingest.ops.sequence import Prefetch, Skip, Take
from ingest.ops.shuffle import Shuffle
from ingest.storage.ledger import digest
from ingest.storage.transfers import Transfers
from ingest.values.columns import Column


@dataclass(frozen=True, eq=False, repr=False)
class Share(Unary):
    """Of files, runs of records that are the same in each epoch. Of all else, every nth element.

    Which of the two it is shows at the first use. `_found` keeps what was counted for it.
    """

    seat: Seat
    _found: dict[str, Any] = field(default_factory=dict, metadata=HIDDEN)

    def cardinality(self) -> int:
        return self.size(self.seat.rank, Context(probing=True))

    def size(self, rank: int, context: Context) -> int:
        """How many elements `rank` gets."""
        seat = self.seat._replace(rank=rank)
        if parts := self._parts(context):
            return in_order(self.input, seat.size(sum(parts.counts))).cardinality()
        return seat.size(self._total(context))

    def _parts(self, context: Context) -> Parts | None:
        if "parts" not in self._found:
            self._found["parts"] = Parts.of(self.input, context)
        return self._found["parts"]  # type: ignore[no-any-return]

    def _total(self, context: Context) -> int:
        if "total" not in self._found:
            self._found["total"] = count_of(self.input, context)
        return int(self._found["total"])

    def open(self, context: Context, state: Any) -> Reader:
        # Ranks count for themselves, so all must count alike, whatever each does about damage.
        counting = replace(context, skip_damage=False)
        with fatal_errors():
            self._count_again(counting)
            plan = self._own_plan(counting)
        return plan.open(inner_context(self, context), state)

    def _count_again(self, context: Context) -> None:
        """Files may have changed since they were counted, as between two epochs."""
        source = self.input
        if context.probing or isinstance(source, GlobalShuffle):  # which checks as it opens
            return
        if any(node.freezes_order for node in source.walk()):  # a cache may outlive its files
            return
        if before := self._found.get("parts"):
            now = Parts.of(source, context) or before
            for pair in itertools.zip_longest(before.counts, now.counts, fillvalue=0):
                check_count_holds(*pair)
        elif (total := self._found.get("total", UNKNOWN)) >= 0:
            check_count_holds(total, count_of(source, context))

    def _own_plan(self, context: Context) -> Node:
        source, seat = self.input, self.seat
        if isinstance(source, GlobalShuffle):
            count = None if seat.remainder == "balance" else self.size(seat.rank, context)
            share = replace(source, start=seat.rank, step=seat.world_size, count=count)
            return replace(share, counted=self._found.get("total", UNKNOWN))
        if isinstance(source, ReadShards):
            cuts = [(source.ranges[at], run) for at, run in _cuts(source.record_counts, seat)]
            return ReadShards.of(
                [
                    it._replace(start=it.start + run.start, stop=it.start + run.stop)
                    for it, run in cuts
                ]
            )
        if isinstance(source, ReadFile) and (total := self._total(context)) >= 0:
            self._hold_to([total], context)
            runs = [_between(source, run, total) for run in seat.runs(total)]
            return Concatenate(tuple(runs)) if runs else Take(source, 0)
        if (reader := as_reader(source)) and (parts := self._parts(context)):
            self._hold_to(parts.counts, context)
            pieces = list(_cuts(parts.counts, seat))
            make = functools.partial(_piece, reader, parts, pieces)
            order = in_order(reader, len(pieces))
            return ReadPieces(order, reader.cycle_length, reader.block_length, make)
        return Deal(with_common_inner_seeds(source), seat)

    def _hold_to(self, counts: list[int], context: Context) -> None:
        ledger = Transfers.of(context.shared).ledger
        if not ledger.admits(f"counts of {fingerprint(self)}", str(digest(repr(counts)))):
            raise FailedPreconditionError(
                "the files hold other numbers of records than when the state was saved, so the "
                "ranks' shares have moved; put the old files back, or start the pass again"
            )


@dataclass(frozen=True, eq=False, repr=False)
class ReadPieces(Cycling):
    """The elements of the plans that `make` gives for the numbers in the input."""

    make: Callable[[int], Node] = field(metadata=HIDDEN)

    def inner_plan(self, element: Column) -> Node:
        return self.make(element.rows()[0])


def _cuts(counts: list[int], seat: Seat) -> Iterator[tuple[int, range]]:
    """The numbers of the files that a rank reads, each with a run of its records.

    The files are laid end to end with a stride, so that sorted data is spread over the ranks.
    """
    order = sorted(range(len(counts)), key=lambda number: number % seat.world_size)
    for run in seat.runs(sum(counts)):
        first = 0
        for number in order:
            if within := range(max(run.start - first, 0), min(run.stop - first, counts[number])):
                yield number, within
            first += counts[number]


def _piece(reader: Cycling, parts: Parts, cuts: list[tuple[int, range]], piece: int) -> Node:
    number, run = cuts[piece]
    return _between(reader.inner_plan(parts.names[number]), run, parts.counts[number])


def _between(plan: Node, run: range, total: int | None) -> Node:
    """As many of the `total` elements of `plan` as are in `run`. Other runs give the others."""
    if len(run) == total:
        return plan
    if isinstance(plan, (Map, Parse, Prefetch, Shuffle)):
        return replace(plan, input=_between(plan.input, run, total))
    if isinstance(plan, (Skip, Take)) and not streams_in(plan):
        shift = plan.count if isinstance(plan, Skip) else 0
        return _between(plan.input, range(run.start + shift, run.stop + shift), None)
    if isinstance(plan, ReadFile):
        return replace(plan, format=RecordRange.of(plan.format, run.start, run.stop))
    return Take(Skip(with_common_seeds(plan), run.start), len(run))
