"""Background threads. Each belongs to one reader and ends when that is closed."""

from __future__ import annotations

import contextlib
import functools
import queue
import threading
import time
from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import Any, NamedTuple

from ingest.engine.context import Action, Context
from ingest.engine.cursor import Cursor, Position
from ingest.engine.node import Node, Reader
from ingest.engine.statistics import waiting
from ingest.values.columns import Column

# A thread inside a long user function or request is left to end by itself, so Ctrl-C answers.
_JOIN_SECONDS = 0.25
# A signal that reaches another thread is handled only once the main thread wakes.
_WAKE_SECONDS = 0.1


def result_of(future: Future[Any]) -> Any:
    """Wait for `future` in a way that Ctrl-C always ends."""
    while not future.done():
        with contextlib.suppress(TimeoutError):
            future.exception(_WAKE_SECONDS)
    return future.result()


def _start(target: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=target, name="ingest", daemon=True)
    thread.start()
    return thread


class _Patience(threading.local):
    # A pipeline may hold many stuck threads. After one, the others are not waited for.
    lost_until = 0.0


_patience = _Patience()


def _join(threads: Iterable[threading.Thread]) -> None:
    deadline = time.monotonic() + _JOIN_SECONDS
    for thread in threads:
        is_own = thread is threading.current_thread()  # the collector can close from any thread
        if not is_own and time.monotonic() >= _patience.lost_until:
            thread.join(max(0, deadline - time.monotonic()))
            if thread.is_alive():
                _patience.lost_until = time.monotonic() + _JOIN_SECONDS


class Workers:
    """A pool that, unlike ThreadPoolExecutor, does not hold up the interpreter's exit."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._threads: list[threading.Thread] = []
        self._tasks: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._closed = False

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        future: Future[Any] = Future()
        self._tasks.put((future, function, arguments))
        if len(self._threads) < self._size:
            self._threads.append(_start(self._work))
        return future

    def _work(self) -> None:
        while (task := self._tasks.get()) and not self._closed:
            future, function, arguments = task
            try:
                future.set_result(function(*arguments))
            except BaseException as error:
                future.set_exception(error)
            del task, future, function, arguments

    def close(self) -> None:
        self._closed = True
        for _ in self._threads:
            self._tasks.put(None)
        _join(self._threads)


class _Item(NamedTuple):
    result: Column | BaseException | None
    position: Position
    actions: list[Action]
    rows: int
    size: int


class ReadAhead(Reader):
    """Reads a node on a thread, up to `overrun` rows past the consumer's demand."""

    def __init__(
        self, node: Node, context: Context, position: Position | None, overrun: int
    ) -> None:
        self._context, self._ahead = context, context.ahead()
        self._source = Cursor(node, self._ahead, position)
        self._position = self._source.position()
        self._overrun = overrun
        self._waiting: deque[_Item] = deque()
        self._rows = self._size = self._demand = 0
        # Entered directly: Ctrl-C can strike inside `with condition`, and leave the lock held.
        self._lock = threading.RLock()
        self._changed = threading.Condition(self._lock)
        self._closed = self._is_reading = False
        self._thread: threading.Thread | None = None

    def start(self) -> None:
        self._start_thread()

    def _start_thread(self) -> None:
        if self._thread is None:
            self._demand = max(self._demand, self._overrun)
            self._thread = _start(self._run)

    def read(self, demand: int) -> Column | None:
        if self._thread is None and not self._needs_thread():
            item = self._produce(demand)
        else:
            item = waiting(self._wait_for_item, demand) or self._produce_here(demand)
        self._position = item.position
        self._context.on_delivery(*item.actions)
        if isinstance(item.result, BaseException):
            try:
                raise item.result
            finally:
                del item  # a cycle through the traceback would keep a dropped iterator open
        return item.result

    @abstractmethod
    def _has_room(self, chunks: int, rows: int, size: int) -> bool:
        """Whether to read on while this much waits for the consumer."""

    def _needs_thread(self) -> bool:
        """Until this holds, the consumer makes the reads itself."""
        return True

    def _prepared(self) -> int:
        """How many reads have had their slow part done. The consumer finishes one, not to wait."""
        return 0

    def _preparation(self) -> Action | None:
        """The slow part of a later read, which may run beside another read."""
        return None

    def _wait_for_item(self, demand: int) -> _Item | None:
        """None gives the caller the turn to read."""
        with self._lock:
            self._demand = max(demand, self._overrun)
            self._start_thread()
            self._changed.notify()
            while not self._waiting:
                if self._prepared() and not self._is_reading:
                    self._is_reading = True
                    return None
                self._changed.wait(_WAKE_SECONDS)
            item = self._waiting.popleft()
            self._rows -= item.rows
            self._size -= item.size
            self._demand = max(demand - item.rows, self._overrun)
            self._changed.notify()
        return item

    def _produce_here(self, demand: int) -> _Item:
        try:
            return self._produce(demand)
        finally:
            with self._lock:
                self._is_reading = False
                self._changed.notify()

    def _produce(self, demand: int) -> _Item:
        result: Column | BaseException | None
        try:
            result = (
                self._source.read(demand)
                if self._source.fill(1, demand)
                else self._source.take_error()
            )
        except BaseException as error:
            result = error
        rows, size = (len(result), result.nbytes) if isinstance(result, Column) else (0, 0)
        if isinstance(result, Column) and len(self._waiting) > 4 and size < 1 << 18:
            result = result.detach()  # a few rows would keep a whole block alive
        return _Item(result, self._source.position(), self._ahead.scope.take_held(), rows, size)

    def _next_job(self) -> Callable[[], object] | None:
        """What the thread should do now, if anything."""
        if not self._ahead.scope.cancelled:
            chunks, prepared = len(self._waiting), self._prepared()
            is_wanted = self._rows < self._demand and (
                not chunks + prepared or self._has_room(chunks + prepared, self._rows, self._size)
            )
            if is_wanted and (preparation := self._preparation()):
                return preparation
            # Finishing a read may make it much larger, so it needs room in bytes.
            if not (is_wanted or (prepared and self._has_room(0, 0, self._size))):
                return None
        if self._is_reading and not self._closed:  # an interrupted consumer may keep its turn
            return None
        self._is_reading = True
        return functools.partial(self._produce, max(self._demand - self._rows, 1))

    def _run(self) -> None:
        try:
            while True:
                with self._lock:
                    job = self._changed.wait_for(self._next_job)
                assert job is not None
                item = job()
                with self._lock:
                    self._changed.notify()
                    if not isinstance(item, _Item):
                        continue
                    self._is_reading = False
                    if self._closed:
                        del item
                        return
                    self._waiting.append(item)
                    self._rows += item.rows
                    self._size += item.size
                if not isinstance(item.result, (Column, Exception)):
                    return
                del item
        finally:
            self._source.close()

    def state(self) -> Any:
        return self._position

    def close(self) -> None:
        self._ahead.scope.cancel()
        with self._lock:  # an interrupt may have come between a thread's start and its note
            self._closed = True
            self._waiting.clear()
            self._changed.notify_all()  # an interrupted `notify` leaves a stale waiter in front
        if self._thread is None:
            self._source.close()
        else:
            _join([self._thread])
