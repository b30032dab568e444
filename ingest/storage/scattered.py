"""Reading ranges from all over many files into one block."""

from __future__ import annotations

import os
import weakref
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from ingest import kernels
from ingest.storage.failures import changed
from ingest.storage.files import StoredFile, for_each_url
from ingest.storage.urls import is_local, naming_errors
from ingest.values.dtypes import Array

_OPENED_AT_ONCE = 16


def _spare_descriptors() -> int:
    """How many files the whole process may keep open between reads."""
    if not hasattr(os, "pread"):
        return 0
    limit = os.sysconf("SC_OPEN_MAX")
    return min(limit // 4, 1 << 14) if limit > 0 else 1 << 14


class _OpenFile:
    """A local file, which closes once no reader refers to it."""

    kept: ClassVar[weakref.WeakSet[_OpenFile]] = weakref.WeakSet()

    def __init__(self, file: StoredFile) -> None:
        self._url = file.url
        with naming_errors(file.url):
            self.descriptor = os.open(file.url, os.O_RDONLY)
        weakref.finalize(self, os.close, self.descriptor)
        self._version = self._look()
        if StoredFile(file.url).stamp != file.stamp:
            raise changed(file.url)

    def _look(self) -> tuple[int, int]:
        status = os.fstat(self.descriptor)
        return status.st_size, status.st_mtime_ns

    def check(self) -> None:
        if self._look() != self._version:
            raise changed(self._url)


class ScatteredReader:
    """Reads the versions of `files` that their stamps name. Any thread, or a fork, may read."""

    def __init__(self, files: Sequence[StoredFile]) -> None:
        self._files = files
        self._open: dict[int, _OpenFile] = {}
        self._spare = _spare_descriptors()

    def read(self, files: Array, offsets: Array, splits: Array) -> Array:
        """A block in which the bytes between each two `splits` are from that file and offset."""
        block, done = np.empty(splits[-1], np.uint8), np.zeros(len(files), bool)
        used = np.flatnonzero(np.bincount(files)).tolist() if self._spare else []
        waiting = [number for number in used if is_local(self._files[number].url)]
        while waiting:
            opened = self._open_some(waiting)
            descriptors = np.full(len(self._files), -1, np.int32)
            descriptors[list(opened)] = [file.descriptor for file in opened.values()]
            kernels.scattered.read(descriptors, files, offsets, splits, block, done)
            for file in opened.values():
                file.check()
        if not done.all():
            self._read_ranges(np.flatnonzero(~done), files, offsets, splits, block)
        return block

    def _open_some(self, waiting: list[int]) -> dict[int, _OpenFile]:
        """Take files off `waiting`, of which only a few are open just for this read."""
        opened: dict[int, _OpenFile] = {}
        passing = 0
        while waiting and passing < _OPENED_AT_ONCE:
            number = waiting.pop()
            file = self._open.get(number)
            if file is None:
                file = _OpenFile(self._files[number])
                if len(_OpenFile.kept) < self._spare:
                    _OpenFile.kept.add(file)
                    self._open[number] = file
                else:
                    passing += 1
            opened[number] = file
        return opened

    def _read_ranges(
        self, rows: Array, files: Array, offsets: Array, splits: Array, block: Array
    ) -> None:
        """Remote ranges, and local ones that failed, whose error this way reports."""
        places: dict[str, list[tuple[int, int, int]]] = {}
        by_url: dict[str, StoredFile] = {}
        columns = files[rows], offsets[rows], splits[rows], splits[rows + 1]
        for number, offset, start, stop in np.column_stack(columns).tolist():
            file = by_url.setdefault(self._files[number].url, self._files[number])
            places.setdefault(file.url, []).append((offset, start, stop))

        def fetch(url: str) -> None:
            ranges = [(offset, offset + stop - start) for offset, start, stop in places[url]]
            pieces = by_url[url].read_ranges(ranges)
            for (_, start, stop), piece in zip(places[url], pieces, strict=True):
                block[start:stop] = piece

        for_each_url(fetch, list(places))

    def close(self) -> None:
        self._open = {}
