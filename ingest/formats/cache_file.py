"""The cache file: a header, checksummed blocks of elements, and an index. See cache-format.md."""

from __future__ import annotations

import datetime
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from ingest.errors import DataLossError, FailedPreconditionError, NotFoundError
from ingest.formats.damage import Damage
from ingest.storage.atomic import AtomicFile
from ingest.storage.checksums import block_crc
from ingest.storage.files import StoredFile
from ingest.storage.ranges import LocalRanges
from ingest.storage.urls import StorageOptions, redact
from ingest.values import codec
from ingest.values.columns import Column
from ingest.values.compact import blank_strings
from ingest.values.composite import splits_of
from ingest.values.dtypes import Array
from ingest.values.spans import Spans

VERSION = 1
_MAGIC = b"\x8bINGEST\n"
_HEADER = struct.Struct("<8sII")  # magic, version, checksum of those two
_TRAILER = struct.Struct("<QI8s")  # the index's size and checksum, magic
_ROWS, _STORED_BYTES, _PLAIN_BYTES, _CHECKSUM = range(4)

Pieces = Sequence[bytes | memoryview]


class NotACacheError(FailedPreconditionError):
    """A file holds something else."""


class EmptyFileError(NotFoundError):
    """A file has no bytes, as when it was made only to reserve a name."""


class Lineage(NamedTuple):
    """What fixed the order of a pass: the plan's fingerprint and its random draws.

    `run` tells one filling from every other. `origin` is a digest of a finished file's Origin.
    """

    run: str
    plan: str
    draws: list[Any]
    pass_index: int
    origin: str = ""
    seed_path: tuple[int, ...] = ()


class Origin(NamedTuple):
    """What the elements were made from. A digest of None changed while they were being made."""

    pipeline: str
    shards: list[Any]
    digests: dict[str, str | None]
    listed_count: int
    listed_digest: str
    opened_files: dict[str, str]
    opened_patterns: list[Any]
    captured_shards: Sequence[Any] = ()


class Contents(NamedTuple):
    """What a cache knows besides its elements. Each damage comes with the row it was met at."""

    lineage: Lineage
    origin: Origin
    spec: Any
    damage: list[tuple[int, Damage]]


class PackedBlock(NamedTuple):
    """A block's row of the index, and its stored bytes."""

    rows: int
    stored_bytes: int
    plain_bytes: int
    checksum: int
    pieces: Pieces


class CacheWriter:
    """Writes the format into `file`, which the caller commits."""

    def __init__(self, file: AtomicFile, compress: bool) -> None:
        self._file, self._compress = file, compress
        self._blocks: list[tuple[int, ...]] = []
        file.write(_header(VERSION))

    @property
    def splits(self) -> Array:
        return splits_of([block[_ROWS] for block in self._blocks])

    def pack(self, block: Column) -> PackedBlock:
        """Any thread may do this."""
        pieces = codec.encode(block)
        plain_bytes = sum(map(len, pieces))
        if self._compress:
            from isal import isal_zlib

            pieces = [isal_zlib.compress(b"".join(pieces))]
        stored_bytes = sum(map(len, pieces))
        return PackedBlock(len(block), stored_bytes, plain_bytes, _checksum(pieces), pieces)

    def add(self, block: PackedBlock) -> None:
        self._file.write_pieces(block.pieces)
        self._blocks.append(block[:4])

    def finish(self, contents: Contents) -> None:
        index = {
            "blocks": np.array(self._blocks, "<i8").reshape(-1, 4),
            "compression": "zlib" if self._compress else None,
            "written": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
            "spec": contents.spec,
            "lineage": contents.lineage._asdict(),
            "origin": contents.origin._asdict(),
            "damage": [[row, *damage] for row, damage in contents.damage],
        }
        pieces = codec.encode(index)
        trailer = _TRAILER.pack(sum(map(len, pieces)), _checksum(pieces), _MAGIC)
        self._file.write_pieces([*pieces, trailer])
        self._file.prepare()


def _checksum(pieces: Pieces) -> int:
    checksum = 0
    for piece in pieces:
        checksum = block_crc(piece, checksum)
    return checksum


def _inflated(data: Array, size: int) -> Array:
    from isal import isal_zlib

    try:
        plain = isal_zlib.decompressobj().decompress(data.data, size + 1)
    except isal_zlib.error as error:  # type: ignore[misc]
        raise ValueError(str(error)) from None
    return np.frombuffer(plain, np.uint8).copy()


def _header(version: int) -> bytes:
    return _HEADER.pack(_MAGIC, version, block_crc(_MAGIC + version.to_bytes(4, "little")))


class CacheFile:
    """An open cache. Block `i` holds the elements from `splits[i]` to `splits[i + 1]`.

    Any thread may read any block.
    """

    def __init__(self, url: str, options: StorageOptions = None) -> None:
        self.url, self.name = url, redact(url)
        self._file = StoredFile(url, options).open_ranges()
        self.size: int = self._file.size
        try:
            self._check_header()
            self._read_index()
        except BaseException:
            self.close()
            raise

    def _check_header(self) -> None:
        if not self.size:
            raise EmptyFileError(f"{self.name} is empty")
        header = self._file.read(0, _HEADER.size).tobytes()
        wrong = sum(ours != theirs for ours, theirs in zip(_MAGIC, header, strict=False))
        # One wrong byte in a whole magic string is damage, not another kind of file.
        if wrong > (len(header) >= len(_MAGIC)):
            try:
                self._read_index()  # if this is sound, the file is ours all the same
            except DataLossError:
                message = f"{self.name} is not a cache file; choose another name, or remove it"
                raise NotACacheError(message) from None
        self.version = int.from_bytes(header[8:12], "little")
        if header != _header(self.version):
            raise self._damaged("its header is not sound", 0)
        if self.version != VERSION:
            raise FailedPreconditionError(
                f"{self.name} has cache format version {self.version}; upgrade ingest to read it"
            )

    def _read_index(self) -> None:
        end = self.size - _TRAILER.size
        trailer = self._file.read(max(end, 0), _TRAILER.size).tobytes()
        if end < _HEADER.size or not trailer.endswith(_MAGIC):
            raise self._damaged("its end is missing", self.size)
        size, checksum, _ = _TRAILER.unpack(trailer)
        start = end - size
        if start < _HEADER.size or not _is_likely_index(self._file.read(start, 16), size):
            raise self._damaged("its index cannot be found", end)
        data = self._read_checked("its index", start, size, checksum)
        try:
            self._take_index(codec.decode(data), start)
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            raise self._damaged(f"its index is malformed ({error})", start) from None

    def _take_index(self, index: dict[str, Any], blocks_end: int) -> None:
        self._blocks = index["blocks"].astype(np.int64, casting="safe").reshape(-1, 4)
        self.splits = splits_of(self._blocks[:, _ROWS])
        self._offsets = _HEADER.size + splits_of(self._blocks[:, _STORED_BYTES])
        is_rising = (self.splits >= 0).all() and (self._offsets >= 0).all()
        if (self._blocks < 0).any() or not is_rising or self._offsets[-1] != blocks_end:
            raise ValueError("the blocks do not add up to the file")
        self.compression, self.written = index["compression"], index["written"]
        self.contents = Contents(
            Lineage(**{key: it for key, it in index["lineage"].items() if key in Lineage._fields}),
            Origin(**{key: part for key, part in index["origin"].items() if key in Origin._fields}),
            index["spec"],
            [(int(row), Damage(*fields)) for row, *fields in index["damage"]],
        )

    @property
    def block_count(self) -> int:
        return len(self._blocks)

    def block(self, number: int) -> Column:
        """The elements of one block, in new memory."""
        rows, size, plain_bytes, checksum = self._blocks[number].tolist()
        start = int(self._offsets[number])
        strings: dict[int, Spans] = {}
        if isinstance(self._file, LocalRanges) and not self.compression:
            data, strings, pieces = _read_with_strings(self._file, start, size)
            self._check(f"block {number}", start, pieces, checksum)
        else:
            data = self._read_checked(f"block {number}", start, size, checksum)
        try:
            column = codec.decode(
                _inflated(data, plain_bytes) if self.compression else data, strings
            )
            if not isinstance(column, Column) or len(column) != rows:
                raise ValueError(f"it should hold {rows} elements")
        except (ValueError, OverflowError) as error:
            raise self._damaged(f"block {number} is malformed ({error})", start) from None
        return column

    def _read_checked(self, what: str, start: int, size: int, checksum: int) -> Array:
        data = self._file.read(start, size)
        self._check(what, start, [data.data], checksum)
        return data

    def _check(self, what: str, start: int, pieces: Pieces, checksum: int) -> None:
        if _checksum(pieces) != checksum:
            raise self._damaged(f"{what} fails its checksum", start)

    def _damaged(self, how: str, offset: int) -> DataLossError:
        cause = f"this cache is damaged: {how}; remove the file, and it can be written anew"
        return DataLossError(cause, self.name, offset=offset)

    def close(self) -> None:
        self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _read_with_strings(
    file: LocalRanges, start: int, size: int
) -> tuple[Array, dict[int, Spans], Pieces]:
    """Read a block, with its large strings straight into `bytes` objects, which saves a copy."""
    runs = list(codec.find_large_strings(lambda at, count: file.peek(start + at, count), size))
    totals = [int(lengths.sum()) for _, lengths in runs]
    data = np.empty(size - sum(map(codec.left_out, totals)), np.uint8)
    strings, pieces, end, saved = {}, [], 0, 0
    for (offset, lengths), total in zip(runs, totals, strict=True):
        strings[offset], views = blank_strings(lengths)
        pieces += [data[end - saved : offset - saved].data, *views]
        end, saved = offset + total, saved + codec.left_out(total)
    pieces.append(data[end - saved :].data)
    file.read_into(start, pieces)  # a file that has shrunk since it was opened raises
    return data, strings, pieces


def _is_likely_index(start: Array, size: int) -> bool:
    """Keeps a damaged size from having most of a large file read into memory."""
    return size > 16 and start[8:16].tobytes() == b'["dict",'


def describe_cache(url: str, options: StorageOptions = None) -> dict[str, Any] | None:
    """What a cache file holds and where it came from, as plain data. None for any other file."""
    try:
        cache = CacheFile(url, options)
    except (NotACacheError, EmptyFileError):
        return None
    with cache:
        _, origin, spec, damage = cache.contents
        return {
            "elements": int(cache.splits[-1]),
            "element_spec": repr(spec),
            "bytes": cache.size,
            "blocks": cache.block_count,
            "version": cache.version,
            "compression": cache.compression,
            "written": cache.written,
            "pipeline": origin.pipeline,
            "source_files": origin.listed_count + len(origin.opened_files),
            "skipped": len(damage),
        }
