"""Telling an absent feature from an empty one."""

from __future__ import annotations

from typing import Any

from ingest.kernels.jit import kernel
from ingest.kernels.memory import bytes_at
from ingest.kernels.wire import FIELD_1, locate_entries


@kernel("int64(int64[:, ::1], int64[:, ::1], int64[:, ::1], boolean[:, ::1])")
def mark(records: Any, keys: Any, found: Any, marks: Any) -> int:
    """Set `marks[key, row]`, up to a record in an unusual encoding. Returns the row reached."""
    for row in range(len(records)):
        data = bytes_at(records[row, 0], records[row, 1])
        if not locate_entries(data, FIELD_1, keys, row, found):
            return row
        for key in range(len(found)):
            marks[key, row] = found[key, 0] == row
    return len(records)
