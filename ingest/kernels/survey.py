"""Finding out which features records hold."""

from __future__ import annotations

from typing import Any

from ingest.kernels.jit import helper, kernel
from ingest.kernels.memory import address_of, bytes_at, item
from ingest.kernels.wire import (
    FIELD_1,
    FIELD_2,
    INTS,
    count_values,
    key_slot,
    read_feature,
    read_field,
    read_varint,
)

DONE, UNUSUAL, FULL = range(3)
EXAMPLE, PROTOBUF, RAW = range(3)
# A feature has a cell for each of the four kinds and, if it is a feature list, one for its steps.
STEPS, CELLS = 4, 5
_LAST_FIELD = (1 << 29) - 1


@kernel("boolean(int64[:, ::1], int64)")
def all_have_entries(records: Any, count: int) -> bool:
    """Whether each record is one map of `count` features, and nothing else."""
    for row in range(len(records)):
        data = bytes_at(records[row, 0], records[row, 1])
        tag, at, end = read_field(data, 0, len(data))
        left = count
        while tag == FIELD_1 and at < end:
            tag, _, at = read_field(data, at, end)
            left -= 1
        if tag != FIELD_1 or left or end != len(data):
            return False
    return True


@helper
def _read_entry(data: Any, at: int, end: int, keys: Any) -> tuple[int, int, int]:
    """A map entry's key number (-1 if it is unknown), and where its value starts and stops."""
    entry_tag, entry, end = read_field(data, at, end)
    key_tag, key, key_stop = read_field(data, entry, end)
    if entry_tag != FIELD_1 or key_tag != FIELD_1:
        return -1, 0, 0
    value_tag, start, stop = read_field(data, key_stop, end)
    if value_tag != FIELD_2 or stop != end:
        return -1, 0, 0
    return keys[key_slot(data, key, key_stop - key, keys), 0], start, stop


@helper
def _note(notes: Any, used: int, address: int, size: int, count: int, cell: int, row: int) -> int:
    if used < len(notes):
        notes[used, 0], notes[used, 1], notes[used, 2] = address, size, count
        notes[used, 3], notes[used, 4] = cell, row
    return used + 1


@helper
def _count(data: Any, kind: int, at: int, end: int) -> int:
    # Most lists hold one number, and this finds that out with no loop.
    if kind == INTS and read_varint(data, at, end)[1] == end:
        return 1
    return count_values(data, kind, at, end)


@helper
def _note_record(data: Any, tables: Any, seen: Any, row: int, notes: Any, used: int) -> int:
    """Note each list of values. Returns the notes needed so far, or -1 for an unusual record."""
    seen[-1] += 1
    stamp, after = seen[-1], 0
    while after < len(data):
        tag, at, after = read_field(data, after, len(data))
        if tag != FIELD_1 and tag != FIELD_2:
            return -1
        keys = tables[(tag >> 3) - 1]
        while at < after:
            number, start, at = _read_entry(data, at, after, keys)
            if number < 0 or seen[number] == stamp:
                return -1
            seen[number], steps = stamp, 0
            stop = at if tag == FIELD_1 else start
            while (stop < at) if tag == FIELD_2 else (steps == 0):
                if tag == FIELD_2:
                    step_tag, start, stop = read_field(data, stop, at)
                    if step_tag != FIELD_1:
                        return -1
                kind, start = read_feature(data, start, stop)
                count = -1 if start < 0 else _count(data, kind, start, stop)
                if count < 0:
                    return -1
                cell = number * CELLS + kind
                used = _note(notes, used, address_of(data) + start, stop - start, count, cell, row)
                steps += 1
            if tag == FIELD_2:
                used = _note(notes, used, 0, 0, steps, number * CELLS + STEPS, row)
    return used


@helper
def _is_text(data: Any) -> bool:
    at = 0
    while at < len(data) and 0x20 <= item(data, at) < 0x7F:
        at += 1
    return at == len(data)


@helper
def _classify(data: Any) -> int:
    """PROTOBUF or RAW, or EXAMPLE if the outermost fields do not rule that out."""
    at, end, result = 0, len(data), EXAMPLE
    while at < end:
        tag, at = read_varint(data, at, end)
        if at < 0 or not 1 <= tag >> 3 <= _LAST_FIELD:
            return RAW
        if tag != FIELD_1 and tag != FIELD_2:
            result = PROTOBUF
        if tag & 7 == 0 or tag & 7 == 2:
            value, at = read_varint(data, at, end)
            size = value if tag & 7 else 0
        else:
            size = 8 if tag & 7 == 1 else 4 if tag & 7 == 5 else -1
        if at < 0 or not 0 <= size <= end - at:
            return RAW
        at += size
    # Short text is often valid protobuf by chance.
    return RAW if result == PROTOBUF and _is_text(data) else result


@kernel(
    "UniTuple(int64, 3)(int64[:, ::1], int64, int64[:, :, ::1], int64[::1], int64[:, ::1],"
    " uint8[::1], int64[:, ::1], int64, boolean)"
)
def survey(
    records: Any,
    first: int,
    tables: Any,
    seen: Any,
    tallies: Any,
    classes: Any,
    notes: Any,
    used: int,
    keep_notes: bool,
) -> tuple[int, int, int]:
    """Tally the records from `first` on, up to one that is unusual or that overflows `notes`.

    A note is: address, size and count of a list of values, its cell, and its row. A cell's tally
    is: lists, empty lists, values, shortest and longest. `seen` has a stamp for each feature and
    the last stamp used. Returns the row reached, the status, and the notes used.
    """
    for row in range(first, len(records)):
        data = bytes_at(records[row, 0], records[row, 1])
        needed = _note_record(data, tables, seen, row, notes, used)
        if needed < 0:
            classes[row] = _classify(data)
            if classes[row] == EXAMPLE:
                return row, UNUSUAL, used
            continue
        if needed > len(notes):
            return row, FULL, used
        for note in range(used, needed):
            count, tally = notes[note, 2], tallies[notes[note, 3]]
            tally[3] = min(tally[3], count) if tally[0] else count
            tally[4] = max(tally[4], count)
            tally[0] += 1
            tally[1] += count == 0
            tally[2] += count
        used = needed if keep_notes else 0
    return len(records), DONE, used
