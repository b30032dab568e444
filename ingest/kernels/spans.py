"""Loops over span tables, whose rows start with an address and a length in bytes."""

from __future__ import annotations

from typing import Any

from ingest.kernels.jit import helper, kernel
from ingest.kernels.memory import (
    bytes_object_data,
    copy_bytes,
    new_bytes_object,
    prefetch,
    words_at,
)

# Spans are scattered, so their memory is asked for this many rows early.
_AHEAD = 16
_OBJECT_HEADER_BYTES = object.__basicsize__


@helper
def _contents(array_id: int) -> int:
    """Numba takes no object arrays. NumPy's ABI puts an array's data pointer after its header."""
    return words_at(array_id + _OBJECT_HEADER_BYTES, 1)[0]


@kernel("int64(int64[:, ::1])", holds_gil=True)
def total_length(table: Any) -> int:
    """Unlike NumPy's sum, this keeps the GIL: getting it back takes far longer than adding."""
    total = 0
    for row in range(len(table)):
        total += table[row, 1]
    return total


@kernel("int64(int64[:, ::1], int64, int64[::1])", holds_gil=True)
def make_bytes(table: Any, array_id: int, unfilled: Any) -> int:
    """Fill an array of None with a `bytes` for each span. Returns how many could be allocated.

    The references to None are not given back: it is never freed, and counting them is slow.
    If `unfilled` has rows, it gets the objects' contents, for `fill` to write without the GIL.
    """
    objects = words_at(_contents(array_id), len(table))
    for row in range(len(table)):
        prefetch(table[min(row + _AHEAD, len(table) - 1), 0])
        made = new_bytes_object(0 if len(unfilled) else table[row, 0], table[row, 1])
        if not made:
            return row
        objects[row] = made
        if len(unfilled):
            unfilled[row] = bytes_object_data(made)
    return len(table)


@kernel("void(int64[:, ::1], int64[::1])")
def fill(table: Any, targets: Any) -> None:
    """Copy each span to its address in `targets`."""
    for row in range(len(table)):
        copy_bytes(targets[row], table[row, 0], table[row, 1])


@kernel("void(int64[:, ::1], int64)", holds_gil=True)
def point_at_bytes(table: Any, array_id: int) -> None:
    """Set each span's address to the contents of the matching `bytes` in an object array."""
    objects = words_at(_contents(array_id), len(table))
    for row in range(len(table)):
        table[row, 0] = bytes_object_data(objects[row])


@kernel("void(int64[:, ::1], int64)")
def pack(table: Any, target: int) -> None:
    """Copy the spans end to end to `target`, and point the table at the copies."""
    for row in range(len(table)):
        prefetch(table[min(row + _AHEAD, len(table) - 1), 0])
        copy_bytes(target, table[row, 0], table[row, 1])
        table[row, 0] = target
        target += table[row, 1]
