"""Writing a file that may be compressed, and that appears whole or not at all."""

from __future__ import annotations

import os
import zlib
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, Self

from ingest.storage.atomic import AtomicFile
from ingest.storage.compression import GZIP, PLAIN, ZLIB, ZSTD, zstd_module
from ingest.storage.urls import StorageOptions

SUFFIXES = {PLAIN: "", GZIP: ".gz", ZLIB: ".zz", ZSTD: ".zst"}
TAIL_BYTES = 64
_BLOCK_BYTES = 1 << 20
_BLOCKS_AHEAD = 16
_GZIP_HEADER = b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff"
_ZLIB_HEADER = b"\x78\x9c"
_LAST_DEFLATE_BLOCK = b"\x03\x00"


def compression_by_name(url: str) -> str:
    """The compression that the end of a file's name stands for."""
    endings = {GZIP: (".gz", ".gzip"), ZLIB: (".zz", ".zlib"), ZSTD: (".zst", ".zstd")}
    return next((name for name, ends in endings.items() if url.lower().endswith(ends)), PLAIN)


@dataclass(frozen=True)
class Codec:
    """A compression and its settings, which are those of `zlib.compressobj`."""

    name: str = PLAIN
    level: int | None = None
    window_bits: int | None = None
    mem_level: int | None = None
    strategy: int | None = None

    def compress(self, block: bytes | bytearray) -> bytes:
        """A zstd frame, or deflate blocks that others can follow in the same stream."""
        if self.name == ZSTD:
            zstd = zstd_module()
            options = {zstd.CompressionParameter.checksum_flag: 1}
            options[zstd.CompressionParameter.compression_level] = self.level or 0
            return zstd.compress(block, options=options)  # type: ignore[no-any-return]
        deflater: Any
        if self == Codec(self.name):
            from isal import isal_zlib

            deflater = isal_zlib.compressobj(wbits=-zlib.MAX_WBITS)
        else:
            deflater = zlib.compressobj(
                zlib.Z_DEFAULT_COMPRESSION if self.level is None else self.level,
                zlib.DEFLATED,
                -(abs(self.window_bits or 0) % 16 or zlib.MAX_WBITS),
                self.mem_level or zlib.DEF_MEM_LEVEL,
                self.strategy or zlib.Z_DEFAULT_STRATEGY,
            )
        return deflater.compress(block) + deflater.flush(zlib.Z_SYNC_FLUSH)  # type: ignore[no-any-return]


class OutputFile:
    """An AtomicFile that compresses. A `with` block commits unless it raises.

    Blocks of a fixed size are compressed on their own, through `submit` if it is given, so the
    bytes depend neither on threads nor on how they were handed over. GZIP and ZLIB files are still
    one stream, since TensorFlow ignores a second ZLIB stream. `size` and `tail` are the count and
    the last of the bytes stored.
    """

    def __init__(
        self,
        url: str,
        codec: Codec,
        options: StorageOptions = None,
        submit: Callable[..., Future[Any]] | None = None,
    ) -> None:
        self._codec, self._submit = codec, submit
        self._block = bytearray()
        self._compressing: deque[Future[bytes]] = deque()
        self._checksum, self._length = int(codec.name == ZLIB), 0
        self.size, self.tail = 0, b""
        self._file = AtomicFile(url, options)
        self._store({GZIP: _GZIP_HEADER, ZLIB: _ZLIB_HEADER}.get(codec.name, b""))

    def write(self, data: Any) -> None:
        rest = memoryview(data)
        if self._codec.name == PLAIN:
            self._store(rest)
            return
        while rest:
            room = _BLOCK_BYTES - len(self._block)
            self._block += rest[:room]
            rest = rest[room:]
            if len(self._block) == _BLOCK_BYTES:
                self._end_block()

    def _end_block(self) -> None:
        from isal import isal_zlib

        block, self._block = self._block, bytearray()
        self._length += len(block)
        if self._codec.name != ZSTD:
            update = isal_zlib.crc32 if self._codec.name == GZIP else isal_zlib.adler32
            self._checksum = update(block, self._checksum)
        if self._submit is None:
            self._store(self._codec.compress(block))
            return
        self._compressing.append(self._submit(self._codec.compress, block))
        if len(self._compressing) > _BLOCKS_AHEAD:
            self._store(self._compressing.popleft().result())

    def _store(self, data: bytes | memoryview) -> None:
        if data:
            self._file.write(data)
            self.size += len(data)
            self.tail = (self.tail + data[-TAIL_BYTES:])[-TAIL_BYTES:]

    def _finish(self) -> None:
        try:
            if self._codec.name != PLAIN and (self._block or not self._length):
                self._end_block()
            while self._compressing:
                self._store(self._compressing.popleft().result())
            if self._codec.name == GZIP:
                trailer = self._checksum | (self._length & 0xFFFFFFFF) << 32
                self._store(_LAST_DEFLATE_BLOCK + trailer.to_bytes(8, "little"))
            elif self._codec.name == ZLIB:
                self._store(_LAST_DEFLATE_BLOCK + self._checksum.to_bytes(4, "big"))
        except BaseException:
            self.discard()
            raise

    def commit(self) -> None:
        self._finish()
        self._file.commit()

    def set_aside(self, name: str) -> str | None:
        """End a local file under another `name` in its folder, and return its path."""
        try:
            if (staged := self._file.staged_path) is None:
                return None
            self._finish()
            self._file.prepare()
            os.replace(staged, path := os.path.join(os.path.dirname(staged), name))
            return path
        finally:
            self.discard()

    def discard(self) -> None:
        self._file.discard()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        self.commit() if kind is None else self.discard()
