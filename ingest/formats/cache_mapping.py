"""A cache file mapped into memory, so that a row can be taken without reading its whole block."""

from __future__ import annotations

import contextlib
import mmap
import tempfile
from typing import IO

import numpy as np

from ingest.formats.cache_file import CacheFile
from ingest.storage.failures import changed
from ingest.storage.ranges import Ranges, Span
from ingest.storage.urls import is_local, naming_errors
from ingest.storage.user_cache import cache_folder
from ingest.values import codec
from ingest.values.columns import Column
from ingest.values.dtypes import Array


def mapped_blocks(cache: CacheFile) -> list[Column]:
    """Every block, verified. Those of a remote or compressed cache go into a local file first."""
    if cache.compression or not is_local(cache.url):
        return _spooled(cache)
    with _MappedCache(cache.url) as mapped:
        if mapped.contents.lineage.run != cache.contents.lineage.run:
            raise changed(cache.url)
        return [mapped.block(number).shared() for number in range(mapped.block_count)]


def _spooled(cache: CacheFile) -> list[Column]:
    with tempfile.TemporaryFile(dir=cache_folder("inflated")) as file:
        spans = []
        for number in range(cache.block_count):
            start = file.tell()
            file.writelines(codec.encode(cache.block(number)))
            spans.append((start, file.tell()))
        file.flush()
        blocks = _MappedRanges(file, cache.url).read_ranges(spans) if spans else []
    return [codec.decode(block).shared() for block in blocks]


class _MappedRanges(Ranges):
    """Its arrays are read-only views, and keep the mapping alive."""

    gap = 0

    def __init__(self, file: IO[bytes], url: str) -> None:
        self.url = url
        self._data = np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)

    @property
    def size(self) -> int:
        return len(self._data)

    def _fetch(self, spans: list[Span]) -> list[Array]:
        return [self._data[start:stop] for start, stop in spans]

    def close(self) -> None:
        pass


class _MappedCache(CacheFile):
    def __init__(self, path: str) -> None:
        super().__init__(path)
        with contextlib.closing(self._file), naming_errors(path), open(path, "rb") as file:
            self._file = _MappedRanges(file, path)
