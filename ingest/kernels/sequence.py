"""Finding the steps of a SequenceExample's feature lists, and the keys that a record holds."""

from __future__ import annotations

from typing import Any

from ingest.kernels.jit import helper, kernel
from ingest.kernels.memory import address_of, bytes_at, words_at
from ingest.kernels.wire import (
    FIELD_1,
    FIELD_2,
    NO_KIND,
    count_values,
    key_slot,
    locate_entries,
    read_feature,
    read_field,
)

DONE, UNUSUAL, MISSING, WRONG_KIND, WRONG_COUNT = range(5)


@helper
def _read_step(data: Any, at: int, end: int) -> tuple[int, int, int, int]:
    """The step at `at`: its kind, its count (negative if unusual), and where its values lie."""
    tag, start, stop = read_field(data, at, end)
    if tag != FIELD_1:
        return NO_KIND, -1, 0, 0
    kind, start = read_feature(data, start, stop)
    return kind, -1 if start < 0 else count_values(data, kind, start, stop), start, stop


@kernel(
    "UniTuple(int64, 5)"
    "(int64[:, ::1], int64, int64[:, ::1], int64[:, ::1], int64[::1], int64[:, ::1])"
)
def check_lists(
    records: Any, first: int, keys: Any, outputs: Any, targets: Any, found: Any
) -> tuple[int, int, int, int, int]:
    """Check the feature lists of the records from `first` on, up to one that does not fit.

    A row of `outputs` is: key number, kind, values per step (-1 for any number), and whether the
    list may be absent. Its address in `targets` gets (address, size, steps) of each record's list.

    Returns the row reached, the status, the output at fault, the kind or count found, and the step.
    """
    for number in range(len(found)):
        found[number, 0] = -1
    for row in range(first, len(records)):
        data = bytes_at(records[row, 0], records[row, 1])
        if not locate_entries(data, FIELD_2, keys, row, found):
            return row, UNUSUAL, 0, 0, 0
        for output in range(len(outputs)):
            number, wanted, width = outputs[output, 0], outputs[output, 1], outputs[output, 2]
            at = end = steps = 0
            if found[number, 0] == row:
                at, end = found[number, 1], found[number, 2]
            elif not outputs[output, 3]:
                return row, MISSING, output, 0, 0
            note = words_at(targets[output] + 24 * row, 3)
            note[0], note[1] = address_of(data) + at, end - at
            while at < end:
                kind, count, _, at = _read_step(data, at, end)
                if count < 0:
                    return row, UNUSUAL, 0, 0, 0
                if kind != wanted and kind != NO_KIND:
                    return row, WRONG_KIND, output, kind, steps
                if width >= 0 and count != width:
                    return row, WRONG_COUNT, output, count, steps
                steps += 1
            note[2] = steps
    return len(records), DONE, 0, 0, 0


@kernel("void(int64[:, ::1], int64[:, ::1])")
def note_steps(lists: Any, steps: Any) -> None:
    """Note (address, size, count) of the values of each step of the lists that were checked."""
    step = 0
    for row in range(len(lists)):
        data = bytes_at(lists[row, 0], lists[row, 1])
        at = 0
        while at < len(data):
            _, count, start, at = _read_step(data, at, len(data))
            steps[step, 0], steps[step, 1] = address_of(data) + start, at - start
            steps[step, 2] = count
            step += 1


@kernel("UniTuple(int64, 3)(int64[:, ::1], int64, int64[:, ::1], boolean[:, ::1])")
def mark_keys(records: Any, map_tag: int, keys: Any, present: Any) -> tuple[int, int, int]:
    """Set `present[key number, row]` for records that `locate_entries` has accepted.

    It stops at a key that is not in `keys` and holds something. Returns the row reached, and where
    that key starts and stops.
    """
    for row in range(len(records)):
        data = bytes_at(records[row, 0], records[row, 1])
        after = 0
        while after < len(data):
            tag, at, after = read_field(data, after, len(data))
            while tag == map_tag and at < after:
                _, entry, at = read_field(data, at, after)
                _, key, key_stop = read_field(data, entry, at)
                _, start, stop = read_field(data, key_stop, at)
                number = keys[key_slot(data, key, key_stop - key, keys), 0]
                if number >= 0:
                    present[number, row] = stop > start or map_tag == FIELD_2
                elif stop > start:
                    return row, key, key_stop
    return len(records), 0, 0
