"""Memory for blocks that is used again, since new pages cost more to get than to fill."""

from __future__ import annotations

import mmap
import threading
import weakref

import numpy as np

from ingest.values.dtypes import Array

_SPARE_BYTES = 32 << 20
# The thread that last filled each, oldest first. No lock guards this: the collector can give
# memory back at any point, on any thread.
_spare: dict[mmap.mmap, int] = {}


def recycled(size: int) -> Array:
    """A page-aligned array that nothing else refers to. It comes back when its last view goes.

    Unlike malloc, which keeps a reserve for each thread, this keeps one for the process.
    """
    thread = threading.get_ident()
    # Memory that lies in another core's cache is filled at half the speed.
    for memory, _ in sorted(_spare.copy().items(), key=lambda item: item[1] == thread)[::-1]:
        if len(memory) == size and _spare.pop(memory, None) is not None:
            break
    else:
        memory = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
    array = np.frombuffer(memory, np.uint8)
    weakref.finalize(array, _give_back, memory, thread).atexit = False
    return array


def _give_back(memory: mmap.mmap, thread: int) -> None:
    _spare[memory] = thread
    kept = list(_spare.copy())
    while sum(map(len, kept)) > _SPARE_BYTES:
        _spare.pop(kept.pop(0), None)
