"""The column of byte strings, which makes no `bytes` object until one is handed out."""

from __future__ import annotations

import os
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from ingest import kernels
from ingest.errors import describe_place
from ingest.values.columns import Column, address_of, cut
from ingest.values.composite import splits_of
from ingest.values.dtypes import Array, object_array
from ingest.values.pages import HUGE_BYTES, prefer_huge_pages

ADDRESS, LENGTH, FILE, RECORD, OFFSET = range(5)
BYTES_OBJECT_OVERHEAD = 32
# From this mean length on, a string that is kept gets its own object and is never copied again.
_LARGE = 2048
_NO_ADDRESSES = np.empty(0, np.int64)

_file_names: list[str] = []
_file_numbers: dict[str, int] = {}
_naming = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_naming.acquire, after_in_parent=_naming.release, after_in_child=_naming.release
    )


def file_number(name: str) -> int:
    """The number that stands for the file `name` in this process's span tables."""
    with _naming:
        if name not in _file_numbers:
            _file_numbers[name] = len(_file_names)
            _file_names.append(name)
        return _file_numbers[name]


def file_name(number: int) -> str:
    return _file_names[number]


def blank_objects(count: int) -> Array:
    """An object array of zeros.

    `np.empty` would let go of the GIL for a moment. A thread that waits for it is then woken too
    late to get it, and never waits long enough to demand it.
    """
    objects = np.empty(0, object)
    objects.resize(count, refcheck=False)
    return objects


def owned_by(buffer: object, rows: int) -> Array:
    """The owners of rows that all lie in `buffer`."""
    holder, owners = np.empty((), object), blank_objects(rows)
    holder[()] = buffer
    owners[:] = holder
    return owners


def allocate_strings(table: Array, unfilled: Array) -> list[Array]:
    """An object array for each `table[:, j]`, as `kernels.spans.make_bytes` fills them."""
    arrays = [blank_objects(len(table)) for _ in range(table.shape[1])]
    held = np.fromiter(arrays, object, len(arrays))
    if not kernels.spans.make_bytes(table, id(held), unfilled):
        raise MemoryError
    lengths = table.reshape(-1, table.shape[2])[:, LENGTH].tolist() if len(unfilled) else []
    if lengths and max(lengths) >= HUGE_BYTES:
        for address, length in zip(unfilled.tolist(), lengths, strict=True):
            if length >= HUGE_BYTES:
                prefer_huge_pages(address, length)
    return arrays


def strings_of(table: Array) -> list[Array]:
    """An object array of `bytes` for the spans in each `table[:, j]`."""
    if not len(table) or max(table[0, :, LENGTH].tolist()) < _LARGE:
        return allocate_strings(table, _NO_ADDRESSES)
    spans = table.reshape(-1, table.shape[2])
    unfilled = np.empty(len(spans), np.int64)
    arrays = allocate_strings(table, unfilled)
    kernels.spans.fill(spans, unfilled)
    return arrays


class Spans(Column):
    """A row of `table` holds a string's address and length and, for a record, where it was read.

    `owners[i]` keeps row i's memory alive, so rows from many blocks mix without being copied.
    If `whole`, each owner is the `bytes` of its row.
    """

    __slots__ = ("_nbytes", "owners", "table", "whole")

    def __init__(self, table: Array, owners: Array, whole: bool = False) -> None:
        self.table, self.owners, self.whole = table, owners, whole
        self._nbytes = 0

    @classmethod
    def within(cls, buffer: object, table: Array) -> Spans:
        """The column for a table whose addresses all lie in `buffer`."""
        return cls(table, owned_by(buffer, len(table)))

    @classmethod
    def of_packed(cls, data: Array, lengths: Array) -> Spans:
        """The column for strings that lie end to end in `data`."""
        splits = splits_of(lengths)
        if splits[-1] != data.nbytes or (
            len(lengths) and not 0 <= lengths.min() <= lengths.max() <= data.nbytes
        ):
            raise ValueError("the lengths do not add up to the data")
        return cls.within(data, np.column_stack([splits[:-1] + address_of(data), lengths]))

    @classmethod
    def of_bytes(cls, strings: Sequence[bytes]) -> Spans:
        """The column for existing `bytes` objects, which are not copied."""
        if not {bytes, np.bytes_}.issuperset(map(type, strings)):
            other = next(item for item in strings if type(item) not in (bytes, np.bytes_))
            raise TypeError(f"expected bytes, but found {type(other).__name__}")
        owners = object_array(strings)
        table = np.empty((len(owners), 2), np.int64)
        table[:, LENGTH] = np.fromiter(map(len, strings), np.int64, len(owners))
        kernels.spans.point_at_bytes(table, id(owners))
        return cls(table, owners, whole=True)

    def __reduce__(self) -> tuple[Any, ...]:
        return Spans.of_bytes, (self.rows(),)  # addresses mean nothing in a copy

    def __len__(self) -> int:
        return len(self.table)

    @property
    def lengths(self) -> Array:
        return self.table[:, LENGTH]

    @property
    def nbytes(self) -> int:
        self._nbytes = self._nbytes or kernels.spans.total_length(self.table) + self.table.nbytes
        return self._nbytes

    def slice(self, start: int, stop: int) -> Spans:
        return Spans(self.table[start:stop], self.owners[start:stop], self.whole)

    def take(self, indices: Array) -> Spans:
        return Spans(self.table.take(indices, 0), self.owners.take(indices), self.whole)

    def join(self, parts: Sequence[Spans]) -> Spans:
        width = min([part.table.shape[1] for part in parts])
        return Spans(
            np.concatenate([part.table[:, :width] for part in parts]),
            np.concatenate([part.owners for part in parts]),
            all(part.whole for part in parts),
        )

    def detach(self) -> Spans:
        if self.whole:
            return Spans(self.table.copy(), self.owners.copy(), whole=True)
        if self.nbytes - self.table.nbytes < _LARGE * len(self):
            return Spans.within(*self.packed())
        table, owners = self.table.copy(), self.objects()
        kernels.spans.point_at_bytes(table, id(owners))
        return Spans(table, owners, whole=True)

    def packed(self) -> tuple[Array, Array]:
        """A copy of the strings end to end, and a table that points into it."""
        table = self.table.copy()
        data = np.empty(kernels.spans.total_length(table), np.uint8)
        kernels.spans.pack(table, address_of(data))
        return data, table

    def shared(self) -> Spans:
        return self

    def objects(self) -> Array:
        """A new object array of `bytes`."""
        return self.owners.copy() if self.whole else strings_of(self.table[:, None])[0]

    def rows(self) -> list[Any]:
        return self.objects().tolist()  # type: ignore[no-any-return]

    def batches(self, splits: Array) -> list[Any]:
        return cut(self.objects(), splits)

    def handout_bytes(self, pieces: int) -> int:
        return self.nbytes + BYTES_OBJECT_OVERHEAD * len(self.table)

    def place(self, row: int) -> str | None:
        """The file, record number and offset that a row was read from, if it is known."""
        if self.table.shape[1] <= FILE:
            return None
        file, record, offset = self.table[row, FILE:].tolist()
        return describe_place(file_name(file), record, offset)
