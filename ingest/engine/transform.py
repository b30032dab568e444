"""Running a function over each chunk of an input, in order, on one thread or several."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, NamedTuple

from ingest.engine.context import Action, Context, Settings
from ingest.engine.cursor import Cursor, Position, advanced
from ingest.engine.node import UNLIMITED, Node, Reader
from ingest.engine.statistics import blocked_seconds, waiting
from ingest.engine.threads import Workers, result_of
from ingest.values.columns import Column
from ingest.values.compact import LARGE_STRING_BYTES, has_large_strings

CHUNK_SECONDS = 0.005
# Built-in work that is quicker than either is not worth a thread, or the memory of a queue.
_HANDOVER_SECONDS, _HANDOVER_BYTES_A_SECOND = 0.0003, 5e9
# Nor is it while the consumer waits for the input for this share of the work's time.
_SPARE_SHARE, _RECENT = 0.1, 0.9
# Work that copies large strings may take this much longer: memory limits it, and not the core.
_COPYING_ALLOWANCE = 3


class Pace:
    """How many rows to put in the next chunk, so that it stays short in time and bytes."""

    def __init__(self, settings: Settings, rows: int = 1) -> None:
        self._settings = settings
        self.rows = min(rows, settings.chunk_rows)

    def record(self, rows: int, size: int, seconds: float) -> None:
        growth = min(
            8, CHUNK_SECONDS / max(seconds, 1e-6), self._settings.chunk_bytes / max(size, 1)
        )
        # A short chunk that was quick says nothing against a longer one.
        wanted = int(rows * growth) if growth < 8 else max(self.rows, 8 * rows)
        self.rows = max(1, min(wanted, self._settings.chunk_rows))


class Outcome(NamedTuple):
    """The `output` for the first `used` rows of a chunk, and the `error` of the row after them."""

    output: Column
    used: int
    error: Exception | None = None


@dataclass
class _Task:
    chunk: Column
    before: Position
    after: Position
    actions: list[Action]
    future: Future[tuple[Outcome, float]] | None


class Transform(Reader):
    """Applies `work` to the chunks of `node`, with up to `threads` of them under way at once.

    Chunks hold at most `max_rows` rows and, where they can, a multiple of `align`. With
    `user_code`, they start at one row, follow the pace of `work`, and stay within the demand.
    """

    def __init__(
        self,
        node: Node,
        context: Context,
        position: Position | None,
        work: Callable[[Column], Outcome],
        *,
        threads: int,
        user_code: bool,
        align: int = 1,
        max_rows: int = UNLIMITED,
    ) -> None:
        self._context, self._ahead = context, context.ahead(threads if threads > 1 else 0)
        self._source = Cursor(node, self._ahead, position)
        self._position = self._source.position()
        self._work, self._threads, self._user_code = work, threads, user_code
        self._align, self._max_rows = align, min(max_rows, context.settings.chunk_rows)
        self._pace = Pace(context.settings)
        self._workers = Workers(threads)
        self._tasks: deque[_Task] = deque()
        self._queued_rows = 0
        # Built-in work starts on the consumer's thread, so that a small input starts no other.
        self._window = threads if user_code else 1
        # Recent seconds of waiting for the input, less a share of those of work.
        self._spare_seconds = 0.0
        self._error: Exception | None = None

    def read(self, demand: int) -> Column | None:
        if self._error is not None:
            self._position = advanced(self._position, 1)
            raise self._take_error()
        blocked = blocked_seconds()
        self._queue_tasks(max(demand, self._threads) if self._user_code else demand)
        self._spare_seconds += blocked_seconds() - blocked
        if not self._tasks:
            self._context.on_delivery(*self._ahead.scope.take_held())
            self._error = self._source.take_error()
            self._position = self._source.position()
            if self._error is not None:
                raise self._take_error()
            return None
        return self._deliver(self._tasks.popleft())

    def _take_error(self) -> Exception:
        error, self._error = self._error, None
        assert error is not None
        return error

    def _queue_tasks(self, demand: int) -> None:
        while len(self._tasks) < self._window and (wanted := demand - self._queued_rows) > 0:
            most_bytes = 2 * self._context.settings.chunk_bytes  # large rows go unaligned
            count = self._source.fill(min(self._align, wanted), wanted, most_bytes)
            if not count:
                break
            count = min(count, max(self._max_rows, self._align))
            if self._user_code:
                count = min(count, self._pace.rows, -(-wanted // self._threads))
            before = self._source.position()
            chunk = self._source.take(count - count % self._align or count)
            task = _Task(
                chunk, before, self._source.position(), self._ahead.scope.take_held(), None
            )
            if self._window > 1:
                task.future = self._workers.submit(self._timed, chunk)
            self._tasks.append(task)
            self._queued_rows += len(chunk)

    def _timed(self, chunk: Column) -> tuple[Outcome, float]:
        start = time.perf_counter()
        return self._work(chunk), time.perf_counter() - start

    def _deliver(self, task: _Task) -> Column:
        if task.future is None:
            outcome, seconds = self._timed(task.chunk)
        else:
            outcome, seconds = waiting(result_of, task.future)
            self._context.meter.busy += seconds
            self._context.meter.threads = self._threads
        self._context.on_delivery(*task.actions)
        self._error = outcome.error
        consumed, length = outcome.used + (outcome.error is not None), len(task.chunk)
        self._queued_rows -= consumed
        self._position = (
            task.after if outcome.used == length else advanced(task.before, outcome.used)
        )
        if consumed < length:
            rest = task.chunk.slice(consumed, length)
            self._tasks.appendleft(
                _Task(rest, advanced(task.before, consumed), task.after, [], None)
            )
        if self._user_code:
            self._pace.record(consumed, outcome.output.nbytes, seconds)
        elif task.chunk.nbytes >= LARGE_STRING_BYTES * length and has_large_strings(outcome.output):
            # They are joined without a copy, so no block need wait for the rest of its batch.
            self._align, seconds = 1, seconds / _COPYING_ALLOWANCE
        self._resize_window(task.chunk, seconds)
        return outcome.output

    def _resize_window(self, chunk: Column, seconds: float) -> None:
        """Built-in work keeps no more threads busy than it needs: they would slow the others."""
        self._spare_seconds = _RECENT * self._spare_seconds - _SPARE_SHARE * seconds
        if self._threads == 1 or (not self._user_code and self._is_light(chunk, seconds)):
            self._window = 1
        else:
            self._window = min(self._window + 1, 2 * self._threads)

    def _is_light(self, chunk: Column, seconds: float) -> bool:
        least = max(_HANDOVER_SECONDS, chunk.nbytes / _HANDOVER_BYTES_A_SECOND)
        return seconds < least or self._spare_seconds > 0

    def state(self) -> Any:
        return self._position

    def close(self) -> None:
        self._ahead.scope.cancel()
        self._workers.close()
        self._tasks.clear()
        self._source.close()
