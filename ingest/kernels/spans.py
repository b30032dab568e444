"""Loops over span tables, whose rows start with an address and a length in bytes."""

from __future__ import annotations

from typing import Any

from ingest.kernels.jit import helper, kernel
from ingest.kernels.memory import (
    bytes_at,
    bytes_object_data,
    copy_bytes,
    hold_object,
    item,
    new_bytes_object,
    prefetch,
    shift_right,
    stack_ints,
    words_at,
)
from ingest.kernels.wire import key_ends, mix

# Spans are scattered, so their memory is asked for this many rows early.
_AHEAD = 16
_TRIAL_ROWS = 64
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


@helper
def _earlier_equal(table: Any, row: int, latest: Any) -> int:
    """A row with the same short string, or `row`. `latest` has the last row for each hash."""
    length = table[row, 1]
    if length > 16:
        return row
    head, tail = key_ends(bytes_at(table[row, 0], length), 0, length)
    slot = shift_right(mix(mix(head) ^ tail), 40) & (len(latest) - 1)
    earlier, latest[slot] = item(latest, slot), row
    if table[earlier, 1] != length:
        return row
    return (
        earlier if key_ends(bytes_at(table[earlier, 0], length), 0, length) == (head, tail) else row
    )


@kernel("int64(int64[:, ::1], int64, int64[::1])", holds_gil=True)
def make_bytes(table: Any, array_id: int, unfilled: Any) -> int:
    """Fill an array of None with a `bytes` for each span. Returns how many could be allocated.

    The references to None are not given back: it is never freed, and counting them is slow.
    If `unfilled` has rows, it gets the objects' contents, for `fill` to write without the GIL.
    """
    objects = words_at(_contents(array_id), len(table))
    # Categories and words repeat, and sharing an object is far cheaper than making and freeing one.
    latest, repeats = stack_ints(), 0
    is_sharing = len(table) > _TRIAL_ROWS and not len(unfilled)
    for slot in range(len(latest) * is_sharing):
        latest[slot] = 0
    for row in range(len(table)):
        prefetch(table[min(row + _AHEAD, len(table) - 1), 0])
        if is_sharing:
            is_sharing = row != _TRIAL_ROWS or repeats >= _TRIAL_ROWS // 8
            earlier = _earlier_equal(table, row, latest)
            if earlier < row:
                objects[row] = objects[earlier]
                hold_object(objects[row])
                repeats += 1
                continue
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
