"""Text files, a line to a row."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ingest.convert.arrow import string_parts, to_arrow
from ingest.convert.options import Options
from ingest.convert.rendering import as_cells
from ingest.convert.schemas import named_type
from ingest.convert.sink import Output, Sink, Writer, stream_compression
from ingest.convert.source import Batch, Part, Source, decoded
from ingest.convert.tables import TableSource
from ingest.errors import InvalidArgumentError
from ingest.formats.lines import LineFormat
from ingest.storage.compression import ZLIB
from ingest.storage.urls import redact
from ingest.values.dtypes import Array


def read_lines(url: str, options: Options) -> Iterator[tuple[int, Any]]:
    """Arrays of lines as UTF-8 bytes, each with the number of its first line."""
    number = 1
    for chunk in decoded(LineFormat(None, options.encoding), url, options):
        yield number, to_arrow(chunk).view(pa.binary())
        number += len(chunk)


def as_text(lines: Any, url: str, first: int) -> Any:
    try:
        return lines.cast(pa.string())
    except pa.ArrowInvalid:
        raws = lines.to_pylist()
        row = next(
            row for row, raw in enumerate(raws) if raw.decode(errors="ignore").encode() != raw
        )
        raise InvalidArgumentError(
            f"{redact(url)}, line {first + row}: the text is not UTF-8; name its encoding, such as "
            "--encoding cp1252"
        ) from None


class TextSource(TableSource):
    def survey(self, url: str) -> tuple[list[Part], Any]:
        rows = size = 0
        for _, lines in read_lines(url, self.options):
            rows, size = rows + len(lines), size + lines.nbytes
        return [Part(redact(url), rows, size, url)], pa.schema([("text", pa.string())])

    def tables(self, part: Part) -> Iterator[Any]:
        keeps_bytes = named_type(self.options.types.get("text", "string")) == pa.binary()
        for first, lines in read_lines(part.place, self.options):
            yield pa.record_batch(
                {"text": lines if keeps_bytes else as_text(lines, part.place, first)}
            )


class LineSink(Sink):
    """A format that is a header and then each row's bytes, which `encode` gives as strings."""

    def __init__(self, source: Source, options: Options) -> None:
        super().__init__(source, options)
        self.compression = stream_compression(options)
        if self.compression == ZLIB:
            raise InvalidArgumentError("--compression for text is gzip, zstd or none")

    def header(self) -> bytes:
        return b""

    def ends(self, rows: Any) -> Array:
        return string_parts(rows)[1][1:]

    def open(self, output: Output) -> Writer:
        output.write(self.header())
        return _LineWriter(output)


class _LineWriter:
    def __init__(self, output: Output) -> None:
        self._output = output

    def write(self, rows: Any) -> None:
        self._output.write(string_parts(rows)[0].data)

    def close(self) -> None:
        pass

    def release(self) -> None:
        pass


class TextSink(LineSink):
    def __init__(self, source: Source, options: Options) -> None:
        super().__init__(source, options)
        self.require_one_column("a text file")

    def expected(self, batch: Batch) -> Batch:
        column = batch.column(0)
        lines = column if pa.types.is_binary(column.type) else as_cells(column).view(pa.binary())
        return pa.record_batch([lines], self.schema.names)

    def encode(self, batch: Batch) -> Any:
        lines = self.expected(batch).column(0)
        if lines.null_count or pc.match_substring_regex(lines, r"\n|\r$").true_count:
            what = "a null" if lines.null_count else "a line break"
            raise InvalidArgumentError(
                f"column {self.schema.names[0]!r} holds {what}, which a line of text cannot; "
                "convert to .jsonl instead"
            )
        return pc.binary_join_element_wise(lines, b"\n", b"")

    def read_back(self, url: str, logical_schema: Any) -> Iterator[Batch]:
        for _, lines in read_lines(url, self.reading_options()):
            yield pa.record_batch([lines], self.schema.names)
