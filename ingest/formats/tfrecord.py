"""TFRecord files: each record is a length, its checksum, a payload and its checksum."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from crc32c import crc32c

from ingest import kernels
from ingest.errors import DataLossError
from ingest.formats.decoding import MAX_ROWS, SIZE_LIMIT, Decoder, FileFormat
from ingest.storage.compression import PLAIN, compression_of
from ingest.storage.files import StoredFile
from ingest.values.dtypes import Array
from ingest.values.spans import LENGTH, OFFSET, Spans, file_number

HEADER_BYTES = 12
FRAMING_BYTES = 16


def masked_crc(data: Any) -> bytes:
    crc = crc32c(data)
    return (((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF).to_bytes(4, "little")


def is_sound_header(header: bytes) -> bool:
    return masked_crc(header[:8]) == header[8:HEADER_BYTES]


@dataclass(frozen=True)
class TFRecordFormat(FileFormat):
    def open(self, file: StoredFile, block_bytes: int, state: Any) -> Decoder:
        return _RecordDecoder(file, self.compression, block_bytes, state)


class _RecordDecoder(Decoder):
    def detect(self, prefix: bytes) -> str:
        # The checksum comes first: a record of 35,615 bytes makes a plain file start like gzip.
        return PLAIN if is_sound_header(prefix) else compression_of(prefix)

    def decode(self) -> Spans | None:
        if not self._load_next_record():
            return None
        data, offset = self.blocks.data, self.blocks.offset
        table = np.empty((min(len(data) // FRAMING_BYTES, MAX_ROWS), 5), np.int64)
        count, size = kernels.framing.frame(
            data, table, file_number(self.file.name), self.record, offset
        )
        if crc32c(data[:size].data):
            kernels.framing.restore(data, table[:count])
            count = _count_sound(data, table[:count, OFFSET] - offset, table[:count, LENGTH])
            if not count:
                raise DataLossError("the record's data fails its checksum")
            size = int(table[count, OFFSET]) - offset if count < len(table) else size
        self.record += count
        return Spans.within(self.blocks.consume(size), table[:count].copy())

    def _load_next_record(self) -> bool:
        """Check the next header, and read until its record is whole. False at a clean end."""
        blocks = self.blocks
        while len(blocks.data) < HEADER_BYTES and blocks.extend():
            pass
        header = blocks.peek(HEADER_BYTES)
        if not header:
            return False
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
        return True

    def _explain_header(self, header: bytes) -> str:
        if not self.blocks.offset:
            start = self.blocks.peek(64)
            if start.startswith(b"version https://git-lfs"):
                return "this is a Git LFS pointer, not the data; run `git lfs pull`"
            if len(start) > 1 and all(byte >= 32 or byte in b"\t\n\r" for byte in start):
                return "this is text, not a TFRecord file; TextLineDataset reads lines"
        if len(header) < HEADER_BYTES:
            return f"the file is cut short, {len(header)} bytes into a record's header"
        first = "; the file is damaged, or is not a TFRecord file" * (not self.blocks.offset)
        return f"the record's length fails its checksum{first}"


def _count_sound(data: Array, starts: Array, lengths: Array) -> int:
    """How many records come before the first with a bad checksum."""
    for count, (start, length) in enumerate(zip(starts.tolist(), lengths.tolist(), strict=True)):
        record = data[start : start + length + FRAMING_BYTES].data
        if not is_sound_header(bytes(record[:HEADER_BYTES])):
            return count
        if masked_crc(record[HEADER_BYTES:-4]) != record[-4:]:
            return count
    return len(starts)
