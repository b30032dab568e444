"""TFRecord framing.

A CRC32C followed by its own value XOR `_RESET` returns the CRC register to where it started.
`frame` rewrites each stored checksum to that form, so one library call verifies a whole block:
the CRC of any run of sound records is 0.
"""

from __future__ import annotations

from typing import Any

from ingest.kernels.jit import helper, kernel
from ingest.kernels.memory import address_of, load32, load64, store32

_LOW = 0xFFFFFFFF
_MASK_DELTA = 0xA282EAD8
_RESET = 0x9BE09BAB


@helper
def _patch(block: Any, at: int) -> None:
    rotated = (load32(block, at) - _MASK_DELTA) & _LOW
    store32(block, at, (rotated >> 17 | rotated << 15) ^ _RESET)


@helper
def _unpatch(block: Any, at: int) -> None:
    crc = load32(block, at) ^ _RESET
    store32(block, at, (crc >> 15 | crc << 17) + _MASK_DELTA)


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
