"""TFRecord files: each record is a length, its checksum, a payload and its checksum."""

from __future__ import annotations

import bisect
import contextlib
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from ingest import kernels
from ingest.errors import DataLossError, InvalidArgumentError
from ingest.formats.decoding import MAX_ROWS, SIZE_LIMIT, Decoder, FileFormat, Resumed
from ingest.formats.framing import FRAMING_BYTES, HEADER_BYTES, is_sound_header
from ingest.formats.resynchronise import pass_damaged_record
from ingest.storage.checksums import block_crc
from ingest.storage.compression import GZIP, PLAIN, ZLIB, check_stream, compression_of
from ingest.storage.files import StoredFile
from ingest.values.columns import Column
from ingest.values.dtypes import Array
from ingest.values.spans import LENGTH, OFFSET, Spans, file_number

_SPAN_AFTER_DAMAGE = 1 << 14


@dataclass(frozen=True)
class TFRecordFormat(FileFormat):
    on_corrupt: str = "raise"

    def __post_init__(self) -> None:
        if self.on_corrupt not in ("raise", "skip"):
            raise InvalidArgumentError(
                f"on_corrupt must be 'raise' or 'skip', not {self.on_corrupt!r}"
            )

    def open(self, file: StoredFile, block_bytes: int, state: Any) -> Decoder:
        return RecordDecoder(file, self.compression, block_bytes, state)

    def skips_damage(self) -> bool:
        return self.on_corrupt == "skip"


class RecordDecoder(Decoder):
    def __init__(self, file: StoredFile, named: str | None, block_bytes: int, state: Any) -> None:
        self._named = named
        # How many bytes to frame at once. Work past a bad record is wasted, so damage shrinks it.
        self._span = self._full_span = 2 * block_bytes
        self._mean_size = FRAMING_BYTES
        self._stream_is_sound = False
        # A state that an index gives has met no damage, and leaves this count out.
        self._wasted: int = state[4] if state and state[4:] else 0
        super().__init__(file, named, block_bytes, state and state[:4])

    def state(self) -> Any:
        return *super().state(), self._wasted

    def detect(self, prefix: bytes) -> str:
        # The checksum comes first: a record of 35,615 bytes makes a plain file start like gzip.
        if is_sound_header(prefix):
            return PLAIN
        found = compression_of(prefix)
        if found in (GZIP, ZLIB) and found != self._named:
            try:  # so does a damaged header, but that does not go on like it
                zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(prefix)
            except zlib.error:
                return PLAIN
        return found

    def decode(self) -> Column | None:
        first_size = self._load_next_record()
        if not first_size:
            return None
        data, offset = self.blocks.data[: max(first_size, self._span)], self.blocks.offset
        self._span = min(4 * self._span, self._full_span)
        # A table that nearly fits need not be copied to give its spare rows back.
        expected = len(data) // self._mean_size
        table = np.empty((min(expected + expected // 4 + 64, MAX_ROWS), 5), np.int64)
        count, size = kernels.framing.frame(
            data, table, file_number(self.file.name), self.record, offset
        )
        if block_crc(data[:size].data):
            framed = table[:count]
            starts = framed[:, OFFSET] - offset
            count = count_sound(data, starts + framed[:, LENGTH] + FRAMING_BYTES)
            kernels.framing.restore(data, framed[count:])
            if not count:
                raise DataLossError("the record's data fails its checksum")
            size = int(starts[count])
            self._span = 0
        self.record += count
        self._mean_size = size // count
        table = table[:count] if 2 * count > len(table) else table[:count].copy()
        return self.chunk(self.blocks.consume(size), table)

    def chunk(self, block: Array, table: Array) -> Column:
        """The column for verified records, which `table` places in `block`."""
        return Spans.within(block, table)

    def pass_damage(self) -> Resumed:
        # A damaged stream can repeat earlier bytes, whole records with their checksums too.
        if self.compression != PLAIN and not self._stream_is_sound:
            check_stream(self.file, self.compression, self.blocks.block_bytes)
            self._stream_is_sound = True
        self._span = min(_SPAN_AFTER_DAMAGE, self._full_span)
        self.record += 1
        resumed, self._wasted = pass_damaged_record(self.blocks, self._wasted)
        return resumed

    def _load_next_record(self) -> int:
        """Check the next header, and read until its record is whole. Its size, or 0 at the end."""
        blocks = self.blocks
        while len(blocks.data) < HEADER_BYTES and blocks.extend():
            pass
        header = blocks.peek(HEADER_BYTES)
        if not header:
            return 0
        if not is_sound_header(header):
            raise DataLossError(self._explain_header(header))
        length = int.from_bytes(header[:8], "little")
        if length > SIZE_LIMIT:
            raise DataLossError(f"the record claims {length:,} bytes, over the limit of 2 GiB")
        while len(blocks.data) < length + FRAMING_BYTES:
            if not blocks.extend(length + FRAMING_BYTES):
                raise DataLossError(
                    f"the file is cut short: it holds {len(blocks.data):,} of the record's "
                    f"{length + FRAMING_BYTES:,} bytes"
                )
        return length + FRAMING_BYTES

    def _explain_header(self, header: bytes) -> str:
        if not self.blocks.offset:
            with contextlib.suppress(DataLossError):  # the header's fault comes first
                self.blocks.peek(64)
            start = self.blocks.data[:64].tobytes()
            if start.startswith(b"version https://git-lfs"):
                return "this is a Git LFS pointer, not the data; run `git lfs pull`"
            if len(start) > 1 and all(32 <= byte < 0xFF or byte in b"\t\n\r" for byte in start):
                return "this is text, not a TFRecord file; TextLineDataset reads lines"
        if len(header) < HEADER_BYTES:
            return f"the file is cut short, {len(header)} bytes into a record's header"
        first = "; the file is damaged, or is not a TFRecord file" * (not self.blocks.offset)
        return f"the record's length fails its checksum{first}"


def count_sound(patched: Array, ends: Array) -> int:
    """How many of the records that end at `ends` come before the first with a bad checksum."""
    return bisect.bisect_left(ends, True, key=lambda end: block_crc(patched[:end].data) != 0)
