"""Reading several inner datasets in turn."""

from __future__ import annotations

import time
from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ingest.engine.context import Context
from ingest.engine.cursor import Cursor, Position
from ingest.engine.node import UNLIMITED, Learn, Node, Reader, Unary, expanding_demand, is_unlimited
from ingest.engine.transform import CHUNK_SECONDS, Pace
from ingest.ops.inner import InnerPlans, concat_filled, inner_context, open_inner, plans_from
from ingest.ops.lookahead import Lookahead, possible_names
from ingest.ops.weaving import weave
from ingest.storage.transfers import Transfers
from ingest.values.columns import Column, Objects, concat

DEFAULT_CYCLE_LENGTH = 16
# Under a limited demand, counting the rows of more slots than this costs more than it saves.
_WIDEST_COUNTED = 128
# A look at the first elements starts nothing early.
_BYTES_BEFORE_EARLY_START = 1 << 19


@dataclass(frozen=True, eq=False, repr=False)
class Cycling(Unary):
    """Takes `block_length` elements in turn from `cycle_length` inner plans at a time."""

    cycle_length: int
    block_length: int

    @abstractmethod
    def inner_plan(self, element: Column) -> Node:
        """The plan for the input element in this one-row column."""

    def inner_plans(self, elements: Column) -> Iterator[Node]:
        """The plan for each of `elements`, made on demand."""
        return (self.inner_plan(elements.slice(row, row + 1)) for row in range(len(elements)))

    def starts_early(self, element: Column) -> bool:
        """Whether this element's plan should begin while the one before it is being read.

        It is asked only when `cycle_length` is 1.
        """
        return False

    def spec(self, learn: Learn) -> Any:
        return learn(self)

    def open(self, context: Context, state: Any) -> Reader:
        return _CycleReader(self, context, state)


@dataclass(frozen=True, eq=False, repr=False)
class Interleave(Cycling):
    function: Callable[..., Any]

    def inner_plan(self, element: Column) -> Node:
        return next(self.inner_plans(element))

    def inner_plans(self, elements: Column) -> Iterator[Node]:
        return plans_from(self.function, elements.shared())


@dataclass(frozen=True, eq=False, repr=False)
class _Inner(Node):
    """Makes the inner plan when it is opened, so that a failure to do so keeps its place."""

    make: Callable[[Column, int], Node]
    element: Column
    ordinal: int

    def open(self, context: Context, state: Any) -> Reader:
        plan = self.make(self.element, self.ordinal)
        return open_inner(plan, context, self.ordinal, state)


class _Slot(NamedTuple):
    element: Column
    cursor: Cursor
    ordinal: int


class _CycleReader(Reader):
    _turn: int
    _in_block: int
    _slots: list[_Slot | None]

    def __init__(self, node: Cycling, context: Context, state: Any) -> None:
        position, saved, self._turn, self._in_block, *ordinal = state or (None, [], 0, 0)
        self._node = node
        self._plans = InnerPlans(node.input, node.inner_plans, context, position, *ordinal)
        self._source = self._plans.source
        self._context = inner_context(node, context)
        self._width = 1
        self._make_room(len(saved))
        self._lookahead = Lookahead(context)
        self._early: _Slot | None = None
        self._delivered, self._has_looked_ahead = 0, False
        self._slots = [slot and self._open_slot(*slot) for slot in saved]
        self._pace = Pace(context.settings, rows=node.block_length)

    def _open_slot(self, element: Column, position: Position | None, ordinal: int = 0) -> _Slot:
        """The slot for the next input element, or one that was saved at `position`."""
        make = self._plans.plan_for if position is None else self._plans.make
        inner = _Inner(make, element.shared(), ordinal)
        return _Slot(element, Cursor(inner, self._context, position), ordinal)

    def _held_slot(self, element: Column, rows: Column, ordinal: int) -> _Slot:
        slot = self._open_slot(element.detach(), None, ordinal)
        slot.cursor.hold(rows)
        return slot

    def _make_room(self, width: int) -> None:
        """Shrink the blocks of files before `width` of them are open together."""
        if width > self._width:
            self._width, settings = width, self._context.settings
            fitting = Transfers.of(self._context.shared).budget.block_bytes(width)
            settings = replace(settings, block_bytes=min(settings.block_bytes, fitting))
            self._context = replace(self._context, settings=settings)

    def _start_slot(self, demand: int) -> _Slot:
        """Open the next input element in this turn's slot, and read its first rows."""
        cycle, source, ordinal = self._node.cycle_length, self._source, self._plans.ordinal
        if self._plans.held:
            slot = self._held_slot(source.take(1), self._plans.held.popleft(), ordinal)
            self._slots[self._turn] = slot
            return slot
        self._make_room(min(cycle, self._turn + source.in_hand))
        element = source.take(1).detach()
        slot = self._slots[self._turn] = self._early or self._open_slot(element, None, ordinal)
        self._early, self._has_looked_ahead = None, False

        def upcoming(count: int) -> list[Any]:
            unopened = cycle - len(self._slots)
            return possible_names(source.peek(unopened + count)) if source.in_hand else []

        with self._lookahead.opening(possible_names(slot.element), upcoming):
            slot.cursor.fill(1, self._share(demand))
        return slot

    def _start_next_early(self) -> None:
        if self._has_looked_ahead or self._node.cycle_length > 1 or not self._source.in_hand:
            return
        current = self._slots[0]
        if self._plans.held or not (current and current.cursor.is_ready_for_next()):
            return
        self._has_looked_ahead, element = True, self._source.peek(1)
        if self._node.starts_early(element):
            self._early = self._open_slot(element.detach(), None, self._plans.ordinal)
            self._early.cursor.start()

    def _sure_demand(self, demand: int) -> int:
        """How many rows may come from plans that are not open yet, with no call wasted."""
        if is_unlimited(demand) or not isinstance(self._node, Interleave):
            return UNLIMITED
        if self._node.cycle_length > _WIDEST_COUNTED:
            return 0
        cursors = [slot.cursor for slot in self._slots if slot]
        is_known = all(cursor.is_held for cursor in cursors)
        return demand - sum(cursor.in_hand for cursor in cursors) if is_known else 0

    def _run(self, demand: int) -> Column | None:
        """The output up to the last of the small plans that come next, if no open one is large."""
        node, held = self._node, self._plans.held
        if not held and not self._early:
            self._plans.hold_more(self._context, self._sure_demand(demand))
        if 2 * len(held) < node.cycle_length:  # too few to pay for a look at every slot
            return None
        open_slots = {place: slot for place, slot in enumerate(self._slots) if slot}
        if not all(slot.cursor.is_held for slot in open_slots.values()):
            return None
        cursors = [slot.cursor for slot in open_slots.values()]
        parts = [it.peek(it.in_hand) if it.in_hand else Objects([]) for it in cursors] + [*held]
        first = self._plans.ordinal
        elements, rows = self._source.take(len(held)), concat_filled(parts)
        held.clear()
        if node.cycle_length == 1:
            return rows
        order, self._turn, unfinished = weave(
            [*open_slots], [*map(len, parts)], self._turn, node.cycle_length, node.block_length
        )
        self._slots[:] = [None] * node.cycle_length
        for number, place, given in unfinished:
            new = number - len(cursors)
            if new < 0:
                slot = self._slots[place] = open_slots[place]
            else:
                slot = self._held_slot(elements.slice(new, new + 1), parts[number], first + new)
                self._slots[place] = slot
            if given:
                slot.cursor.take(given)
        return rows.take(order)

    def read(self, demand: int) -> Column | None:
        start = time.perf_counter()
        pieces: list[Column] = []
        rows, wanted = 0, min(demand, self._pace.rows)
        while rows < wanted and not (pieces and time.perf_counter() - start > CHUNK_SECONDS):
            piece = self._whole_rounds(demand - rows, wanted - rows) or self._visit(demand - rows)
            if isinstance(piece, Cursor):
                if pieces:
                    break
                return piece.read(1)
            pieces.append(piece)
            rows += len(piece)
            if 2 * rows > wanted:
                break
        chunk = concat_filled(pieces)
        size = chunk.nbytes
        self._pace.record(rows, size, time.perf_counter() - start)
        self._delivered += size
        if is_unlimited(demand) and self._delivered > _BYTES_BEFORE_EARLY_START:
            self._start_next_early()
        return chunk

    def _whole_rounds(self, demand: int, wanted: int) -> Column | None:
        """Many turns of every slot at once, as long as none of them runs out."""
        if self._turn or self._in_block:
            return None
        cursors = [slot.cursor for slot in self._slots if slot]
        has_gap = len(cursors) < self._node.cycle_length
        if not cursors or (has_gap and (self._fill_source(demand) or self._source.failing)):
            return None
        block = self._node.block_length
        if len(cursors) == 1 and demand >= block:  # its chunks pass as they are, with no copy
            wanted = cursors[0].fill(block, self._share(demand)) // block * block
        rounds = min(demand // (block * len(cursors)), -(-wanted // (block * len(cursors))))
        for cursor in cursors:
            rounds = min(rounds, cursor.fill(rounds * block, self._share(demand)) // block)
            if not rounds:
                return None
        rows = concat([cursor.take(rounds * block) for cursor in cursors])
        if len(cursors) == 1:
            return rows
        return rows.take(np.arange(len(rows)).reshape(-1, rounds, block).swapaxes(0, 1).ravel())

    def _visit(self, demand: int) -> Column | Cursor:
        """The next rows of one turn, or the cursor whose error or end comes next."""
        slots = self._slots
        while True:
            if self._turn == len(slots):
                slots.append(None)
            slot = slots[self._turn]
            if slot is None and self._fill_source(demand):
                if (run := self._run(demand)) is not None:
                    return run
                slot = self._start_slot(demand)
            elif slot is None and (self._source.failing or not any(slots)):
                return self._source
            if slot is None:
                is_last = self._turn == len(slots) - 1
                self._turn = 0 if is_last else self._turn + 1
            elif slot.cursor.fill(1, self._share(demand)):
                count = min(slot.cursor.in_hand, self._node.block_length - self._in_block)
                self._in_block += count
                if self._in_block == self._node.block_length:
                    self._pass_turn()
                return slot.cursor.take(count)
            elif slot.cursor.failing:
                return slot.cursor
            else:
                slots[self._turn] = None
                self._pass_turn()

    def _pass_turn(self) -> None:
        self._turn, self._in_block = (self._turn + 1) % self._node.cycle_length, 0

    def _share(self, demand: int) -> int:
        """How much of `demand` every slot is sure to be asked for."""
        if is_unlimited(demand):
            return UNLIMITED
        block = self._node.block_length
        return max(1, demand // (block * self._node.cycle_length) * block)

    def _fill_source(self, demand: int) -> int:
        return self._source.fill(1, expanding_demand(demand))

    def state(self) -> Any:
        slots = [it and (it.element, it.cursor.position(), it.ordinal) for it in self._slots]
        return self._source.position(), slots, self._turn, self._in_block, self._plans.ordinal

    def close(self) -> None:
        self._lookahead.close()
        for slot in filter(None, [*self._slots, self._early]):
            slot.cursor.close()
        self._source.close()
