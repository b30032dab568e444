"""Mapping a chunk with one sealed call, or else with a real call for each row."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ingest.engine.context import Context, Settings
from ingest.engine.node import Node
from ingest.engine.transform import Outcome, Pace, Transform
from ingest.ops.vectorising.results import as_returned, is_plain
from ingest.ops.vectorising.rows import Rows
from ingest.ops.vectorising.rules import RULES, stand_ins
from ingest.ops.vectorising.sealing import Unproven, call_sealed
from ingest.values import codec
from ingest.values.columns import Column, Struct
from ingest.values.spans import Spans
from ingest.values.structure import flatten, map_structure

# A sealed call costs about as much as this many real ones.
_LEAST_ROWS = 32
# Short chunks of records are worth it at the start: a shuffle that gets a few plain elements
# keeps all later ones that way too, and a slow function would never be given a long chunk.
_SHORT_ATTEMPTS = 32
# With larger rows, the calls are not what takes the time.
_MOST_ROW_BYTES = 16 << 10
_LONGEST_PAUSE = 256
# A sealed call may take this many times as long as a chunk of real ones should.
_LONGER_CHUNKS = 8


class VectorisedMap(Transform):
    """Gives what `each_row` does, which calls `function` on each element of a chunk."""

    def __init__(
        self,
        node: Node,
        context: Context,
        position: Any,
        each_row: Callable[[Column], Outcome],
        function: Callable[..., Any],
        threads: int,
    ) -> None:
        attempts = _Attempts(function, each_row)
        super().__init__(node, context, position, attempts.map, threads=threads, user_code=True)
        self._pace = _Pace(context.settings, attempts)


class _Pace(Pace):
    """Much of a sealed call's time is the same for any chunk, so shorter ones would not help."""

    def __init__(self, settings: Settings, attempts: _Attempts) -> None:
        super().__init__(settings)
        self._attempts = attempts

    def record(self, rows: int, size: int, seconds: float) -> None:
        super().record(rows, size, seconds / (_LONGER_CHUNKS if self._attempts.succeeded else 1))


class _Attempts:
    def __init__(self, function: Callable[..., Any], each_row: Callable[[Column], Outcome]) -> None:
        self._function, self._each_row = function, each_row
        self.succeeded = False
        self._short_chunks = 0
        # A failed attempt is wasted work, so each doubles the number of chunks before the next.
        self._pause, self._next_pause = 0, 1

    def map(self, chunk: Column) -> Outcome:
        output = self._attempt(chunk) if self._is_worthwhile(chunk) else None
        self.succeeded = output is not None
        return self._each_row(chunk) if output is None else Outcome(output, len(chunk))

    def _is_worthwhile(self, chunk: Column) -> bool:
        self._short_chunks = self._short_chunks + 1 if len(chunk) < _LEAST_ROWS else 0
        return self._short_chunks <= (_SHORT_ATTEMPTS if isinstance(chunk, Spans) else 0)

    def _attempt(self, chunk: Column) -> Column | None:
        if self._pause > 0:
            self._pause -= 1
            return None
        try:
            output = self._at_once(chunk)
        except Exception:  # a real error shows, in its place, when the rows are called
            self._pause = self._next_pause
            self._next_pause = min(2 * self._next_pause, _LONGEST_PAUSE)
            return None
        self._next_pause = 1
        return output

    def _at_once(self, chunk: Column) -> Column:
        element = stand_ins(chunk)
        are_plain = all(is_plain(leaf.of_chunk) for leaf in flatten(element))
        if not are_plain or chunk.nbytes > _MOST_ROW_BYTES * len(chunk):
            raise Unproven
        arguments = element if type(element) is tuple else (element,)
        with np.errstate(all="raise", under="ignore"):
            result = call_sealed(RULES, self._function, *arguments)
        output = _output(tuple(result) if type(result) is list else result, len(chunk))
        # The rules leave it to a real call to refuse bad arguments. It is now known to be harmless.
        first = self._each_row(chunk.slice(0, 1).shared()).output
        if _encoded(first) != _encoded(output.slice(0, 1).shared()):
            raise Unproven
        return output


def _output(result: Any, count: int) -> Column:
    returned = [id(leaf) for leaf in flatten(result)]
    has_repeats = len(set(returned)) < len(returned)

    def leaf_column(rows: Any) -> Column:
        if type(rows) is not Rows:
            raise Unproven
        column = as_returned(rows.of_chunk)
        return column.shared() if has_repeats or rows.may_be_viewed else column

    return Struct.of(map_structure(leaf_column, result), count)


def _encoded(column: Column) -> bytes:
    return b"".join(codec.encode(column.rows()))
