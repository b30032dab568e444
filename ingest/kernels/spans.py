"""Loops over span tables, whose rows start with an address and a length in bytes."""

from __future__ import annotations

from typing import Any

import numpy as np

from ingest.kernels.jit import helper, kernel
from ingest.kernels.memory import (
    address_of,
    bytes_object_data,
    copy_bytes,
    finish_streaming,
    item,
    new_bytes_object,
    prefetch,
    stream_bytes,
    words_at,
)

# Spans are scattered, so their memory is asked for this many rows early.
_AHEAD = 16
_TILE_ROWS = 64
# Copies of this much would push the blocks that are being read out of the cache.
_STREAMED_BYTES = 2 << 20
_OBJECT_HEADER_BYTES = object.__basicsize__


@helper
def _contents(array_id: int) -> int:
    """Numba takes no object arrays. NumPy's ABI puts an array's data pointer after its header."""
    return words_at(array_id + _OBJECT_HEADER_BYTES, 1)[0]


@helper
def _total_length(table: Any) -> int:
    total = 0
    for row in range(len(table)):
        total += table[row, 1]
    return total


@kernel("int64(int64[:, ::1])", holds_gil=True)
def total_length(table: Any) -> int:
    """Unlike NumPy's sum, this keeps the GIL: getting it back takes far longer than adding."""
    return _total_length(table)


@kernel("boolean(int64[:, :, ::1], int64, int64[::1])", holds_gil=True)
def make_bytes(table: Any, arrays_id: int, unfilled: Any) -> bool:
    """Put a `bytes` for the span `table[i, j]` at `i` in the j-th of some arrays of zeros.

    The references to 0 are not given back: it is never freed, and counting them is slow.
    If `unfilled` has rows, it gets the objects' contents, for `fill` to write without the GIL.
    False means that memory ran out.
    """
    rows, width, size = table.shape
    arrays, cells = words_at(_contents(arrays_id), width), words_at(address_of(table), table.size)
    # Made in the order in which they are freed, the objects keep the allocator's free lists in
    # order of address, which the CPU then reads ahead.
    for column in range(width):
        objects = words_at(_contents(item(arrays, column)), rows)
        for row in range(rows):
            cell = row * width + column
            prefetch(address_of(table) + 8 * size * (cell + 3 * _AHEAD * width))
            prefetch(item(cells, (min(row + _AHEAD, rows - 1) * width + column) * size))
            address = 0 if len(unfilled) else item(cells, cell * size)
            made = new_bytes_object(address, item(cells, cell * size + 1))
            if not made:
                return False
            objects[np.uint64(row)] = made
            if len(unfilled):
                unfilled[cell] = bytes_object_data(made)
    return True


@kernel("void(int64[:, ::1], int64[::1])")
def fill(table: Any, targets: Any) -> None:
    """Copy each span to its address in `targets`."""
    total = _total_length(table)
    for row in range(len(table)):
        if total < _STREAMED_BYTES:
            copy_bytes(targets[row], table[row, 0], table[row, 1])
        else:
            stream_bytes(targets[row], table[row, 0], table[row, 1])
    finish_streaming()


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


@helper
def _copy_cells(source: int, stride: int, rows: int, size: int, target: int) -> None:
    for row in range(rows):
        copy_bytes(target + row * size, source + row * stride, size)


@kernel("void(int64, int64, int64, int64, int64)", holds_gil=True)
def transpose(source: int, rows: int, width: int, size: int, array_id: int) -> None:
    """Copy each column of a table, with cells of `size` bytes, to its array in an object array.

    This is quicker than getting the GIL back would be.
    """
    arrays, stride = words_at(_contents(array_id), width), width * size
    for first in range(0, rows, _TILE_ROWS):
        count = min(_TILE_ROWS, rows - first)
        for column in range(width):
            start = source + first * stride + column * size
            target = _contents(arrays[column]) + first * size
            # A constant size makes each copy one instruction.
            if size == 4:
                _copy_cells(start, stride, count, 4, target)
            elif size == 8:
                _copy_cells(start, stride, count, 8, target)
            else:
                _copy_cells(start, stride, count, 16, target)
