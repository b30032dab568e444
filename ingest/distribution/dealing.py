"""Dealing elements to ranks, and filling up a last batch."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from ingest.engine.cursor import Cursor
from ingest.engine.node import UNLIMITED
from ingest.engine.stepping import Step, Stepped
from ingest.values.columns import Column, concat

Remainder: TypeAlias = Literal["balance", "pad", "drop"]


class Seat(NamedTuple):
    """One rank's place among all, and what is done with elements that do not divide evenly."""

    world_size: int
    rank: int
    remainder: Remainder

    def size(self, total: int) -> int:
        """How many of `total` elements this rank gets. No rank gets more than a lower one."""
        if total < 0:
            return total
        each, extra = divmod(total, self.world_size)
        lucky = {"balance": self.rank < extra, "pad": extra > 0, "drop": False}
        return each + lucky[self.remainder]

    def runs(self, total: int) -> list[range]:
        """This rank's elements as consecutive ones. Padding starts again from the first."""
        size = self.size(total)
        if not size:
            return []
        each, extra = divmod(total, self.world_size)
        is_balanced = self.remainder == "balance"
        start = (
            self.rank * each + min(self.rank, extra) if is_balanced else self.rank * size % total
        )
        runs = range(start, min(start + size, total)), range(start + size - total)
        return list(filter(None, runs))


@dataclass(frozen=True, eq=False, repr=False)
class Deal(Stepped):
    """One element of each round of `world_size`. Its state is the round that is incomplete."""

    seat: Seat

    def cardinality(self) -> int:
        return self.seat.size(self.input.cardinality())

    def step(self, source: Cursor, held: Column | None, demand: int) -> Step:
        ranks, rank, _ = self.seat
        chunk = source.read(min(demand * ranks - len(held or ()), UNLIMITED))
        if chunk is None:
            if not held or not self.seat.size(len(held)):
                return None, None
            return held.take(np.array([rank % len(held)])), None
        rows = concat([held, chunk]) if held else chunk
        whole = len(rows) - len(rows) % ranks
        rest = rows.slice(whole, len(rows)).detach().shared() if whole < len(rows) else None
        return rows.take(np.arange(rank, whole, ranks)), rest


@dataclass(frozen=True, eq=False, repr=False)
class FillUp(Stepped):
    """Repeats the last elements up to a multiple. Its state is those since the last multiple."""

    multiple: int

    def cardinality(self) -> int:
        total = self.input.cardinality()
        return total if total < 0 else total + -total % self.multiple

    def step(self, source: Cursor, recent: Column | None, demand: int) -> Step:
        chunk = source.read(demand)
        if chunk is None:
            if not recent:
                return None, None
            return recent.take(np.arange(self.multiple - len(recent)) % len(recent)), None
        count = len(chunk)
        kept = (len(recent or ()) + count) % self.multiple
        if not kept:
            return chunk, None
        # A copy, since the rows that are handed out are the user's to change.
        tail = chunk.shared().take(np.arange(max(count - kept, 0), count)).detach()
        return chunk.shared(), (
            concat([recent, tail]) if recent and kept > count else tail
        ).shared()
