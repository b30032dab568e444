"""Decoding many small local TFRecord files as one, which spares the cost of a reader for each."""

from __future__ import annotations

import contextlib
import io
import zlib
from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from ingest.errors import OpError
from ingest.formats.decoding import FileFormat
from ingest.formats.framing import FRAMING_BYTES, HEADER_BYTES, is_sound_header
from ingest.formats.tfrecord import TFRecordFormat
from ingest.storage.compression import GZIP, PLAIN
from ingest.storage.files import ByteStream, StoredFile
from ingest.storage.local import read_whole
from ingest.storage.transfers import Transfers
from ingest.values.columns import Column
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
    """The records of each of the first files that are small, sound, and plain or gzip.

    No path is asked for once there may be `wanted` records.
    Nothing is raised: the first other file is left to a reader of its own.
    """
    if not isinstance(file_format, TFRecordFormat):
        return []
    names, contents, size = [], [], 0
    with contextlib.suppress(OSError, ValueError, zlib.error):
        for path in paths:
            limit = min(block_bytes - size, _SMALL_BYTES)
            stored = read_whole(path, limit, transfers.ledger)
            content = stored and _content(stored, file_format.compression, limit)
            if not content:
                break
            names.append(path)
            contents.append(content)
            size += len(content)
            if size >= wanted * FRAMING_BYTES:
                break
    records = _decode(b"".join(contents), block_bytes) if names else None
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
    return [records.slice(*pair) for pair in pairwise(splits[: used + 1].tolist())]


def _content(stored: bytes, named: str | None, limit: int) -> bytes | None:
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
