"""Random access to one version of a file."""

from __future__ import annotations

import bisect
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, ClassVar, TypeAlias

import numpy as np

from ingest.errors import DataLossError, InvalidArgumentError
from ingest.storage.scatter import move_all
from ingest.storage.urls import StorageOptions, naming_errors, redact
from ingest.values.dtypes import Array

if TYPE_CHECKING:
    from ingest.storage.backends import Version

Span: TypeAlias = tuple[int, int]

_MERGED_BYTES = 8 << 20
_PIECE_BYTES = 4 << 20
_BEYOND_ANY_FILE = 1 << 62


class Ranges(ABC):
    """What is read comes as writable uint8 arrays. Any thread may read."""

    # A gap this short is read through, which is quicker than another request.
    gap: ClassVar[int]
    url: str

    @property
    @abstractmethod
    def size(self) -> int: ...

    @abstractmethod
    def _fetch(self, spans: list[Span]) -> list[Array]: ...

    @abstractmethod
    def close(self) -> None: ...

    def read(self, offset: int, size: int) -> Array:
        """Fewer than `size` bytes come only at the end of the file."""
        return self._fetch([(offset, offset + size)])[0]

    def read_ranges(self, ranges: Iterable[Span]) -> list[Array]:
        """The bytes from each start to its stop, in the order given.

        Ranges that lie near each other are read as one and share its memory, and remote ones
        are read in parallel. A range that passes the end of the file is a DataLossError.
        """
        wanted = [(int(start), int(stop)) for start, stop in ranges]
        if any(not 0 <= start <= stop for start, stop in wanted):
            raise InvalidArgumentError("a range must have 0 <= start <= stop")
        spans = _merged(wanted, self.gap)
        blocks = self._fetch(spans) if spans else []
        for (start, stop), block in zip(spans, blocks, strict=True):
            if len(block) < stop - start:
                cause = f"the file is cut short: it ends before byte {stop:,}"
                raise DataLossError(cause, redact(self.url))
        starts, nothing = [start for start, _ in spans], np.empty(0, np.uint8)

        def cut(start: int, stop: int) -> Array:
            index = bisect.bisect_right(starts, start) - 1
            return blocks[index][start - starts[index] : stop - starts[index]]

        return [cut(start, stop) if start < stop else nothing for start, stop in wanted]


def _merged(ranges: list[Span], gap: int) -> list[Span]:
    spans: list[Span] = []
    for start, stop in sorted(span for span in ranges if span[0] < span[1]):
        first, last = spans[-1] if spans else (0, -gap - 1)
        if start < last or (start - last <= gap and stop - first <= _MERGED_BYTES):
            spans[-1] = first, max(last, stop)
        else:
            spans.append((start, stop))
    return spans


class LocalRanges(Ranges):
    """It holds the file open, so another that is renamed over it does no harm."""

    gap = 1 << 12

    def __init__(self, path: str, check: Callable[[os.stat_result], None]) -> None:
        self.url, self._check, self._lock = path, check, threading.Lock()
        self._file = open(path, "rb")  # noqa: SIM115
        try:
            status = os.fstat(self._file.fileno())
            check(status)
        except BaseException:
            self._file.close()
            raise
        self._size = status.st_size

    @property
    def size(self) -> int:
        return self._size

    def _fetch(self, spans: list[Span]) -> list[Array]:
        blocks = [self.peek(start, stop - start) for start, stop in spans]
        self._check_version()
        return blocks

    def peek(self, offset: int, size: int) -> Array:
        """As `read`, but the bytes may be from a later version of the file."""
        block = np.empty(max(min(size, self._size - offset), 0), np.uint8)
        return block[: self._fill(offset, [block.data])]

    def read_into(self, offset: int, targets: Iterable[memoryview]) -> None:
        """Fill `targets` in turn."""
        self._fill(offset, targets)
        self._check_version()

    def _fill(self, offset: int, targets: Iterable[memoryview]) -> int:
        def read_some(views: list[memoryview], done: int) -> int:
            if hasattr(os, "preadv"):  # threads do not wait for each other
                return os.preadv(self._file.fileno(), views, offset + done)
            with self._lock:
                self._file.seek(offset + done)
                return self._file.readinto(views[0])

        with naming_errors(self.url):
            return move_all(read_some, targets)

    def _check_version(self) -> None:
        with naming_errors(self.url):
            self._check(os.fstat(self._file.fileno()))

    def close(self) -> None:
        self._file.close()


class RemoteRanges(Ranges):
    gap = 1 << 18

    def __init__(
        self, url: str, options: StorageOptions, check: Callable[[Version, int | None], None]
    ) -> None:
        from ingest.storage.download import Download

        self.url, self._check, self._download = url, check, Download(url, options)

    @property
    def size(self) -> int:
        return self.learn_size() if self._download.end is None else self._download.end

    def learn_size(self) -> int:
        try:
            self.read(0, 1)
            if self._download.end is None:  # the server tells none, so the bytes are counted
                self.read(_BEYOND_ANY_FILE, 1)
        finally:
            self.close()
        assert self._download.end is not None
        return self._download.end

    def _fetch(self, spans: list[Span]) -> list[Array]:
        from ingest.storage.download import in_background

        if any(stop - start > _MERGED_BYTES for start, stop in spans):
            size = self.size  # so that a damaged length is not cut into countless pieces
            spans = [(start, min(stop, size)) for start, stop in spans]
        cuts = [
            [(at, min(at + _PIECE_BYTES, stop)) for at in range(start, stop, _PIECE_BYTES)]
            for start, stop in spans
        ]
        future = in_background(self._download.read_all(piece for cut in cuts for piece in cut))
        try:
            pieces = future.result()
        finally:
            future.cancel()
        for piece in pieces:
            if piece.error:
                raise piece.error
        if self._download.version:
            self._check(self._download.version, self._download.end)
        parts = (piece.parts for piece in pieces)
        blocks = [bytearray().join([part for _ in cut for part in next(parts)]) for cut in cuts]
        return [np.frombuffer(block, np.uint8) for block in blocks]

    def close(self) -> None:
        self._download.close()
