"""Splitting CSV text into records, and records into fields."""

from __future__ import annotations

from typing import Any

from ingest.kernels.jit import helper, kernel
from ingest.kernels.memory import address_of, bytes_at, item

DONE, STRAY_QUOTE, OPEN_QUOTE, WRONG_COUNT, MISSING = range(5)
_LF, _CR, _TAB, _SPACE, _PLUS, _MINUS = b"\n\r\t +-"


@helper
def _closing_quote(data: Any, at: int, quote: int) -> int:
    """Where the quoted field whose text starts at `at` closes, or the end of `data`."""
    while at < len(data):
        if item(data, at) == quote:
            if at + 1 == len(data) or item(data, at + 1) != quote:
                break
            at += 1
        at += 1
    return at


@kernel("UniTuple(int64, 2)(uint8[::1], int64, int64, boolean, int64[:, ::1])")
def split_records(data: Any, delimiter: int, quote: int, is_last: bool, table: Any) -> Any:
    """Note the start and length of whole records. Returns their number and the bytes they take."""
    count = start = at = 0
    while at < len(data) and count < len(table):
        byte = item(data, at)
        if byte == quote and (at == start or item(data, at - 1) == delimiter):
            at = _closing_quote(data, at + 1, quote)
        elif (byte == _LF) | (byte == _CR):
            if byte == _CR and at + 1 == len(data) and not is_last:
                break  # an LF may follow
            table[count, 0], table[count, 1] = start, at - start
            at += byte == _CR and at + 1 < len(data) and item(data, at + 1) == _LF
            count, start = count + 1, at + 1
        at += 1
    if is_last and start < len(data) and count < len(table):
        table[count, 0], table[count, 1] = start, len(data) - start
        return count + 1, len(data)
    return count, start


@helper
def _equals(text: Any, other: Any) -> bool:
    same = len(text) == len(other)
    at = 0
    while same and at < len(text):
        same = item(text, at) == item(other, at)
        at += 1
    return same


@helper
def _is_blank(byte: int) -> bool:
    return (byte == _SPACE) | (byte == _TAB)


@helper
def _trim_number(text: Any) -> tuple[int, int]:
    """Where a number lies, without blanks around it or a plus sign."""
    start, stop = 0, len(text)
    while start < stop and _is_blank(item(text, start)):
        start += 1
    while start < stop and _is_blank(item(text, stop - 1)):
        stop -= 1
    has_plus = stop - start > 1 and item(text, start) == _PLUS and item(text, start + 1) > _MINUS
    return start + has_plus, stop


@helper
def _undouble_quotes(data: Any, at: int, stop: int, quote: int, target: Any) -> int:
    size = 0
    while at < stop:
        target[size] = item(data, at)
        at += 1 + (item(data, at) == quote)
        size += 1
    return size


@kernel(
    "UniTuple(int64, 3)"
    "(int64[:, ::1], int64, int64, uint8[::1], int64, int64[:, ::1], int64, int64[:, ::1])"
)
def split_fields(
    records: Any,
    delimiter: int,
    quote: int,
    missing: Any,
    width: int,
    columns: Any,
    scratch: int,
    spans: Any,
) -> tuple[int, int, int]:
    """Point a row of `spans` at the text of each wanted field, up to a record that is wrong.

    A row of `columns` is: field number; whether it is a number; the address (0 for none) and
    length of its default; and the start and size of its group, and its place there. The groups
    follow one another in `spans`, each record by record.
    Records have `width` fields, or enough of them if that is negative.
    Quoted text is copied to `scratch`, which is as large as the records.

    Returns the row reached, the status, and the field number or count that it is about.
    """
    for row in range(len(records)):
        data = bytes_at(records[row, 0], records[row, 1])
        at = field = column = 0
        absent = -1
        while at <= len(data):
            start = at
            if at < len(data) and item(data, at) == quote:
                at = _closing_quote(data, at + 1, quote) + 1
                if at > len(data):
                    return row, OPEN_QUOTE, field
                size = _undouble_quotes(
                    data, start + 1, at - 1, quote, bytes_at(scratch, at - start)
                )
                text = bytes_at(scratch, size)
                scratch += size
            else:
                while at < len(data) and (item(data, at) != delimiter) & (item(data, at) != quote):
                    at += 1
                text = bytes_at(address_of(data) + start, at - start)
            if at < len(data) and item(data, at) != delimiter:
                return row, STRAY_QUOTE, field
            if column < len(columns) and columns[column, 0] == field:
                if not len(text) or _equals(text, missing):
                    text = bytes_at(columns[column, 2], columns[column, 3])
                    absent = field if absent < 0 and not columns[column, 2] else absent
                first, last = _trim_number(text) if columns[column, 1] else (0, len(text))
                span = columns[column, 4] * len(records) + columns[column, 5] * row
                span += columns[column, 6]
                spans[span, 0], spans[span, 1] = address_of(text) + first, last - first
                column += 1
            at += 1
            field += 1
        if column < len(columns) or (width >= 0 and field != width):
            return row, WRONG_COUNT, field
        if absent >= 0:
            return row, MISSING, absent
    return len(records), DONE, 0
