"""The frame of one TFRecord: a length, its checksum, a payload and its checksum."""

from __future__ import annotations

from typing import Any

from crc32c import crc32c

HEADER_BYTES = 12
FOOTER_BYTES = 4
FRAMING_BYTES = HEADER_BYTES + FOOTER_BYTES


def masked_crc(data: Any, crc_before: int = 0) -> bytes:
    """The stored form of the checksum of `data`, which may continue bytes with `crc_before`."""
    crc = crc32c(data, crc_before)
    return (((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF).to_bytes(4, "little")


def is_sound_header(header: bytes) -> bool:
    return masked_crc(header[:8]) == header[8:HEADER_BYTES]
