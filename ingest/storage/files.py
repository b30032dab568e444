"""A stored file, read as a stream of bytes from any offset or as a batch of ranges."""

from __future__ import annotations

import contextlib
import os
import stat
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from ingest.storage.credentials import identity
from ingest.storage.failures import changed
from ingest.storage.local import LocalStream
from ingest.storage.ranges import LocalRanges, Ranges, RemoteRanges
from ingest.storage.transfers import Transfers
from ingest.storage.urls import CONNECTIONS, StorageOptions, is_local, naming_errors, redact
from ingest.values.dtypes import Array

if TYPE_CHECKING:
    from ingest.storage.backends import Version
    from ingest.storage.remote import RemoteStream

T = TypeVar("T")


class ByteStream(Protocol):
    def readinto(self, target: memoryview, /) -> int:
        """Fill some of `target`. 0 means the end."""

    def close(self) -> None: ...


class StoredFile:
    """One version of a file. `version` is learned at the first use, and checked at later ones.

    A local file's version is its size, which a copy keeps; its content is checked by the ledger
    of `transfers`.
    """

    def __init__(
        self,
        url: str,
        options: StorageOptions = None,
        version: str | None = None,
        transfers: Transfers | None = None,
    ) -> None:
        self.url, self.options, self.version = url, options, version
        self.name = redact(url)
        self._path = url.removeprefix("file://")
        self._transfers = transfers or Transfers()
        self._status: tuple[int, str] | None = None
        # Set by `open`, unless the file is a pipe or its server tells no size.
        self.opened_size: int | None = None
        # Also set by `open`: whether its server compressed it, and whether it is a pipe.
        self.is_encoded = self.reads_once = False
        self._was_opened = False
        self._remote: RemoteStream | None = None

    @property
    def size(self) -> int:
        return self._look()[0]

    @property
    def stamp(self) -> str:
        """The size with the modification time or ETag: it differs once the file is replaced."""
        return self._look()[1]

    def _look(self) -> tuple[int, str]:
        if self._status is None:
            with naming_errors(self.url, self.options):
                if is_local(self._path):
                    self._note_local(os.stat(self._path))
                else:
                    RemoteRanges(self.url, self.options, self._note_remote).learn_size()
        assert self._status is not None
        return self._status

    def _agree(self, version: str) -> None:
        if self.version not in (None, version):
            raise changed(self.url)
        self.version = version

    def _note_local(self, status: os.stat_result) -> None:
        if stat.S_ISDIR(status.st_mode):
            raise IsADirectoryError
        found = status.st_size, f"{status.st_size} {status.st_mtime_ns}"
        if self._status not in (None, found):
            raise changed(self.url)
        self._agree(str(status.st_size))
        self._status = found

    def open(self, offset: int = 0) -> ByteStream:
        with naming_errors(self.url, self.options):
            return self._open_local(offset) if is_local(self._path) else self._open_remote(offset)

    def _open_local(self, offset: int) -> ByteStream:
        ledger, path = self._transfers.ledger, self._path
        earlier = ledger.seen[path] if self._was_opened else ledger.promised(path)
        stream = LocalStream(path, offset, ledger, earlier)
        self.reads_once = not stream.is_regular
        self._was_opened, self.opened_size = True, stream.size if stream.is_regular else None
        try:
            self._agree(str(stream.size))
        except BaseException:
            stream.close()
            raise
        return stream

    def _open_remote(self, offset: int) -> ByteStream:
        stream = self._remote = self._transfers.stream(self.url, self.options, offset)
        try:
            version = stream.wait_until_open()
            self._agree(version)
            self.opened_size, self.is_encoded = stream.download.end, stream.download.is_encoded
            if not self._transfers.ledger.admits(identity(self.url), version):
                raise changed(self.url)
        except BaseException:
            stream.close()
            raise
        return stream

    def interrupt(self) -> None:
        """From another thread, end the download that a reader may be waiting for."""
        if self._remote:
            self._remote.close()

    def open_ranges(self) -> Ranges:
        """Random access to this version of the file."""
        with naming_errors(self.url, self.options):
            if is_local(self._path):
                return LocalRanges(self._path, self._note_local)
            return RemoteRanges(self.url, self.options, self._note_remote)

    def read_ranges(self, ranges: Iterable[tuple[int, int]]) -> list[Array]:
        """Do as `Ranges.read_ranges` does, with the file open only meanwhile."""
        with contextlib.closing(self.open_ranges()) as opened:
            return opened.read_ranges(ranges)

    def _note_remote(self, version: Version, size: int | None) -> None:
        self._agree(str(version))
        if size is not None:
            self._status = size, f"{size} {version.tag}"


def stamp(url: str, options: StorageOptions) -> str:
    return StoredFile(url, options).stamp


def for_each_url(function: Callable[[str], T], urls: Sequence[str]) -> list[T]:
    """`function` of each URL, in order, with the round trips of remote ones overlapped."""
    if len(urls) < 2 or all(map(is_local, urls)):
        return list(map(function, urls))
    return for_each_file(function, urls, CONNECTIONS // 2)


def for_each_file(work: Callable[[Any], T], files: Sequence[Any], at_once: int = 8) -> list[T]:
    """`work` on each file, several at a time, whether they are local or remote."""
    pool = ThreadPoolExecutor(at_once, "ingest")
    try:
        # The first call sets up the client that the others share.
        return [*map(work, files[:1]), *pool.map(work, files[1:])]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def stamps(urls: Sequence[str], options: StorageOptions) -> list[str]:
    return for_each_url(lambda url: stamp(url, options), urls)
