"""Running a conversion's work on this machine's threads."""

from __future__ import annotations

import contextlib
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, wait
from typing import Any, TypeVar

from ingest.engine.context import usable_cores
from ingest.engine.threads import Workers, result_of

_STOP_SECONDS = 2

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_order(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int, ahead: int
) -> Iterator[Result]:
    """`map` on threads, at most `ahead` results before the consumer."""
    pending: deque[Future[Any]] = deque()
    with contextlib.closing(Workers(threads)) as workers:
        for item in items:
            pending.append(workers.submit(function, item))
            if len(pending) > ahead:
                yield result_of(pending.popleft())
        while pending:
            yield result_of(pending.popleft())


def read_ahead(items: Iterator[Item]) -> Iterator[Item]:
    """The same items, none of them None, made on another thread."""
    steps = in_order(lambda _: next(items, None), iter(int, 1), threads=1, ahead=2)
    while (item := next(steps)) is not None:
        yield item


def run_here(shared: Any, units: Sequence[Any], add: Callable[[int], None]) -> list[Any]:
    """The result of each unit's `run(shared, advance)`. A failure stops the others soon."""
    failed = threading.Event()

    def advance(amount: int) -> None:
        if failed.is_set():
            raise CancelledError
        add(amount)

    def run(unit: Any) -> Any:
        try:
            advance(0)
            return unit.run(shared, advance)
        except CancelledError:
            return None
        except BaseException:
            failed.set()
            raise

    if len(units) == 1:
        return [run(units[0])]
    with contextlib.closing(Workers(usable_cores())) as workers:
        futures = [workers.submit(run, unit) for unit in units]
        try:
            return list(map(result_of, futures))
        finally:
            failed.set()
            wait(futures, _STOP_SECONDS)  # so that none writes while the caller tidies up
