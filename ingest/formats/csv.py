"""CSV files, cut into records. `csv_fields` parses those."""

from __future__ import annotations

import codecs
from dataclasses import dataclass
from typing import Any

import numpy as np

from ingest import kernels
from ingest.errors import DataLossError, InvalidArgumentError
from ingest.formats.decoding import MAX_ROWS, SIZE_LIMIT, Decoder, FileFormat
from ingest.formats.lines import wide_encoding
from ingest.storage.files import StoredFile
from ingest.values.columns import address_of
from ingest.values.spans import ADDRESS, FILE, OFFSET, RECORD, Spans, file_number


@dataclass(frozen=True)
class Dialect:
    field_delim: str | bytes
    use_quote_delim: bool

    def __post_init__(self) -> None:
        delimiter = as_bytes(self.field_delim)
        if len(delimiter) != 1 or delimiter in b"\r\n" or delimiter[0] == self.quote:
            raise InvalidArgumentError(
                f"field_delim must be one byte, and no quote or line end: {self.field_delim!r}"
            )

    @property
    def delimiter(self) -> int:
        return as_bytes(self.field_delim)[0]

    @property
    def quote(self) -> int:
        """-1, which is no byte, if quotes are plain text."""
        return ord('"') if self.use_quote_delim else -1


def as_bytes(text: str | bytes) -> bytes:
    return text.encode() if isinstance(text, str) else text


@dataclass(frozen=True)
class CsvFormat(FileFormat):
    dialect: Dialect
    header: bool

    def open(self, file: StoredFile, block_bytes: int, state: Any) -> Decoder:
        return _CsvDecoder(self, file, block_bytes, state)


class _CsvDecoder(Decoder):
    def __init__(self, csv: CsvFormat, file: StoredFile, block_bytes: int, state: Any) -> None:
        self._csv = csv
        super().__init__(file, csv.compression, block_bytes, state)

    def decode(self) -> Spans | None:
        if not self.blocks.offset:
            self._skip_start()
        return self._records(MAX_ROWS)

    def _skip_start(self) -> None:
        start = self.blocks.peek(256)
        if wide := wide_encoding(start):
            raise DataLossError(f"the text is {wide.upper()}; save it as UTF-8")
        if start.startswith(codecs.BOM_UTF8):
            self.blocks.consume(len(codecs.BOM_UTF8))
        if not self._csv.header:
            return
        if (records := self._records(1)) is None:
            raise InvalidArgumentError(f"{self.file.name}: header=True, but the file is empty")
        header = records.rows()[0]
        if header.count(b'"') % 2 and len(header.splitlines()) > 1:
            raise InvalidArgumentError(f"{self.file.name}: the header leaves a quote open")

    def _records(self, at_most: int) -> Spans | None:
        blocks, dialect, is_last = self.blocks, self._csv.dialect, False
        while True:
            data = blocks.data
            table = np.empty((min(len(data), at_most), 5), np.int64)
            count, size = kernels.csv.split_records(
                data, dialect.delimiter, dialect.quote, is_last, table
            )
            if count:
                break
            if is_last:
                return None
            if len(data) > SIZE_LIMIT:
                raise DataLossError("the record is over the limit of 2 GiB; is a quote left open?")
            is_last = not blocks.extend(min(2 * len(data), SIZE_LIMIT + 1))
        table = table[:count].copy()
        table[:, OFFSET] = table[:, ADDRESS] + blocks.offset
        table[:, ADDRESS] += address_of(data)
        table[:, FILE] = file_number(self.file.name)
        table[:, RECORD] = self.record + np.arange(count)
        self.record += count
        return Spans.within(blocks.consume(size), table)
