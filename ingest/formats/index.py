"""The index of one file: where each record starts. docs/random-access.md gives the format."""

from __future__ import annotations

import contextlib
import json
import struct
from typing import Any, NamedTuple

import numpy as np
from crc32c import crc32c

from ingest.formats.decoding import SIZE_LIMIT, Decoder, FileFormat
from ingest.formats.framing import FRAMING_BYTES
from ingest.formats.lines import LineFormat
from ingest.formats.tfrecord import TFRecordFormat
from ingest.storage.blocks import BLOCK_BYTES
from ingest.storage.compression import GZIP, PLAIN, ZLIB, ZSTD
from ingest.storage.files import StoredFile
from ingest.values.columns import address_of
from ingest.values.dtypes import Array
from ingest.values.spans import ADDRESS, OFFSET

VERSION = 1
_MAGIC = b"\x8bINGIDX\n"
_HEADER = struct.Struct("<8sIII")  # magic, version, checksum of what follows, size of the facts
_EDGE_BYTES = 1 << 16


class Index(NamedTuple):
    """Record `i` lies from `offsets[i]` to `offsets[i + 1]` in the file's inflated content.

    A format whose records cannot be read singly has no offsets. `stamp` changes when the file is
    written or copied; `edges` is its size with a checksum of both ends, which a copy keeps.
    `place` stands for where the file was when an index was written beside it.
    """

    records: int
    compression: str
    stamp: str
    edges: str
    line_end: int | None
    offsets: Array
    place: str = ""

    def encode(self) -> bytes:
        facts = {name: fact for name, fact in self._asdict().items() if name != "offsets"}
        text = json.dumps(facts).encode()
        body = text + self.offsets.astype("<i8").tobytes()
        return _HEADER.pack(_MAGIC, VERSION, crc32c(body), len(text)) + body

    @classmethod
    def decode(cls, data: bytes) -> Index | None:
        """None for one that is damaged or of another version, since it can be made again."""
        body = memoryview(data)[_HEADER.size :]
        with contextlib.suppress(struct.error, ValueError, TypeError, RecursionError):
            *header, size = _HEADER.unpack_from(data)
            if header == [_MAGIC, VERSION, crc32c(body)]:
                offsets = np.frombuffer(body[size:], "<i8").astype(np.int64)
                index = cls(**json.loads(bytes(body[:size])), offsets=offsets)
                return index if index._is_consistent() else None
        return None

    def _is_consistent(self) -> bool:
        sizes = np.diff(self.offsets)
        return (
            type(self.records) is int
            and self.records >= 0
            and self.compression in (PLAIN, GZIP, ZLIB, ZSTD)
            and len(self.offsets) in (0, self.records + 1)
            and bool((self.offsets >= 0).all())
            and bool(((sizes > 0) & (sizes <= SIZE_LIMIT + FRAMING_BYTES)).all())
        )

    def state_at(self, record: int) -> Any:
        """The state from which a decoder goes on with `record`."""
        state = None, self.compression, int(self.offsets[record]), record
        return state if self.line_end is None else (state, self.line_end)


def has_offsets(file_format: FileFormat) -> bool:
    is_lines = type(file_format) is LineFormat and file_format.encoding is None
    return is_lines or type(file_format) is TFRecordFormat


def edges_of(file: StoredFile) -> str:
    size, reach = file.size, min(file.size, _EDGE_BYTES)
    head, tail = file.read_ranges([(0, reach), (size - reach, size)])
    return f"{size} {crc32c(head.data):08x} {crc32c(tail.data):08x}"


def build_index(file: StoredFile, file_format: FileFormat) -> Index:
    """Read the whole of `file`, with every check that reading makes."""
    stamp, count, starts = file.stamp, 0, []
    is_lines, is_placed = isinstance(file_format, LineFormat), has_offsets(file_format)
    with contextlib.closing(file_format.open(file, BLOCK_BYTES, None)) as decoder:
        while (chunk := decoder.read()) is not None:
            count += len(chunk)
            if is_placed:
                starts.append(_line_starts(chunk, decoder) if is_lines else _record_starts(chunk))
        offsets = np.concatenate([*starts, [decoder.blocks.offset]]) if is_placed else np.empty(0)
        line_end = decoder.state()[1] if is_lines else None
    edges = edges_of(file)  # which also fails if the file has changed meanwhile
    return Index(count, decoder.compression, stamp, edges, line_end, offsets.astype(np.int64))


def _record_starts(chunk: Any) -> Array:
    return np.array(chunk.table[:, OFFSET])


def _line_starts(chunk: Any, decoder: Decoder) -> Array:
    block, blocks = chunk.owners[0], decoder.blocks
    block_offset = blocks.offset + len(blocks.data) - len(block)
    return np.asarray(chunk.table[:, ADDRESS] - address_of(block) + block_offset)


def dali_index(text: bytes, file: StoredFile) -> Index | None:
    """The index in lines of "offset size", unless those do not cover `file` exactly."""
    try:
        starts, sizes = np.array(text.split(), np.int64).reshape(-1, 2).T
    except (ValueError, OverflowError):
        return None
    offsets = np.append(starts, file.size)
    index = Index(len(starts), PLAIN, "", edges_of(file), None, offsets)
    covers = not offsets[0] and np.array_equal(np.diff(offsets), sizes)
    return index if covers and index._is_consistent() else None
