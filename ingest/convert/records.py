"""TFRecord files whose records are copied as they are. Nothing here needs pyarrow."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ingest.convert.options import Options
from ingest.convert.sink import Output, Sink, Writer, stream_compression
from ingest.convert.source import Batch, FileSource, Part, Source, decoded
from ingest.corpus.chunks import merge_schemas
from ingest.formats import logical
from ingest.formats.encoding import frame_records
from ingest.formats.tfrecord import TFRecordFormat
from ingest.storage.urls import redact
from ingest.values.dtypes import Array
from ingest.values.spans import Spans


def read_records(url: str, options: Options) -> Iterator[Spans]:
    return decoded(TFRecordFormat(None), url, options)


def records_of(source: Source, part: Part) -> Iterator[Spans]:
    """The records of one input file, which must be the one that a manifest lists."""
    listed = source.listed.get(part.place)
    for records in read_records(part.place, source.options):
        if listed:
            listed.check_version()
            listed = None
        yield records


def counted(source: Source, url: str) -> list[Part]:
    if listed := source.listed.get(url):
        return [Part(redact(url), listed.shard.records, listed.shard.size, url)]
    rows = size = 0
    for records in read_records(url, source.options):
        rows, size = rows + len(records), size + int(records.lengths.sum())
    return [Part(redact(url), rows, size, url)]


class RecordSource(FileSource):
    def survey(self, url: str) -> tuple[list[Part], Any]:
        return counted(self, url), None

    def batches(self, part: Part) -> Iterator[Batch]:
        return records_of(self, part)


class Encoded:
    """Framed records, and the logical schema of their elements if they have one."""

    def __init__(self, data: Array, splits: Array, schema: logical.Schema | None) -> None:
        self.data, self.splits, self.schema = data, splits, schema

    def __len__(self) -> int:
        return len(self.splits) - 1

    def __getitem__(self, rows: slice) -> Encoded:
        return Encoded(self.data, self.splits[rows.start : rows.stop + 1], self.schema)


class RecordSink(Sink):
    def __init__(self, source: Source, options: Options) -> None:
        super().__init__(source, options)
        self.compression = stream_compression(options)
        self._logical_schema = source.manifest.schema if source.manifest else None
        self.metadata = source.manifest.metadata if source.manifest else None

    def records(self, batch: Batch) -> tuple[Spans, logical.Schema | None]:
        return batch, self._logical_schema

    def encode(self, batch: Batch) -> Encoded:
        records, schema = self.records(batch)
        return Encoded(*frame_records(records), schema)

    def ends(self, rows: Encoded) -> Array:
        return rows.splits[1:] - int(rows.splits[0])

    def open(self, output: Output) -> Writer:
        return _RecordWriter(output, self.options)

    def read_back(self, url: str, logical_schema: Any) -> Iterator[Batch]:
        return read_records(url, self.options)


class _RecordWriter:
    def __init__(self, output: Output, options: Options) -> None:
        self._output, self._float64 = output, options.float64
        self._schema: logical.Schema | None = None

    def write(self, rows: Encoded) -> None:
        if rows.schema is not None and rows.schema != self._schema:
            self._schema = merge_schemas(self._schema, rows.schema, self._float64)
        self._output.write(rows.data[rows.splits[0] : rows.splits[-1]].data)

    def close(self) -> logical.Schema | None:
        return self._schema

    def release(self) -> None:
        pass
