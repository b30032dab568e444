"""Advice to the system about new memory."""

from __future__ import annotations

import ctypes
import mmap
import sys

HUGE_BYTES = 4 << 20


def prefer_huge_pages(address: int, size: int) -> None:
    """Spare most page faults, which cost more than filling. NumPy does this for its arrays."""
    if sys.platform == "linux":
        skipped = -address % mmap.PAGESIZE
        start, length = ctypes.c_void_p(address + skipped), ctypes.c_size_t(size - skipped)
        ctypes.pythonapi.madvise(start, length, mmap.MADV_HUGEPAGE)
