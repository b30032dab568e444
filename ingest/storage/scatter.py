"""Reading into, or writing from, many buffers with few system calls."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable
from itertools import islice

_BUFFERS_AT_ONCE = 1024


def move_all(move: Callable[[list[memoryview], int], int], views: Iterable[memoryview]) -> int:
    """Call `move(views left, bytes moved)` until it has moved all or returns 0. Gives the total."""
    left, total = deque(filter(len, views)), 0
    while left and (count := move(list(islice(left, _BUFFERS_AT_ONCE)), total)):
        total += count
        while left and count >= len(left[0]):
            count -= len(left.popleft())
        if count:
            left[0] = left[0][count:]
    return total
