"""Finding the record that follows a damaged one.

A payload may itself hold TFRecord framing, so a sound header does not prove that a record starts
there. What proves it is the damaged record's own length or payload checksum, whichever survived.
Every look ahead is bounded, which keeps the time linear and the result free of the block size.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from crc32c import crc32c

from ingest import kernels
from ingest.formats.decoding import SIZE_LIMIT, Resumed
from ingest.formats.framing import (
    FOOTER_BYTES,
    FRAMING_BYTES,
    HEADER_BYTES,
    is_sound_header,
    masked_crc,
)
from ingest.storage.blocks import Blocks
from ingest.values.dtypes import Array

LOOK_AHEAD_BYTES = 16 << 20
_LOOK_AHEAD_RUNS = 16
# How much may be checksummed for lengths that prove false: at first, and for each byte read.
_FIRST_WASTE, _WASTE_PER_BYTE = 1 << 30, 16


class _Run(NamedTuple):
    """Sound headers that lead from one to the next: the first, the last, and its record's end."""

    first: int
    last: int
    end: int


def pass_damaged_record(blocks: Blocks, wasted: int) -> tuple[Resumed, int]:
    """Consume the damaged record at the front of `blocks`, up to the next header or the end.

    `wasted` is the sum of the false lengths tried in this file. The new sum is returned too.
    """
    header = _ahead(blocks, HEADER_BYTES)
    if len(header) < HEADER_BYTES:
        blocks.consume(HEADER_BYTES)
        return Resumed.AT_RECORD, wasted
    stated = _stated_length(header)
    if stated <= SIZE_LIMIT and is_sound_header(header.tobytes()):
        blocks.consume(_true_size(blocks, stated + FRAMING_BYTES))
        return Resumed.AT_RECORD, wasted
    # If only one of the header's two fields is hit, the other still tells the length.
    for length in sorted([stated, kernels.framing.length_by_checksum(header)]):
        if length > min(LOOK_AHEAD_BYTES, _FIRST_WASTE + _WASTE_PER_BYTE * blocks.offset - wasted):
            break
        if _has_sound_payload(blocks, 0, length):
            blocks.consume(length + FRAMING_BYTES)
            return Resumed.AT_RECORD, wasted
        wasted += length
    return _scan(blocks), wasted


def _ahead(blocks: Blocks, count: int) -> Array:
    """The next `count` bytes, or all that are left."""
    # Extending copies what is in hand, so it asks for more than this call needs.
    while len(blocks.data) < count and blocks.extend(count + min(count, LOOK_AHEAD_BYTES) // 2):
        pass
    return blocks.data[:count]


def _stated_length(header: Array) -> int:
    return int.from_bytes(header[:8].tobytes(), "little")


def _has_sound_payload(blocks: Blocks, start: int, length: int) -> bool:
    body = _ahead(blocks, start + length + FRAMING_BYTES)[start + HEADER_BYTES :]
    return len(body) == length + FOOTER_BYTES and _ends_in_checksum(body)


def _ends_in_checksum(body: Array, crc_before: int = 0) -> bool:
    return masked_crc(body[:-FOOTER_BYTES].data, crc_before) == body[-FOOTER_BYTES:].tobytes()


def _runs(data: Array, start: int, stop: int) -> Iterator[_Run]:
    while (run := _Run(*kernels.framing.find_run(data, start, stop, SIZE_LIMIT))).first >= 0:
        yield run
        start = run.end


def _true_size(blocks: Blocks, size: int) -> int:
    """Where the next record starts, after one whose header is sound and claims `size` bytes.

    It starts earlier if bytes are missing, as when a writer died and another appended. A sound
    record that lies across the claimed end shows that: one within the payload could not.
    """
    data = _ahead(blocks, size + HEADER_BYTES)
    if len(data) <= size or is_sound_header(data[size:].tobytes()):
        return size
    for first, last, end in _runs(data, HEADER_BYTES, size):
        length = end - last - FRAMING_BYTES
        if end > size and length <= LOOK_AHEAD_BYTES and _has_sound_payload(blocks, last, length):
            return first
    return size


def _scan(blocks: Blocks) -> Resumed:
    """Pass a record of unknown length. Its payload checksum is tried before each likely end."""
    # The next record starts within this header if bytes were lost there, or a few put in.
    early = _find_header(_ahead(blocks, 2 * HEADER_BYTES), 1, HEADER_BYTES)
    blocks.consume(early if early > 0 else HEADER_BYTES)
    crc, at = _approach_header(blocks)
    if at < 0:
        return Resumed.AT_RECORD
    if at >= FOOTER_BYTES and _ends_in_checksum(blocks.data[:at], crc):
        blocks.consume(at)
        return Resumed.AT_RECORD
    at, resumed = _judge_runs(_ahead(blocks, at + LOOK_AHEAD_BYTES), at, crc)
    blocks.consume(at)
    return resumed


def _approach_header(blocks: Blocks) -> tuple[int, int]:
    """Consume bytes until a sound header is near, keeping the footer that may precede it.

    Returns the CRC of what was consumed and the header's index, which is -1 at the end.
    """
    crc, step = 0, 1 << 12
    while (at := _find_header(data := _ahead(blocks, step), 0, step)) < 0:
        if len(data) < step:
            blocks.consume(step)
            break
        crc = crc32c(blocks.consume(step - FRAMING_BYTES).data, crc)
        step = min(4 * step, 1 << 20)
    return crc, at


def _judge_runs(window: Array, first: int, crc: int) -> tuple[int, Resumed]:
    """Where to go on, given that the header at `first` may be inside the damaged record.

    `crc` covers that record's payload up to the start of `window`.
    """
    file_end = len(window) if len(window) < first + LOOK_AHEAD_BYTES else None
    runs = list(itertools.islice(_runs(window, first, len(window)), _LOOK_AHEAD_RUNS))
    if runs[0].end == file_end:  # inside a record, a footer would follow
        return first, Resumed.AT_RECORD
    ends = [run.first for run in runs[1:]]
    if file_end and len(runs) < _LOOK_AHEAD_RUNS:
        ends.append(file_end)
    checked = 0
    for end in ends:
        if _ends_in_checksum(window[checked:end], crc):
            return end, Resumed.AT_RECORD
        crc, checked = crc32c(window[checked : end - FOOTER_BYTES].data, crc), end - FOOTER_BYTES
    # The payload is damaged too. A run with only a footer behind it was still that payload's end.
    if len(runs) > 1 and runs[1].first == runs[0].end + FOOTER_BYTES:
        first = runs[1].first
    elif runs[0].end + FOOTER_BYTES == file_end:
        first = len(window)
    return first, Resumed.PERHAPS_INSIDE_RECORD


def _find_header(data: Array, start: int, stop: int) -> int:
    return kernels.framing.find_run(data, start, stop, SIZE_LIMIT)[0]
