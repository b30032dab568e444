"""Decoding many small local files of records or lines as one, which spares a reader for each."""

from __future__ import annotations

import codecs
import contextlib
import io
import zlib
from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from ingest import kernels
from ingest.errors import OpError
from ingest.formats.decoding import FileFormat
from ingest.formats.framing import FRAMING_BYTES, HEADER_BYTES, is_sound_header
from ingest.formats.lines import LineFormat, wide_encoding
from ingest.formats.tfrecord import TFRecordFormat
from ingest.storage.compression import GZIP, PLAIN, ZLIB, compression_of
from ingest.storage.files import ByteStream, StoredFile
from ingest.storage.local import read_whole
from ingest.storage.transfers import Transfers
from ingest.values.columns import Column
from ingest.values.composite import splits_of
from ingest.values.dtypes import Array
from ingest.values.spans import FILE, LENGTH, OFFSET, RECORD, Spans, file_number

_SMALL_BYTES = 1 << 16


class _Joined(StoredFile):
    def __init__(self, content: bytes) -> None:
        super().__init__("")
        self._content = content

    def open(self, offset: int = 0) -> ByteStream:
        return io.BytesIO(self._content[offset:])


def read_small_files(
    paths: Iterable[str],
    file_format: FileFormat,
    block_bytes: int,
    wanted: int,
    transfers: Transfers,
) -> list[Column]:
    """The elements of each of the first files that are small and sound, and need no special care.

    No path is asked for once there may be `wanted` elements.
    Nothing is raised: the first other file is left to a reader of its own.
    """
    if isinstance(file_format, TFRecordFormat):
        content_of, least_bytes = _records_in, FRAMING_BYTES
    elif isinstance(file_format, LineFormat) and file_format.encoding is None:
        content_of, least_bytes = _lines_in, 1
    else:
        return []
    names, contents, size = [], [], 0
    with contextlib.suppress(OSError, ValueError, zlib.error):
        for path in paths:
            limit = min(block_bytes - size, _SMALL_BYTES)
            stored = read_whole(path, limit, transfers.ledger)
            content = stored and content_of(stored, file_format.compression, limit)
            if not content:
                break
            names.append(path)
            contents.append(content)
            size += len(content)
            if size >= wanted * least_bytes:
                break
    if not names:
        return []
    if isinstance(file_format, LineFormat):
        return _split_lines(contents)
    return _split_records(names, contents, block_bytes)


def _lines_in(stored: bytes, named: str | None, limit: int) -> bytes | None:
    """A file's lines, each with its LF, unless its encoding or its line ends need judging."""
    is_plain = named in (None, PLAIN) and compression_of(stored) in (PLAIN, ZLIB)
    if not is_plain or stored.startswith(codecs.BOM_UTF8) or wide_encoding(stored[:256]):
        return None
    if stored.endswith(b"\n"):
        return stored
    return None if b"\r" in stored else stored + b"\n"


def _split_lines(contents: list[bytes]) -> list[Column]:
    splits = splits_of([content.count(b"\n") for content in contents])
    data = np.frombuffer(bytearray().join(contents), np.uint8)
    table = np.empty((splits[-1], 2), np.int64)
    kernels.lines.split(data, ord("\n"), table)
    return _cut(Spans.within(data, table), splits)


def _cut(rows: Column, splits: Array) -> list[Column]:
    return [rows.slice(*pair) for pair in pairwise(splits.tolist())]


def _split_records(names: list[str], contents: list[bytes], block_bytes: int) -> list[Column]:
    records = _decode(b"".join(contents), block_bytes)
    if records is None:
        return []
    table, bounds = records.table, np.cumsum([0, *map(len, contents)])
    record_bounds = np.append(0, table[:, OFFSET] + table[:, LENGTH] + FRAMING_BYTES)
    # A file counts only if it ends where a record does.
    splits = np.searchsorted(record_bounds, bounds)
    is_whole = record_bounds.take(splits, mode="clip") == bounds
    used = int(np.argmin(np.append(is_whole[1:], False)))
    counts, table = np.diff(splits[: used + 1]), table[: splits[used]]
    table[:, FILE] = np.repeat([file_number(name) for name in names[:used]], counts)
    table[:, RECORD] -= np.repeat(splits[:used], counts)
    table[:, OFFSET] -= np.repeat(bounds[:used], counts)
    return _cut(records, splits[: used + 1])


def _records_in(stored: bytes, named: str | None, limit: int) -> bytes | None:
    """A file's records, if it is plain or one whole gzip stream of at most `limit` bytes."""
    if named in (None, PLAIN) and is_sound_header(stored[:HEADER_BYTES]):
        return stored
    if named not in (None, GZIP):
        return None
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 16)
    content = inflater.decompress(stored, limit)
    return content if inflater.eof and not inflater.unused_data else None


def _decode(content: bytes, block_bytes: int) -> Spans | None:
    """The records before any damage."""
    chunks: list[Spans] = []
    with contextlib.suppress(OpError):
        decoder = TFRecordFormat(PLAIN).open(_Joined(content), block_bytes, None)
        while isinstance(chunk := decoder.read(), Spans):
            chunks.append(chunk)
    return chunks[0].join(chunks) if chunks else None
