"""Operators that choose elements by their position, or read ahead."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ingest.engine.context import AUTOTUNE, Context
from ingest.engine.cursor import Cursor
from ingest.engine.node import INFINITE, TUNING, UNKNOWN, UNLIMITED, Reader, Unary
from ingest.engine.stepping import Step, Stepped
from ingest.engine.threads import ReadAhead
from ingest.ops.held import held_rows
from ingest.ops.shuffle import Shuffle
from ingest.values.columns import Column

_PREFETCH_BYTES = 16 << 20
_PREFETCH_CHUNKS = 64
# The epochs set aside for an endless repeat that an outer repeat starts again.
_ENDLESS_PASSES = 1 << 20


@dataclass(frozen=True, eq=False, repr=False)
class Take(Stepped):
    """A negative count takes everything."""

    count: int
    initial_state = 0

    def cardinality(self) -> int:
        total = self.input.cardinality() if self.count else 0
        if self.count < 0 or total == UNKNOWN:
            return total
        return self.count if total == INFINITE else min(total, self.count)

    def step(self, source: Cursor, taken: int, demand: int) -> Step:
        left = UNLIMITED if self.count < 0 else self.count - taken
        chunk = source.read(min(left, demand), at_most=left) if left else None
        return chunk, taken + len(chunk or ())


@dataclass(frozen=True, eq=False, repr=False)
class Skip(Stepped):
    """A negative count skips everything."""

    count: int
    initial_state = 0

    def cardinality(self) -> int:
        total = self.input.cardinality()
        if self.count < 0:
            return UNKNOWN if total == UNKNOWN else 0
        return total if total < 0 else max(total - self.count, 0)

    def step(self, source: Cursor, skipped: int, demand: int) -> Step:
        if self.count < 0:
            return None, skipped
        left = self.count - skipped
        chunk = source.read(left + demand)
        if chunk is None or not left:
            return chunk, skipped
        dropped = min(left, len(chunk))
        return chunk.slice(dropped, len(chunk)), skipped + dropped


@held_rows.register
def _held_part(plan: Take | Skip) -> Column | None:
    if (rows := held_rows(plan.input)) is None:
        return None
    middle = len(rows) if plan.count < 0 else min(plan.count, len(rows))
    return rows.slice(0, middle) if isinstance(plan, Take) else rows.slice(middle, len(rows))


@dataclass(frozen=True, eq=False, repr=False)
class Repeat(Unary):
    """A negative count repeats without end, or until a pass is empty."""

    count: int

    def cardinality(self) -> int:
        total = self.input.cardinality() if self.count else 0
        if total in (0, UNKNOWN):
            return INFINITE if total and self.count < 0 else total
        return INFINITE if total == INFINITE or self.count < 0 else total * self.count

    def open(self, context: Context, state: Any) -> Reader:
        return _RepeatReader(self, context, state)

    @property
    def spare_passes(self) -> int:
        """TensorFlow opens the input once more at the end, unless that is a shuffle itself."""
        return int(self.count > 1 and not isinstance(self.input, Shuffle))

    def pass_context(self, context: Context, index: int) -> Context:
        passes = _ENDLESS_PASSES if self.count < 0 else self.count + self.spare_passes
        return replace(context, pass_index=context.pass_index * passes + index)

    def spend_epochs(self, context: Context) -> None:
        self.input.spend_epochs(self.pass_context(context, 0))


class _RepeatReader(Reader):
    _index: int
    _has_rows: bool

    def __init__(self, node: Repeat, context: Context, state: Any) -> None:
        self._node, self._context = node, context
        self._index, self._has_rows, position = state or (0, False, None)
        self._source = Cursor(node.input, node.pass_context(context, self._index), position)
        self._may_hold = context.settings.optimise and node.count not in (0, 1)

    def read(self, demand: int) -> Column | None:
        node = self._node
        while self._index != node.count:
            # Asked before each pass, since a cache can be held only once it is filled.
            if self._may_hold and not self._has_rows and (rows := held_rows(node.input)):
                return self._many_passes(rows)
            chunk = self._source.read(demand)
            if chunk is not None:
                self._has_rows = True
                return chunk
            if node.count < 0 and not self._has_rows:
                return None
            self._index, self._has_rows = self._index + 1, False
            self._source = Cursor(node.input, node.pass_context(self._context, self._index))
        if node.spare_passes:
            node.input.spend_epochs(node.pass_context(self._context, self._index))
        return None

    def _many_passes(self, rows: Column) -> Column:
        settings, count = self._context.settings, self._node.count
        fitting = min(settings.chunk_rows // len(rows), settings.chunk_bytes // max(rows.nbytes, 1))
        left = UNLIMITED if count < 0 else count - self._index
        passes = max(1, min(fitting, left, 8 * self._index))
        self._index += passes
        self._source.meter.elements += passes * len(rows)
        self._source.close()
        self._source = Cursor(self._node.input, self._node.pass_context(self._context, self._index))
        return rows.shared().take(np.tile(np.arange(len(rows)), passes))

    def state(self) -> Any:
        return self._index, self._has_rows, self._source.position()

    def close(self) -> None:
        self._source.close()


@dataclass(frozen=True, eq=False, repr=False)
class Prefetch(Unary):
    buffer_size: int = field(metadata=TUNING)

    def cardinality(self) -> int:
        return self.input.cardinality()

    def open(self, context: Context, state: Any) -> Reader:
        return _PrefetchReader(self, context, state)


class _PrefetchReader(ReadAhead):
    def __init__(self, node: Prefetch, context: Context, state: Any) -> None:
        self._buffer_size = node.buffer_size
        super().__init__(node.input, context, state, max(node.buffer_size, 1))

    def _has_room(self, chunks: int, rows: int, size: int) -> bool:
        if self._buffer_size == AUTOTUNE:
            return size < _PREFETCH_BYTES and chunks < _PREFETCH_CHUNKS
        return rows < self._buffer_size
