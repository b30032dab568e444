"""TFRecord framing.

A CRC32C followed by its own value XOR `_RESET` returns the CRC register to where it started.
`frame` rewrites each stored checksum to that form, so one library call verifies a whole block:
the CRC of any run of sound records is 0.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ingest.kernels.jit import helper, kernel
from ingest.kernels.memory import address_of, load32, load64, store32

_LOW = 0xFFFFFFFF
_MASK_DELTA = 0xA282EAD8
_RESET = 0x9BE09BAB
_POLYNOMIAL = 0x82F63B78


def _crc_table() -> Any:
    table = np.arange(256, dtype=np.int64)
    for _ in range(8):
        table = table >> 1 ^ (table & 1) * _POLYNOMIAL
    return table


_CRC_TABLE = _crc_table()


@helper
def _masked(crc: int) -> int:
    return ((crc >> 15 | crc << 17) + _MASK_DELTA) & _LOW


@helper
def _unmasked(stored: int) -> int:
    rotated = (stored - _MASK_DELTA) & _LOW
    return (rotated >> 17 | rotated << 15) & _LOW


@helper
def _patch(block: Any, at: int) -> None:
    store32(block, at, _unmasked(load32(block, at)) ^ _RESET)


@helper
def _unpatch(block: Any, at: int) -> None:
    store32(block, at, _masked(load32(block, at) ^ _RESET))


@kernel("UniTuple(int64, 2)(uint8[::1], int64[:, ::1], int64, int64, int64)")
def frame(block: Any, table: Any, file: int, first_record: int, offset: int) -> tuple[int, int]:
    """Find and patch the whole records at the start of `block`. Returns their count and size.

    Each gets a row of `table`: payload address and length, file, record number, record offset.
    """
    at = count = 0
    while count < len(table) and len(block) - at >= 16:
        length = load64(block, at)
        if length < 0 or length > len(block) - at - 16:
            break
        _patch(block, at + 8)
        _patch(block, at + 12 + length)
        table[count, 0] = address_of(block) + at + 12
        table[count, 1] = length
        table[count, 2] = file
        table[count, 3] = first_record + count
        table[count, 4] = offset + at
        at += length + 16
        count += 1
    return count, at


@kernel("void(uint8[::1], int64[:, ::1])")
def restore(block: Any, table: Any) -> None:
    """Undo the patches that `frame` made for the rows of `table`."""
    for row in range(len(table)):
        payload = table[row, 0] - address_of(block)
        _unpatch(block, payload - 4)
        _unpatch(block, payload + table[row, 1])


@helper
def _is_header(block: Any, at: int, limit: int) -> bool:
    if len(block) - at < 12:
        return False
    length = load64(block, at)
    # Runs of zeros are common in damaged files, and are no header.
    if length < 0 or length > limit or not length | load32(block, at + 8):
        return False
    crc = _LOW
    for shift in range(0, 64, 8):
        crc = _CRC_TABLE[(crc ^ length >> shift) & 0xFF] ^ crc >> 8
    return bool(_masked(crc ^ _LOW) == load32(block, at + 8))


@kernel("UniTuple(int64, 3)(uint8[::1], int64, int64, int64)")
def find_run(block: Any, start: int, stop: int, limit: int) -> tuple[int, int, int]:
    """Find the first sound header from `start` on, and follow the lengths of those it leads to.

    Only headers before `stop` that claim at most `limit` bytes count. Returns the offsets of the
    first and the last of them and of the last one's end, or -1 for each if there is none.
    """
    first = start
    while first < stop and not _is_header(block, first, limit):
        first += 1
    if first >= stop:
        return -1, -1, -1
    last = end = first
    while end < stop and _is_header(block, end, limit):
        last = end
        end += load64(block, end) + 16
    return first, last, end


@kernel("int64(uint8[::1])")
def length_by_checksum(header: Any) -> int:
    """The one length below 4 GiB that has this header's checksum: the CRC run backwards."""
    crc = _unmasked(load32(header, 8)) ^ _LOW
    for _ in range(64):
        crc = ((crc ^ _POLYNOMIAL) << 1 | 1) if crc >> 31 else crc << 1
    return crc ^ _LOW
