"""Decoding Examples into columns."""

from __future__ import annotations

from typing import Any

from ingest.kernels.jit import helper, kernel
from ingest.kernels.memory import (
    address_of,
    bytes_at,
    copy_bytes,
    load32,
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


@kernel("void(int64[:, ::1], int64[:, ::1])")
def index_keys(names: Any, keys: Any) -> None:
    """Enter the spans `names` in the empty hash table `keys`."""
    for number in range(len(names)):
        name = bytes_at(names[number, 0], names[number, 1])
        slot = key_slot(name, 0, len(name), keys)
        keys[slot, 0], keys[slot, 1], keys[slot, 4] = number, len(name), names[number, 0]
        keys[slot, 2], keys[slot, 3] = key_ends(name, 0, len(name))


@helper
def _decode_fixed(data: Any, kind: int, at: int, end: int, width: int, target: int) -> int:
    """Decode the values if there are `width` of them. Returns how many there are."""
    if width == 1 and kind == FLOATS and end - at == 4:
        store32(bytes_at(target, 4), 0, load32(data, at))
        return 1
    if width == 1 and kind == INTS:
        words_at(target, 1)[0], after = read_varint(data, at, end)
        if after == end:
            return 1
    count = count_values(data, kind, at, end)
    if count == width:
        decode_values(data, kind, at, end, count, target)
    return count


@kernel(
    "UniTuple(int64, 4)"
    "(int64[:, ::1], int64, int64[:, ::1], int64[:, ::1], int64[::1], int64[:, ::1])"
)
def parse(
    records: Any, first: int, keys: Any, outputs: Any, targets: Any, found: Any
) -> tuple[int, int, int, int]:
    """Decode the records from `first` on, up to one that does not fit.

    A row of `outputs` is: key number, kind, values per record (-1 for any number), and the
    default's address (0 for none). Fixed outputs go to their address in `targets`. For the others
    it gets (address, size, count) of each record's values, which `decode_lists` takes.

    Returns the row reached, the status, the output at fault, and the kind or count found.
    """
    for number in range(len(found)):
        found[number, 0] = -1
    for row in range(first, len(records)):
        data = bytes_at(records[row, 0], records[row, 1])
        if not locate_entries(data, FIELD_1, keys, row, found):
            return row, UNUSUAL, 0, 0
        for output in range(len(outputs)):
            number, wanted, width = outputs[output, 0], outputs[output, 1], outputs[output, 2]
            kind = at = end = 0
            if found[number, 0] == row:
                end = found[number, 2]
                kind, at = read_feature(data, found[number, 1], end)
                if at < 0:
                    return row, UNUSUAL, 0, 0
            if kind != wanted and kind != NO_KIND:
                return row, WRONG_KIND, output, kind
            if width < 0:
                count = count_values(data, wanted, at, end)
                note = words_at(targets[output] + 24 * row, 3)
                note[0], note[1], note[2] = address_of(data) + at, end - at, count
            else:
                size = width * value_size(wanted)
                target = targets[output] + row * size
                if kind == NO_KIND:
                    if not outputs[output, 3]:
                        return row, MISSING, output, 0
                    copy_bytes(target, outputs[output, 3], size)
                    continue
                count = _decode_fixed(data, kind, at, end, width, target)
                if count >= 0 and count != width:
                    return row, WRONG_COUNT, output, count
            if count < 0:
                return row, UNUSUAL, 0, 0
    return len(records), DONE, 0, 0


@kernel("void(int64[:, ::1], int64, int64)")
def decode_lists(notes: Any, kind: int, target: int) -> None:
    """Decode the lists that `parse` noted, end to end."""
    for row in range(len(notes)):
        data = bytes_at(notes[row, 0], notes[row, 1])
        decode_values(data, kind, 0, len(data), notes[row, 2], target)
        target += notes[row, 2] * value_size(kind)
