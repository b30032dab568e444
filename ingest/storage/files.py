"""A stored file, read as a stream of bytes from any offset."""

from __future__ import annotations

import os
import stat
from typing import Protocol

from ingest.errors import FailedPreconditionError
from ingest.storage.urls import StorageOptions, filesystem, is_local, naming_errors, redact


class ByteStream(Protocol):
    def readinto(self, target: memoryview, /) -> int:
        """Fill some of `target`. 0 means the end."""

    def close(self) -> None: ...


class StoredFile:
    """One version of a file. `version` is learned at the first open, and checked at later ones."""

    def __init__(self, url: str, options: StorageOptions = None, version: str | None = None):
        self.url, self.options, self.version = url, options, version
        self.name = redact(url)

    def open(self, offset: int = 0) -> ByteStream:
        with naming_errors(self.url):
            stream, version = (
                self._open_local(offset) if is_local(self.url) else self._open_remote(offset)
            )
        if self.version not in (None, version):
            stream.close()
            raise FailedPreconditionError(f"{self.name} has changed since it was first read")
        self.version = version
        return stream

    def _open_local(self, offset: int) -> tuple[ByteStream, str]:
        file = open(self.url, "rb", buffering=0)  # noqa: SIM115
        status = os.fstat(file.fileno())
        if offset and stat.S_ISREG(status.st_mode):
            file.seek(offset)
        return file, f"{status.st_size}"

    def _open_remote(self, offset: int) -> tuple[ByteStream, str]:
        fs, path = filesystem(self.url, self.options)
        fs.invalidate_cache()
        size = fs.size(path)
        return _RangeStream(self, offset, size), f"{size}"


class _RangeStream:
    def __init__(self, file: StoredFile, offset: int, size: int) -> None:
        self._fs, self._path = filesystem(file.url, file.options)
        self._offset, self._size = offset, size

    def readinto(self, target: memoryview, /) -> int:
        stop = min(self._size, self._offset + len(target))
        if stop <= self._offset:
            return 0
        data = self._fs.cat_file(self._path, start=self._offset, end=stop)
        if len(data) != stop - self._offset:
            raise OSError(f"asked for {stop - self._offset} bytes, but got {len(data)}")
        target[: len(data)] = data
        self._offset = stop
        return len(data)

    def close(self) -> None:
        pass
