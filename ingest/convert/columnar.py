"""Parquet and Arrow files."""

from __future__ import annotations

import contextlib
import functools
import posixpath
from abc import abstractmethod
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ingest.convert.options import Options
from ingest.convert.schemas import conformed_batch, is_list, plain_schema
from ingest.convert.sink import Output, Sink, Writer
from ingest.convert.source import Batch, Part, SeekableFile, Source, groups_of, rows_per_batch
from ingest.convert.tables import TableSource, reading_as
from ingest.engine.threads import Workers, result_of
from ingest.errors import InvalidArgumentError
from ingest.storage.urls import redact

_ROW_GROUP_BYTES = 16 << 20
_WRITE_BYTES = 1 << 20
_PART_BYTES = 128 << 20
_SAMPLE_ROWS = 16
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class ParquetSource(TableSource):
    @functools.cached_property
    def _shared_folders(self) -> int:
        return len(posixpath.commonprefix(list(map(_folders, self.urls))))

    def _partition(self, url: str, stored: list[str]) -> dict[str, str | None]:
        """The values that a partitioned table keeps in folder names, such as year=2024."""
        folders = [name.partition("=") for name in _folders(url)]
        # A folder that all files share counts only if more such folders follow it.
        start = self._shared_folders
        while 0 < start < len(folders) and folders[start - 1][1]:
            start -= 1
        return {
            unquote(key): None if value == _NULL_PARTITION else unquote(value)
            for key, equals, value in folders[start:]
            if key and equals and unquote(key) not in stored
        }

    @contextlib.contextmanager
    def _open(self, url: str) -> Iterator[Any]:
        with SeekableFile(url, self.options) as file, reading_as("Parquet", url):
            yield pq.ParquetFile(
                file, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
            )

    def survey(self, url: str) -> tuple[list[Part], Any]:
        with self._open(url) as file:
            groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
            sizes = [group.total_byte_size for group in groups]
            parts = []
            for run in groups_of(range(len(groups)), sizes.__getitem__, _PART_BYTES):
                rows = sum(groups[index].num_rows for index in run)
                parts.append(
                    Part(redact(url), rows, sum(sizes[index] for index in run), (url, run))
                )
            keys = self._partition(url, file.schema_arrow.names)
            added = [pa.field(key, pa.string()) for key in keys]
            return parts, plain_schema([*file.schema_arrow, *added])

    def tables(self, part: Part) -> Iterator[Any]:
        url, groups = part.place
        with self._open(url) as file:
            names = [name for name in file.schema_arrow.names if self.options.wants(name)]
            choice = {"columns": names, "use_threads": False}
            partition = self._partition(url, file.schema_arrow.names)
            for group in groups:
                # The stored size misleads where a dictionary holds long values.
                sample = next(file.iter_batches(_SAMPLE_ROWS, [group], **choice), None)
                if sample is not None:
                    row_bytes = max(sample.nbytes / max(len(sample), 1), part.size / part.rows)
                    for batch in file.iter_batches(rows_per_batch(row_bytes), [group], **choice):
                        yield _with_constants(batch, partition)


def _folders(url: str) -> list[str]:
    return redact(url).split("/")[:-1]


def _with_constants(batch: Batch, texts: dict[str, str | None]) -> Batch:
    for name, text in texts.items():
        batch = batch.append_column(name, pa.repeat(pa.scalar(text, pa.string()), len(batch)))
    return batch


class ArrowSource(TableSource):
    """Both the file format, which is Feather's, and the stream format."""

    @contextlib.contextmanager
    def _open(self, url: str) -> Iterator[tuple[Any, Iterator[Any]]]:
        with SeekableFile(url, self.options) as file, reading_as("Arrow", url):
            is_indexed = file.read(6) == b"ARROW1"
            file.seek(0)
            reader = pa.ipc.open_file(file) if is_indexed else pa.ipc.open_stream(file)
            count = reader.num_record_batches if is_indexed else 0
            yield reader.schema, map(reader.get_batch, range(count)) if is_indexed else reader

    def survey(self, url: str) -> tuple[list[Part], Any]:
        rows = size = 0
        with self._open(url) as (schema, batches):
            for batch in batches:
                rows, size = rows + len(batch), size + batch.get_total_buffer_size()
        return [Part(redact(url), rows, size, url)], plain_schema(schema)

    def tables(self, part: Part) -> Iterator[Any]:
        step = rows_per_batch(part.size / max(part.rows, 1))
        with self._open(part.place) as (_, batches):
            for batch in batches:
                batch.validate(full=True)  # offsets from the file go on to kernels
                yield from (batch.slice(start, step) for start in range(0, len(batch), step))


class _ColumnarSink(Sink):
    codecs: tuple[str, ...]
    reader: type[TableSource]

    def __init__(self, source: Source, options: Options) -> None:
        super().__init__(source, options)
        self._codec = (options.compression or self.codecs[0]).lower()
        if self._codec not in self.codecs:
            raise InvalidArgumentError(f"--compression here is one of {', '.join(self.codecs)}")

    @abstractmethod
    def _start(self, file: Any, first: Any) -> Any:
        """pyarrow's writer, for rows like those of the Table `first`."""

    def open(self, output: Output) -> Writer:
        return _TableWriter(output, self.schema, self._start)

    def read_back(self, url: str, logical_schema: Any) -> Iterator[Batch]:
        source = self.reader([url], self.reading_options())
        for part in source.survey(url)[0]:
            yield from (conformed_batch(batch, self.schema) for batch in source.tables(part))


class ParquetSink(_ColumnarSink):
    codecs = ("snappy", "zstd", "gzip", "lz4", "brotli", "none")
    reader = ParquetSource

    def _start(self, file: Any, first: Any) -> Any:
        columns = zip(first.schema.names, first.columns, strict=True)
        return pq.ParquetWriter(
            file,
            self.schema,
            compression=self._codec,
            use_dictionary=[path for column in columns for path in _repetitive(*column)],
            write_page_checksum=True,
        )


def _repetitive(path: str, values: Any) -> Iterator[str]:
    """The Parquet columns in `values` that repeat enough for a dictionary to pay.

    For the others, building one takes longer than all the rest, and makes the file larger.
    """
    kind = values.type
    if is_list(kind):
        yield from _repetitive(f"{path}.list.element", pc.list_flatten(values))
    elif pa.types.is_struct(kind):
        for field, child in zip(kind, values.flatten(), strict=True):
            yield from _repetitive(f"{path}.{field.name}", child)
    elif (is_bytes := kind in (pa.string(), pa.binary())) or pa.types.is_integer(kind):
        sample = values[: max(len(values) // 16, 1024)].drop_null()
        if len(sample.unique()) <= len(sample) * (0.95 if is_bytes else 0.4):
            yield path


class ArrowSink(_ColumnarSink):
    codecs = ("none", "zstd", "lz4")
    reader = ArrowSource

    def _start(self, file: Any, first: Any) -> Any:
        codec = None if self._codec == "none" else self._codec
        return pa.ipc.new_file(file, self.schema, options=pa.ipc.IpcWriteOptions(compression=codec))


class _Appender:
    """As much of a file as pyarrow needs for writing."""

    closed = False

    def __init__(self, output: Output) -> None:
        self.output: Output | None = output

    def write(self, data: Any) -> None:
        if self.output is not None:
            self.output.write(data)

    def close(self) -> None:
        self.closed = True


class _TableWriter:
    """Gathers a row group while another thread writes the one before it."""

    def __init__(self, output: Output, schema: Any, start: Callable[[Any, Any], Any]) -> None:
        self._file, self._schema, self._start = _Appender(output), schema, start
        # pyarrow writes each page and header apart, and would wait for the GIL each time.
        self._stream = pa.output_stream(pa.PythonFile(self._file, "w"), buffer_size=_WRITE_BYTES)
        self._writer: Any = None
        self._held: list[Any] = []
        self._size = 0
        self._workers = Workers(1)
        self._writing: Future[None] | None = None

    def write(self, rows: Any) -> None:
        self._held.append(rows)
        self._size += rows.nbytes
        if self._size >= _ROW_GROUP_BYTES:
            self._flush()

    def _flush(self) -> None:
        self._wait()
        group, self._held, self._size = pa.Table.from_batches(self._held, self._schema), [], 0
        self._writing = self._workers.submit(self._write_group, group)

    def _write_group(self, group: Any) -> None:
        try:
            self._writer = self._writer or self._start(self._stream, group)
        except pa.ArrowNotImplementedError as error:
            raise InvalidArgumentError(f"{error}; --columns leaves a column out") from None
        if len(group):
            self._writer.write_table(group)

    def _wait(self) -> None:
        if self._writing:
            result_of(self._writing)

    def close(self) -> None:
        self._flush()
        self._wait()
        self._writer.close()
        self._stream.close()

    def release(self) -> None:
        if self._writing:
            wait([self._writing])
        self._workers.close()
        self._file.output = None  # pyarrow adds a footer when its writer is collected
