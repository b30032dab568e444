"""Archives and cached copies of remote files, fetched as carefully as the files themselves.

Left to itself, fsspec would not retry, would take a refusal for absence, and would leave half a
copy in the cache.
"""

from __future__ import annotations

import contextlib
import io
import os
from typing import IO, Any

from ingest.storage.atomic import AtomicFile
from ingest.storage.budget import Budget
from ingest.storage.failures import stale_copy
from ingest.storage.files import StoredFile
from ingest.storage.transfers import Transfers
from ingest.storage.urls import ARCHIVES, StorageOptions, filesystem, options_behind, service_of

_BUFFER_BYTES = 4 << 20
# The files that open early are all copied at once.
_BUDGET_BYTES = 8 << 20


def locate(url: str, options: StorageOptions) -> tuple[Any, str]:
    """What `filesystem` gives, but only for reading."""
    member, _, archive = url.partition("::")
    if _is_copied(url):
        return _Copy(url, options), url
    if not (member.startswith(ARCHIVES) and (service_of(archive) or _is_copied(archive))):
        return filesystem(url, options)

    import fsspec

    protocol, behind = member.partition("://")[0], options_behind(url, options)
    own = {key: value for key, value in (options or {}).items() if key not in behind}
    own |= own.pop(protocol, {})
    file = (
        _Copy(archive, behind).open()
        if _is_copied(archive)
        else io.BufferedReader(_Seekable(StoredFile(archive, behind)), _BUFFER_BYTES)
    )
    fs = fsspec.filesystem(protocol, fo=file, skip_instance_cache=True, **own)
    return fs, fs._strip_protocol(member)


def _is_copied(url: str) -> bool:
    wrapper, _, wrapped = url.partition("::")
    return wrapper == "simplecache" and service_of(wrapped) is not None


class _Seekable(io.RawIOBase):
    def __init__(self, file: StoredFile) -> None:
        self.name, self._offset = file.name, 0
        self._ranges = file.open_ranges()
        self._size = self._ranges.size

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._offset = max(offset + (0, self._offset, self._size)[whence], 0)
        return self._offset

    def readinto(self, target: Any) -> int:
        data = self._ranges.read(self._offset, len(target))
        target[: len(data)] = data.data
        self._offset += len(data)
        return len(data)

    def close(self) -> None:
        if hasattr(self, "_ranges"):
            self._ranges.close()
        super().close()


class _Copy:
    """One file behind simplecache, with the few methods of a filesystem that reading calls."""

    def __init__(self, url: str, options: StorageOptions) -> None:
        self._cache, self._path = filesystem(url, options)
        self._original = StoredFile(
            url.partition("::")[2],
            options_behind(url, options),
            transfers=Transfers(budget=Budget(_BUDGET_BYTES)),
        )

    def invalidate_cache(self) -> None:
        pass

    def info(self, _: str) -> dict[str, Any]:
        return {"size": self._original.size, "etag": self._original.stamp}

    def open(self, *_: str) -> IO[bytes]:
        size, copy = self._original.size, self._cache._check_file(self._path)
        if copy and os.path.getsize(copy) != size:
            raise stale_copy(self._original.url)
        if not copy:
            copy = os.path.join(self._cache.storage[-1], self._cache._mapper(self._path))
            self._download(copy)
        return open(copy, "rb")

    def _download(self, copy: str) -> None:
        buffer = memoryview(bytearray(1 << 20))
        with contextlib.closing(self._original.open()) as stream, AtomicFile(copy) as file:
            while count := stream.readinto(buffer):
                file.write(buffer[:count])
