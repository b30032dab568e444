"""Encoding columns as Examples, and framing records.

A record is written from its last byte to its first, so each length is known when it is needed.
"""

from __future__ import annotations

from typing import Any

from ingest.kernels.jit import helper, kernel
from ingest.kernels.memory import (
    address_of,
    bytes_at,
    copy_bytes,
    item,
    leading_zeros,
    load64,
    row_of,
    shift_right,
    store32,
    words_at,
)
from ingest.kernels.wire import BYTES, FIELD_1, FIELD_2, FLOATS, INTS

# A row of the table of features. An address of 0 stands for WIDTH values in each row, for states
# that are all PRESENT, and for a feature that is no feature list.
KIND, KEY, KEY_LENGTH, VALUES, SPLITS, WIDTH, STATES, STEP_SPLITS, LIST_STATES = range(9)
_COLUMNS = 9
_ABSENT, _PRESENT = 0, 1


@helper
def _put_varint(out: Any, at: int, value: int) -> int:
    if 0 <= value < 0x80:
        out[at - 1] = value
        return at - 1
    start = at - (70 - leading_zeros(value)) // 7
    for place in range(start, at - 1):
        out[place] = value & 0x7F | 0x80
        value = shift_right(value, 7)
    out[at - 1] = value
    return int(start)


@helper
def _put_header(out: Any, at: int, end: int, tag: int) -> int:
    """Make the bytes from `at` to `end` a field."""
    at = _put_varint(out, at, end - at) - 1
    out[at] = tag
    return at


@helper
def _put_bytes(out: Any, at: int, address: int, size: int) -> int:
    copy_bytes(address_of(out) + at - size, address, size)
    return at - size


@helper
def _state(address: int, row: int) -> int:
    return int(item(bytes_at(address, row + 1), row)) if address else _PRESENT


@helper
def _put_feature(out: Any, at: int, feature: Any, row: int) -> int:
    """Write the content of one Feature message."""
    if _state(feature[STATES], row) != _PRESENT:
        return at
    first, last = row * feature[WIDTH], (row + 1) * feature[WIDTH]
    if feature[SPLITS]:
        splits = words_at(feature[SPLITS], row + 2)
        first, last = item(splits, row), item(splits, row + 1)
    kind, end = feature[KIND], at
    if kind == INTS:
        values = words_at(feature[VALUES], last)
        for index in range(last - 1, first - 1, -1):
            at = _put_varint(out, at, item(values, index))
    elif kind == FLOATS:
        at = _put_bytes(out, at, feature[VALUES] + 4 * first, 4 * (last - first))
    else:
        spans = words_at(feature[VALUES], 2 * last)
        for index in range(last - 1, first - 1, -1):
            start = _put_bytes(out, at, item(spans, 2 * index), item(spans, 2 * index + 1))
            at = _put_header(out, start, at, FIELD_1)
    if last > first and kind != BYTES:
        at = _put_header(out, at, end, FIELD_1)
    return _put_header(out, at, end, kind << 3 | 2)


@helper
def _put_map(out: Any, at: int, features: Any, row: int, tag: int) -> int:
    map_end = at
    for index in range(len(features) - 1, -1, -1):
        feature, end = row_of(features, index, _COLUMNS), at
        is_list = feature[STEP_SPLITS] != 0
        if _state(feature[LIST_STATES] if is_list else feature[STATES], row) == _ABSENT:
            continue
        if is_list:
            steps = words_at(feature[STEP_SPLITS], row + 2)
            for step in range(item(steps, row + 1) - 1, item(steps, row) - 1, -1):
                at = _put_header(out, _put_feature(out, at, feature, step), at, FIELD_1)
        else:
            at = _put_feature(out, at, feature, row)
        at = _put_header(out, at, end, FIELD_2)
        at = _put_header(out, _put_bytes(out, at, feature[KEY], feature[KEY_LENGTH]), at, FIELD_1)
        at = _put_header(out, at, end, FIELD_1)
    return _put_header(out, at, map_end, tag)


@kernel("void(int64[:, ::1], int64[:, ::1], uint8[::1], int64[:, ::1])")
def encode(features: Any, feature_lists: Any, out: Any, records: Any) -> None:
    """Write the records at the end of `out`, and note the span of each in `records`."""
    at = len(out)
    for row in range(len(records) - 1, -1, -1):
        end = at
        if len(feature_lists):
            at = _put_map(out, at, feature_lists, row, FIELD_2)
        at = _put_map(out, at, features, row, FIELD_1)
        records[row, 0], records[row, 1] = address_of(out) + at, end - at


@helper
def _masked_crc(data: Any, at: int, end: int, tables: Any) -> int:
    crc = 0xFFFFFFFF
    while at + 8 <= end:
        word, crc = load64(data, at) ^ crc, 0
        for byte in range(8):
            crc ^= item(tables, 256 * (7 - byte) + (word >> 8 * byte & 0xFF))
        at += 8
    for place in range(at, end):
        crc = item(tables, (crc ^ item(data, place)) & 0xFF) ^ crc >> 8
    crc ^= 0xFFFFFFFF
    return (crc >> 15 | crc << 17) + 0xA282EAD8


@kernel("void(int64[:, ::1], uint32[::1], uint8[::1])")
def frame(records: Any, tables: Any, out: Any) -> None:
    """Write each span with its length and checksums.

    `tables[256 * n + b]` is what a byte `b`, with `n` bytes after it, adds to a CRC.
    """
    at = 0
    for row in range(len(records)):
        length = records[row, 1]
        store32(out, at, length)
        store32(out, at + 4, 0)
        store32(out, at + 8, _masked_crc(out, at, at + 8, tables))
        at += 12
        copy_bytes(address_of(out) + at, records[row, 0], length)
        store32(out, at + length, _masked_crc(out, at, at + length, tables))
        at += length + 4
