"""Many turns of an interleave at once, for inner datasets whose lengths are known."""

from __future__ import annotations

import heapq
from typing import NamedTuple

import numpy as np

from ingest.values.composite import row_coordinates, splits_of
from ingest.values.dtypes import Array


class Woven(NamedTuple):
    """`order` indexes the rows of all parts end to end, and `turn` is the slot that comes next.

    `unfinished` has, for each part that is still open, its number, slot and rows given.
    """

    order: Array
    turn: int
    unfinished: list[tuple[int, int, int]]


def weave(open_slots: list[int], lengths: list[int], turn: int, cycle: int, block: int) -> Woven:
    """The turns from slot `turn` on, until one finds its slot free and no part left to open.

    The first of the parts with `lengths` are open already, in `open_slots`.
    """

    def freed(start: int, length: int) -> int:
        # The last turn of a part is the one that finds less than a block.
        return start + (length // block + 1) * cycle

    # Turns are counted on through the rounds, so turn t belongs to slot t % cycle.
    starts = [turn + (slot - turn) % cycle for slot in open_slots]
    free = [*map(freed, starts, lengths), *set(range(turn, turn + cycle)).difference(starts)]
    heapq.heapify(free)
    for length in lengths[len(starts) :]:
        starts.append(free[0])
        heapq.heapreplace(free, freed(free[0], length))
    stop = free[0]
    parts, places = row_coordinates(splits_of(lengths))
    turns = np.array(starts)[parts] + places // min(block, len(places) + 1) * cycle
    order = np.argsort(turns, kind="stable")[: np.count_nonzero(turns < stop)]
    unfinished = [
        (number, start % cycle, -((start - stop) // cycle) * block)
        for number, (start, length) in enumerate(zip(starts, lengths, strict=True))
        if freed(start, length) - cycle >= stop
    ]
    return Woven(order, stop % cycle, unfinished)
