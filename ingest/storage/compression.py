"""Telling compression from content, and inflating it."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable
from typing import Any

from ingest.errors import DataLossError, InvalidArgumentError
from ingest.storage.blocks import Blocks
from ingest.storage.files import StoredFile

PLAIN, GZIP, ZLIB, ZSTD = "NONE", "GZIP", "ZLIB", "ZSTD"
PREFIX_BYTES = 12
_PIECE_BYTES = 1 << 18
_GZIP_HEADER_LIMIT = 1 << 17
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


def compression_name(compression_type: str | bytes | None) -> str | None:
    """The standard spelling of a `compression_type`. None means that the content decides."""
    if isinstance(compression_type, bytes):
        compression_type = compression_type.decode()
    name = str(compression_type or "AUTO").upper()
    if name not in ("AUTO", PLAIN, GZIP, ZLIB, ZSTD):
        raise InvalidArgumentError(
            f"unknown compression_type {compression_type!r}; use 'GZIP', 'ZLIB', 'ZSTD' or "
            "'NONE', or leave it out to have it detected"
        )
    return None if name == "AUTO" else name


def compression_of(prefix: bytes) -> str:
    """What a file's first bytes look like. Ordinary text can look like ZLIB."""
    if prefix.startswith(b"\x1f\x8b"):
        return GZIP
    is_skippable_frame = prefix[1:4] == b"\x2a\x4d\x18" and prefix[0] >> 4 == 5
    if prefix.startswith(_ZSTD_MAGIC) or is_skippable_frame:
        return ZSTD
    if len(prefix) > 1 and prefix[0] & 0x8F == 8 and int.from_bytes(prefix[:2]) % 31 == 0:
        return ZLIB
    return PLAIN


def open_content(
    file: StoredFile, named: str | None, detect: Callable[[bytes], str], block_bytes: int
) -> tuple[Blocks, str]:
    """The content of `file` from its start, and its compression, which must match `named`."""
    raw = Blocks(file.open(), file.name, block_bytes)
    try:
        prefix = raw.peek(PREFIX_BYTES)
        found = compression_of(prefix) if file.is_encoded else detect(prefix)
        if prefix and named not in (None, found) and not named == ZLIB == compression_of(prefix):
            actual = "not compressed" if found == PLAIN else f"{found}-compressed"
            raise DataLossError(
                f"compression_type is {named!r}, but the file is {actual}; leave "
                "compression_type out to have it detected"
            )
    except BaseException:
        raw.close()
        raise
    return _inflated(file, raw, named or found), named or found


def reopen_content(file: StoredFile, compression: str, offset: int, block_bytes: int) -> Blocks:
    """The content of `file` from `offset`. A compressed file is inflated again up to there."""
    start = offset if compression == PLAIN else 0
    blocks = _inflated(file, Blocks(file.open(start), file.name, block_bytes, start), compression)
    try:
        blocks.skip_to(offset)
    except BaseException:
        blocks.close()
        raise
    return blocks


def check_stream(file: StoredFile, compression: str, block_bytes: int) -> None:
    """Raise a DataLossError unless the compressed stream's own checksums show it to be whole."""
    if file.reads_once:
        raise DataLossError(
            f"the {compression} stream may be damaged, and a pipe is read only once"
        )
    raw = Blocks(file.open(), file.name, block_bytes)
    with contextlib.closing(_inflated(file, raw, compression)) as content:
        start = raw.peek(PREFIX_BYTES)
        has_zstd_checksum = start.startswith(_ZSTD_MAGIC) and int.from_bytes(start[4:5]) & 4
        if compression == ZSTD and not has_zstd_checksum:
            raise DataLossError("the ZSTD stream may be damaged, and has no checksum to tell")
        while len(content.read(block_bytes)):
            pass


def _inflated(file: StoredFile, raw: Blocks, compression: str) -> Blocks:
    if compression == PLAIN:
        return raw
    return Blocks(_Inflater(file, raw, compression), file.name, raw.block_bytes)


def zstd_module() -> Any:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return zstd


def _new_decompressor(compression: str) -> tuple[Any, Any]:
    if compression == ZSTD:
        return zstd_module().ZstdDecompressor(), zstd_module().ZstdError
    from isal import igzip_lib

    flag = igzip_lib.DECOMP_GZIP if compression == GZIP else igzip_lib.DECOMP_ZLIB
    return igzip_lib.IgzipDecompressor(flag), igzip_lib.IsalError


def _gzip_header_bytes(start: bytes) -> int:
    """The size of the gzip header at `start`, or more than `len(start)` if it is not all there.

    ISA-L misreads a header that it gets in parts.
    """
    flags, size = int.from_bytes(start[3:4]), 10
    if flags & 4:
        size += 2 + int.from_bytes(start[10:12], "little")
    for has_text in flags & 8, flags & 16:
        if has_text:
            size = start.find(0, size) + 1 or len(start) + 1
    return size + (flags & 2)


class _Inflater:
    """The members of a compressed file as one stream, up to the last byte before any damage."""

    def __init__(self, file: StoredFile, raw: Blocks, compression: str) -> None:
        self._file, self._raw, self._compression = file, raw, compression
        self._member: Any = None
        self._failure: type[Exception] = Exception
        self._unused = b""
        self._member_start = self._piece_start = 0
        self._produced = self._delivered = 0
        self._damage_from: int | None = None

    def readinto(self, target: memoryview, /) -> int:
        while self._member is not None or self._start_member():
            repeated = self._delivered - self._produced
            piece = self._next_piece() if self._member.needs_input else b""
            try:
                data = self._member.decompress(piece, min(repeated, _PIECE_BYTES) or len(target))
            except self._failure as error:
                self._start_salvage(error)
                continue
            if self._member.eof:
                self._unused, self._member = self._member.unused_data + self._unused, None
            elif piece is _END and not data:
                raise DataLossError(f"the {self._compression} stream is cut short")
            self._produced += len(data)
            if data and not repeated:
                self._delivered = self._produced
                target[: len(data)] = data
                return len(data)
        return 0

    def _start_member(self) -> bool:
        if not self._unused and not self._raw.peek(1):
            return False
        self._member, self._failure = _new_decompressor(self._compression)
        self._member_start = self._raw.offset - len(self._unused)
        self._produced = self._delivered = 0
        if self._compression == GZIP and _gzip_header_bytes(self._unused) > len(self._unused):
            self._unused += self._raw.consume(len(self._raw.peek(_GZIP_HEADER_LIMIT))).tobytes()
        return True

    def _next_piece(self) -> Any:
        self._piece_start = self._raw.offset - len(self._unused)
        if self._unused:
            piece, self._unused = self._unused, b""
            return piece
        size = _PIECE_BYTES
        if self._damage_from is not None:
            size = max(1, min(size, self._damage_from - self._raw.offset))
        data = self._raw.read(size)
        return data.data if len(data) else _END

    def _start_salvage(self, error: Exception) -> None:
        """A failing call loses its output, so go over the member again, its last piece bytewise."""
        if self._damage_from is not None or self._file.reads_once:
            raise DataLossError(
                f"the {self._compression} stream is damaged before its byte "
                f"{self._raw.offset} ({error})"
            ) from None
        self._raw.close()
        start = self._member_start
        self._raw = Blocks(self._file.open(start), self._file.name, self._raw.block_bytes, start)
        self._member = _new_decompressor(self._compression)[0]
        self._damage_from, self._unused, self._produced = self._piece_start, b"", 0
        if self._compression == GZIP:
            header = _gzip_header_bytes(self._raw.peek(_GZIP_HEADER_LIMIT))
            self._damage_from = max(self._damage_from, start + header)

    def close(self) -> None:
        self._raw.close()


_END = memoryview(b"")
