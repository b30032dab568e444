"""Files of records that all have one size, between a header and a footer."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ingest.errors import DataLossError, InvalidArgumentError
from ingest.formats.decoding import MAX_ROWS, SIZE_LIMIT, Decoder, FileFormat
from ingest.storage.compression import GZIP, PLAIN, ZLIB, compression_of
from ingest.storage.files import StoredFile
from ingest.values.columns import address_of
from ingest.values.spans import Spans, file_number


@dataclass(frozen=True)
class FixedLengthFormat(FileFormat):
    record_bytes: int
    header_bytes: int
    footer_bytes: int

    def __post_init__(self) -> None:
        if self.record_bytes + self.footer_bytes > SIZE_LIMIT:
            raise InvalidArgumentError("a record and the footer are limited to 2 GiB together")

    def open(self, file: StoredFile, block_bytes: int, state: Any) -> Decoder:
        return _FixedLengthDecoder(self, file, block_bytes, state)

    def misfit(self, size: int) -> str | None:
        """Why content of this size is not such a file, if it is not."""
        body = size - self.header_bytes - self.footer_bytes
        ends = f"a header of {self.header_bytes:,} and a footer of {self.footer_bytes:,}"
        if body < 0:
            return f"its {size:,} bytes are too few for {ends}"
        if body % self.record_bytes:
            return (
                f"its {size:,} bytes, less {ends}, are not whole records of "
                f"{self.record_bytes:,}; the file is cut short, or one of these sizes is wrong"
            )
        return None


class _FixedLengthDecoder(Decoder):
    def __init__(
        self, layout: FixedLengthFormat, file: StoredFile, block_bytes: int, state: Any
    ) -> None:
        self._layout = layout
        super().__init__(file, layout.compression, block_bytes, state)

    def detect(self, prefix: bytes) -> str:
        # Records may start with any bytes, so only a long signature counts, and NONE is believed.
        found = compression_of(prefix)
        is_deflate = prefix[2:3] == b"\x08" and prefix[3:4] < b"\x20"
        is_weak = found == ZLIB or (found == GZIP and not is_deflate)
        return PLAIN if is_weak or self._layout.compression == PLAIN else found

    def decode(self) -> Spans | None:
        blocks, layout = self.blocks, self._layout
        if not blocks.offset:
            self._check_size()
            blocks.skip_to(layout.header_bytes)
        size, least = layout.record_bytes, layout.record_bytes + layout.footer_bytes
        while len(blocks.data) < least:
            if not blocks.extend(least):
                if cause := layout.misfit(blocks.offset + len(blocks.data)):
                    raise DataLossError(cause)
                return None
        rows = np.arange(min((len(blocks.data) - layout.footer_bytes) // size, MAX_ROWS))
        table = np.column_stack(
            np.broadcast_arrays(
                address_of(blocks.data) + size * rows,
                size,
                file_number(self.file.name),
                self.record + rows,
                blocks.offset + size * rows,
            )
        )
        self.record += len(rows)
        return Spans.within(blocks.consume(size * len(rows)), table)

    def _check_size(self) -> None:
        """Refuse a wrong record size before it gives a misaligned record."""
        size = self.file.opened_size if self.compression == PLAIN else None
        if size is not None and (cause := self._layout.misfit(size)):
            raise InvalidArgumentError(f"{self.file.name}: {cause}")
