"""The elements of one inner dataset after another."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ingest.engine.context import Context
from ingest.engine.cursor import Cursor, advanced
from ingest.engine.node import Learn, Node, Reader, Unary, plan_of
from ingest.engine.transform import CHUNK_SECONDS, Pace
from ingest.engine.traversal import Traversal
from ingest.errors import InvalidArgumentError
from ingest.ops.batching import Batch
from ingest.ops.combining import Zip
from ingest.ops.functions import as_failure
from ingest.ops.inner import inner_context
from ingest.ops.lookahead import Lookahead
from ingest.ops.sources import Constant, Range, Slices
from ingest.ops.unbatching import expanding_demand
from ingest.values.columns import Column, concat
from ingest.values.structure import call_with

_SMALL_ROWS = 4096
_ELEMENTS_AT_ONCE = 256


@dataclass(frozen=True, eq=False, repr=False)
class FlatMap(Unary):
    """Unlike an interleave, it saves a position and no element, so its input may be windows."""

    function: Callable[..., Any]

    def spec(self, learn: Learn) -> Any:
        return learn(self)

    def open(self, context: Context, state: Any) -> Reader:
        return _FlatMapReader(self, context, state)


def _held_rows(plan: Node) -> Column | None:
    """All the elements of a small plan over memory, which cost less than opening it would."""
    if type(plan) is Slices or type(plan) is Range or type(plan) is Constant:
        count = plan.cardinality()
        return plan.elements(0, count) if 0 < count <= _SMALL_ROWS else None
    if type(plan) is Zip:
        columns = [rows for part in plan.parts if (rows := _held_rows(part))]
        is_even = len(columns) == len(plan.parts) and len(set(map(len, columns))) == 1
        return plan.combine(columns) if is_even else None
    if type(plan) is Batch and (rows := _held_rows(plan.input)):
        count, size = len(rows), plan.batch_size
        if count <= size and not (plan.drop_remainder and count < size):
            try:
                return plan.combine(rows, np.array([0, count]))
            except InvalidArgumentError:
                return None
    return None


class _FlatMapReader(Reader):
    """`_elements` were taken from the input at `_start`, and `_done` of them are finished."""

    _start: Any
    _resumed: Any

    def __init__(self, node: FlatMap, context: Context, state: Any) -> None:
        self._start, self._resumed = state or (None, None)
        self._source = Cursor(node.input, context, self._start)
        self._function, self._context = node.function, inner_context(node, context)
        self._elements: list[Any] = []
        self._done = 0
        self._inner: Traversal | None = None
        self._failure: list[Exception] = []
        self._pace, self._lookahead = Pace(context.settings), Lookahead(context)

    def read(self, demand: int) -> Column | None:
        while True:
            if self._failure:
                self._finish_element()
                raise self._failure.pop()
            if self._inner is not None:
                if (chunk := self._inner.read(demand)) is not None:
                    return chunk
                self._finish_element()
            if self._done == len(self._elements) and not self._take_elements(demand):
                return self._source.read(1)
            if (chunk := self._expand(demand)) is not None:
                return chunk

    def _take_elements(self, demand: int) -> bool:
        count = self._source.fill(1, expanding_demand(demand))
        self._start, self._done, self._elements = self._source.position(), 0, []
        if count:
            self._elements = self._source.take(min(count, _ELEMENTS_AT_ONCE)).rows()
        return bool(count)

    def _expand(self, demand: int) -> Column | None:
        """The rows of the small plans that come next. Any other plan is left open behind them."""
        pieces: list[Column] = []
        count, wanted, start = 0, min(demand, self._pace.rows), time.perf_counter()
        may_skip_opening = self._context.settings.optimise and self._resumed is None
        while count < wanted and self._done < len(self._elements):
            try:
                result = call_with(self._function, self._elements[self._done])
                plan = plan_of(result, "the function's result")
            except Exception as error:
                self._failure.append(as_failure(error))
                break
            rows = _held_rows(plan) if may_skip_opening else None
            if rows is None:
                self._open(plan, 0 if pieces else demand)
                break
            pieces.append(rows)
            count += len(rows)
            self._done += 1
            if time.perf_counter() - start > CHUNK_SECONDS:
                break
        if not pieces:
            return None
        chunk = concat(pieces)
        self._pace.record(count, chunk.nbytes, time.perf_counter() - start)
        return chunk

    def _open(self, plan: Node, demand: int) -> None:
        self._inner = Traversal(plan, self._context, self._resumed)
        elements, behind = self._elements, self._done + 1
        current = elements[self._done : behind]
        with self._lookahead.opening(current, lambda count: elements[behind : behind + count]):
            if demand:
                self._inner.cursor.fill(1, demand)

    def _finish_element(self) -> None:
        self._inner = self._resumed = None
        self._done += 1

    def state(self) -> Any:
        if self._done == len(self._elements):
            return self._source.position(), self._resumed
        inner = self._inner.state() if self._inner else self._resumed
        return advanced(self._start, self._done), inner

    def close(self) -> None:
        if self._inner is not None:
            self._inner.close()
        self._lookahead.close()
        self._source.close()
