"""Decoding Examples into columns."""

from __future__ import annotations

from typing import Any

from ingest.kernels.jit import helper, kernel
from ingest.kernels.memory import (
    address_of,
    bytes_at,
    copy_bytes,
    item,
    load32,
    row_of,
    store32,
    words_at,
)
from ingest.kernels.wire import (
    FIELD_1,
    FLOATS,
    INTS,
    NO_KIND,
    count_values,
    decode_values,
    key_ends,
    key_slot,
    locate_entries,
    read_feature,
    read_varint,
    value_size,
)

DONE, UNUSUAL, MISSING, WRONG_KIND, WRONG_COUNT = range(5)
_TABLE, _WIDTH, _FREE, _END, _ROWS, _TOTAL = range(6)


@kernel("void(int64[:, ::1], int64[::1], int64[:, ::1])")
def index_keys(names: Any, numbers: Any, keys: Any) -> None:
    """Enter the spans `names`, with their `numbers`, in the hash table `keys`."""
    for row in range(len(names)):
        name = bytes_at(names[row, 0], names[row, 1])
        slot = key_slot(name, 0, len(name), keys)
        keys[slot, 0], keys[slot, 1], keys[slot, 4] = numbers[row], len(name), names[row, 0]
        keys[slot, 2], keys[slot, 3] = key_ends(name, 0, len(name))


@helper
def _decode_scalar(data: Any, kind: int, at: int, end: int, target: int) -> bool:
    """Decode a Feature that is one short value of `kind`, which its first four bytes show."""
    size = end - at - 4
    if not 0 <= size < 126:
        return False
    if load32(data, at) != kind << 3 | 2 | (size + 2) << 8 | FIELD_1 << 16 | size << 24:
        return False
    if kind == INTS:
        words_at(target, 1)[0], after = read_varint(data, at + 4, end)
        return after == end
    if kind == FLOATS:
        if size == 4:
            store32(bytes_at(target, 4), 0, load32(data, at + 4))
        return size == 4
    span = words_at(target, 2)
    span[0], span[1] = address_of(data) + at + 4, size
    return True


@helper
def _gather(row: int, gathering: Any) -> None:
    """Move a row's strings out of its record, unless this row or an earlier one found no room."""
    width = gathering[_WIDTH]
    spans = words_at(gathering[_TABLE] + 16 * width * row, 2 * width)
    size = 0
    for column in range(width):
        size += item(spans, 2 * column + 1)
    gathering[_TOTAL] += size
    target = gathering[_FREE]
    if gathering[_ROWS] == row and size <= gathering[_END] - target:
        for column in range(width):
            length = item(spans, 2 * column + 1)
            copy_bytes(target, item(spans, 2 * column), length)
            spans[2 * column] = target
            target += length
        gathering[_FREE], gathering[_ROWS] = target, row + 1


@kernel(
    "UniTuple(int64, 4)"
    "(int64[:, ::1], int64, int64[:, ::1], int64[:, ::1], int64[::1], int64[:, ::1], int64[::1])"
)
def parse(
    records: Any, first: int, keys: Any, outputs: Any, targets: Any, found: Any, gathering: Any
) -> tuple[int, int, int, int]:
    """Decode the records from `first` on, up to one that does not fit.

    A row of `outputs` is: key number, kind, values per record (-1 for any number), the default's
    address (0 for none), and the bytes from one record's target to the next. Fixed outputs go to
    their address in `targets`. For the others it gets (address, size, count) of each record's
    values, which `decode_lists` takes.

    `gathering` is empty, or holds: the address and width of a target of string vectors, the start
    and end of free memory for those strings, the rows moved there, and the length of all strings.

    Returns the row reached, the status, the output at fault, and the kind or count found.
    """
    for number in range(len(found)):
        found[number, 0] = -1
    for row in range(first, len(records)):
        data = bytes_at(records[row, 0], records[row, 1])
        if not locate_entries(data, FIELD_1, keys, row, found):
            return row, UNUSUAL, 0, 0
        for output in range(len(outputs)):
            plan = row_of(outputs, output, 5)
            entry, wanted, width = row_of(found, plan[0], 3), plan[1], plan[2]
            target = item(targets, output) + row * plan[4]
            kind = at = end = 0
            if entry[0] == row:
                end = entry[2]
                if width == 1 and _decode_scalar(data, wanted, entry[1], end, target):
                    continue
                kind, at = read_feature(data, entry[1], end)
                if at < 0:
                    return row, UNUSUAL, 0, 0
            if kind != wanted and kind != NO_KIND:
                return row, WRONG_KIND, output, kind
            count = count_values(data, wanted, at, end)
            if count < 0:
                return row, UNUSUAL, 0, 0
            if width < 0:
                note = words_at(target, 3)
                note[0], note[1], note[2] = address_of(data) + at, end - at, count
            elif kind == NO_KIND:
                if not plan[3]:
                    return row, MISSING, output, 0
                copy_bytes(target, plan[3], width * value_size(wanted))
            elif count != width:
                return row, WRONG_COUNT, output, count
            else:
                decode_values(data, kind, at, end, count, target)
        if len(gathering):
            _gather(row, gathering)
    return len(records), DONE, 0, 0


@kernel("void(int64[:, ::1], int64, int64)")
def decode_lists(notes: Any, kind: int, target: int) -> None:
    """Decode the lists that `parse` noted, end to end."""
    for row in range(len(notes)):
        data = bytes_at(notes[row, 0], notes[row, 1])
        decode_values(data, kind, 0, len(data), notes[row, 2], target)
        target += notes[row, 2] * value_size(kind)
