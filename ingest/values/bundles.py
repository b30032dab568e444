"""Dicts of many scalars, held so that moving them costs one operation and not one for each key."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ingest import kernels
from ingest.values.columns import Column, Dense, Struct, address_of, concat, cut
from ingest.values.dtypes import Array
from ingest.values.spans import BYTES_OBJECT_OVERHEAD, Spans, owned_by, strings_of

# Strings of this mean length or more are kept one by one, in `bytes` that need no second copy.
_LONG_BYTES = 512


class StringRows(Column):
    """Vectors of strings: `table[i, j]` is an address and a length in the memory `owners[i]`."""

    __slots__ = ("_row_bytes", "owners", "table")

    def __init__(self, table: Array, owners: Array, row_bytes: float = 0) -> None:
        self.table, self.owners = table, owners
        # Added up by the thread that made the table, while it is in that core's cache.
        self._row_bytes = row_bytes or self._flat().nbytes / max(len(table), 1)

    def __len__(self) -> int:
        return len(self.table)

    @property
    def nbytes(self) -> int:
        return int(self._row_bytes * len(self))

    def slice(self, start: int, stop: int) -> StringRows:
        return StringRows(self.table[start:stop], self.owners[start:stop], self._row_bytes)

    def take(self, indices: Array) -> StringRows:
        return StringRows(self.table.take(indices, 0), self.owners.take(indices))

    def join(self, parts: Sequence[StringRows]) -> StringRows:
        tables, owners = [part.table for part in parts], [part.owners for part in parts]
        return StringRows(np.concatenate(tables), np.concatenate(owners))

    def detach(self) -> StringRows:
        data, table = self._flat().packed()
        owners = owned_by(data, len(self))
        return StringRows(table.reshape(self.table.shape), owners)

    def shared(self) -> StringRows:
        return self

    def rows(self) -> list[Any]:
        return list(self.stack())

    def batches(self, splits: Array) -> list[Any]:
        return cut(self._flat().objects().reshape(self.table.shape[:2]), splits)

    def handout_bytes(self, pieces: int) -> int:
        return self.nbytes + self.table.size // 2 * BYTES_OBJECT_OVERHEAD

    def _flat(self) -> Spans:
        """Every string, to be read at once: its owners do not match its rows."""
        return Spans(self.table.reshape(-1, 2), self.owners)


# For each part, the child that it is, or the children that its vectors hold.
Places = tuple[int | tuple[int, ...], ...]


class Bundled(Struct):
    """A Struct in which scalar children of one dtype lie side by side, as a column of vectors.

    They are copied apart when `columns` is asked for, so no child keeps another's memory alive.
    """

    __slots__ = ("parts", "places")

    def __init__(self, like: Any, parts: Sequence[Column], places: Places, length: int) -> None:
        self.like, self.parts, self.places, self.length = like, parts, places, length

    def __reduce__(self) -> tuple[Any, ...]:
        return Struct, (self.like, self.columns, self.length)

    @property
    def columns(self) -> Sequence[Column]:  # type: ignore[override]
        return self._children(lambda part: part, _apart)

    def rows(self) -> list[Any]:
        lists = self._children(
            lambda part: part.rows(), lambda part: [Dense(it).rows() for it in _arrays(part)]
        )
        return self._zip(lists, self.length)

    def batches(self, splits: Array) -> list[Any]:
        lists = self._children(
            lambda part: part.batches(splits),
            lambda part: [cut(array, splits) for array in _arrays(part)],
        )
        return self._zip(lists, len(splits) - 1)

    def _children(self, lone: Callable[[Any], Any], bundle: Callable[[Any], Any]) -> list[Any]:
        """In the children's order, the result for each lone part, and those for each bundle."""
        results: list[Any] = [None] * len(self.like)
        for place, part in zip(self.places, self.parts, strict=True):
            if isinstance(place, int):
                results[place] = lone(part)
            else:
                for index, result in zip(place, bundle(part), strict=True):
                    results[index] = result
        return results

    @property
    def nbytes(self) -> int:
        return sum([part.nbytes for part in self.parts])

    def join(self, parts: Sequence[Struct]) -> Struct | None:
        alike = [
            part.parts
            for part in parts
            if isinstance(part, Bundled) and part.like is self.like and part.places is self.places
        ]
        if len(alike) < len(parts):
            return super().join(parts)
        joined = [concat(group) for group in zip(*alike, strict=True)]
        return Bundled(self.like, joined, self.places, sum(map(len, parts)))

    def detach(self) -> Struct:
        for part in self.parts:
            if isinstance(part, StringRows) and part.nbytes > _LONG_BYTES * part.table.size // 2:
                return Struct(self.like, self.columns, self.length).detach()
        return super().detach()

    def handout_bytes(self, pieces: int) -> int:
        copied = sum([part.nbytes for part in self.parts if isinstance(part, Dense)])
        return copied + sum([part.handout_bytes(pieces) for part in self.parts])

    def _each(self, change: Callable[[Column], Column], length: int) -> Bundled:
        return Bundled(self.like, [change(part) for part in self.parts], self.places, length)


def _apart(vectors: Any) -> list[Column]:
    if isinstance(vectors, StringRows):
        return [Spans(table, vectors.owners) for table in _transposed(vectors.table)]
    arrays = _transposed(vectors.array)
    if not vectors.array.flags.writeable:  # the children of what is shared are shared
        return [Dense(array).shared() for array in arrays]
    return list(map(Dense, arrays))


def _arrays(vectors: Any) -> list[Array]:
    """A new array for each child, as it is handed out."""
    is_text = isinstance(vectors, StringRows)
    return strings_of(vectors.table) if is_text else _transposed(vectors.array)


def _transposed(array: Array) -> list[Array]:
    """A copy of `array[:, j]` for each `j`. A cell has 4, 8 or 16 bytes."""
    array = np.ascontiguousarray(array)
    shape, dtype = (len(array), *array.shape[2:]), array.dtype
    copies = [np.empty(shape, dtype) for _ in range(array.shape[1])]
    if array.size:
        held = np.fromiter(copies, object, len(copies))
        cell_bytes = copies[0].nbytes // len(array)
        kernels.spans.transpose(address_of(array), len(array), len(copies), cell_bytes, id(held))
    return copies
