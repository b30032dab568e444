"""Random access to records."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator
from typing import Any, SupportsIndex, overload

import numpy as np

from ingest.access.files import FilePart, FileTable
from ingest.dataset.files import Paths, as_urls
from ingest.errors import InvalidArgumentError
from ingest.formats.index_store import indexes_of, read_dali_index
from ingest.formats.tfrecord import TFRecordFormat
from ingest.storage.compression import compression_name
from ingest.storage.failures import changed
from ingest.storage.files import StoredFile
from ingest.storage.listing import expand
from ingest.storage.urls import StorageOptions, absolute_url
from ingest.storage.user_cache import name_for
from ingest.values.dtypes import Array

__all__ = ["IndexedRecords"]

_ITERATED_BYTES = 1 << 20


class IndexedRecords:
    """The records of TFRecord files as a sequence of bytes, with checksums verified.

    Index it with a number, a slice, or a list or array of numbers; the last three give a list.
    It serves as a PyTorch map-style dataset and as a Grain data source. `files` is a path, URL or
    pattern, or a list of them. They are indexed at the first use, unless `index_files` names a
    DALI index for each.
    """

    def __init__(
        self,
        files: Paths,
        compression_type: str | None = None,
        *,
        index_files: Paths | None = None,
        storage_options: StorageOptions = None,
    ) -> None:
        self._names, self._options = as_urls(files), storage_options
        self._index_names = None if index_files is None else as_urls(index_files)
        self._format = TFRecordFormat(compression_name(compression_type))
        # Fixed at the first use, so that a copy in a worker numbers the records as we do.
        self._urls: list[str] | None = None
        self._edges: list[str] | None = None
        self._opened: FileTable | None = None

    @property
    def _table(self) -> FileTable:
        table = self._opened
        if table is None:
            table = self._opened = FileTable(self._parts())
        return table

    def _parts(self) -> list[FilePart]:
        urls = self._urls or list(map(absolute_url, expand(self._names, self._options)))
        files = [StoredFile(url, self._options) for url in urls]
        if self._index_names is None:
            indexes = indexes_of([(file, self._format) for file in files])
        else:
            named = expand(self._index_names, self._options)
            if len(named) != len(files):
                raise InvalidArgumentError(
                    f"index_files must name one index for each of the {len(files)} files, in "
                    f"their order, but names {len(named)}"
                )
            indexes = list(map(read_dali_index, named, files))
        edges = [f"{index.records} {index.edges}" for index in indexes]
        for url, now, before in zip(urls, edges, self._edges or edges, strict=True):
            if now != before:
                raise changed(url)
        self._urls, self._edges = urls, edges
        return [FilePart(file, it, 0, it.records) for file, it in zip(files, indexes, strict=True)]

    def __len__(self) -> int:
        return self._table.size

    @overload
    def __getitem__(self, key: SupportsIndex) -> bytes: ...

    @overload
    def __getitem__(self, key: slice | Iterable[SupportsIndex]) -> list[bytes]: ...

    def __getitem__(self, key: Any) -> bytes | list[bytes]:
        if isinstance(key, slice):
            return self._fetch(np.arange(*key.indices(len(self))))
        if isinstance(key, Iterable) and getattr(key, "ndim", None) != 0:
            return self.__getitems__(key)
        return self.__getitems__([key])[0]

    def __getitems__(self, keys: Iterable[SupportsIndex]) -> list[bytes]:
        """The records with these numbers, read together. PyTorch calls this for each batch."""
        given = keys.tolist() if hasattr(keys, "tolist") else list(keys)
        if not {bool, np.bool_}.isdisjoint(map(type, given)) or isinstance(keys, bytes):
            raise TypeError("records are chosen by integers; np.flatnonzero makes them of a mask")
        numbers, size = list(map(operator.index, given)), len(self)
        for number in (min(numbers), max(numbers)) if numbers else ():
            if not -size <= number < size:
                raise IndexError(f"there is no record {number}: the files hold {size:,}")
        return self._fetch(np.array(numbers, np.int64) % max(size, 1))

    _getitems = __getitems__  # Grain's name for it

    def _fetch(self, numbers: Array) -> list[bytes]:
        if not len(numbers):
            return []
        records, _, error = self._table.take(numbers)
        if error is not None:
            raise error
        return records.rows()

    def __iter__(self) -> Iterator[bytes]:
        table = self._table
        step = max(1, int(_ITERATED_BYTES / max(table.row_bytes, 1)))
        for start in range(0, table.size, step):
            records, _, error = table.take(np.arange(start, min(start + step, table.size)))
            yield from records.rows()
            if error is not None:
                raise error

    def close(self) -> None:
        """Close the files. A later look-up opens them again."""
        self._opened = None

    def __enter__(self) -> IndexedRecords:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_opened": None}

    def __repr__(self) -> str:
        """Grain stores this in a checkpoint and compares it, so it names the data and no path."""
        size = len(self)
        content = name_for(*self._edges or ())[:16]
        return f"IndexedRecords(records={size}, files={len(self._edges or ())}, content={content})"
