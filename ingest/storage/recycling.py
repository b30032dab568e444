"""Memory for blocks that is used again, since new pages cost more to get than to fill."""

from __future__ import annotations

import contextlib
import mmap
import weakref
from collections import deque

import numpy as np

from ingest.values.dtypes import Array

_SPARE_BYTES = 32 << 20
_spare: deque[mmap.mmap] = deque()


def recycled(size: int) -> Array:
    """A page-aligned array that nothing else refers to. It comes back when its last view goes.

    Unlike malloc, which keeps a reserve for each thread, this keeps one for the process.
    """
    memory = None
    with contextlib.suppress(IndexError):
        while len(memory := _spare.pop()) != size:
            memory = None
    if memory is None:
        memory = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
    array = np.frombuffer(memory, np.uint8)
    weakref.finalize(array, _give_back, memory).atexit = False
    return array


def _give_back(memory: mmap.mmap) -> None:
    # No lock: the collector can run this at any point, on any thread.
    _spare.append(memory)
    with contextlib.suppress(IndexError):
        while sum(map(len, tuple(_spare))) > _SPARE_BYTES:
            _spare.popleft()
