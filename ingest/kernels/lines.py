"""Splitting text into lines."""

from __future__ import annotations

from typing import Any

from ingest.kernels.jit import kernel
from ingest.kernels.memory import address_of, find_byte, item

_CR = 13


@kernel("UniTuple(int64, 2)(uint8[::1], int64, int64[:, ::1])")
def split(block: Any, terminator: int, table: Any) -> tuple[int, int]:
    """Write a span for each terminated line, less one final CR. Returns their count and size."""
    start = count = 0
    while count < len(table):
        end = find_byte(block, terminator, start)
        if end < 0:
            break
        table[count, 0] = address_of(block) + start
        table[count, 1] = end - start - (end > start and item(block, end - 1) == _CR)
        start = end + 1
        count += 1
    return count, start
