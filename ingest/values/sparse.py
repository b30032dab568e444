"""The column of sparse values that all have one shape."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ingest.values.columns import Column, Lists
from ingest.values.composite import SparseTensor
from ingest.values.dtypes import Array


class SparseRows(Column):
    """Element `i` is a SparseTensor of `shape`, with the (index, value) pairs of `entries[i]`."""

    __slots__ = ("entries", "shape")

    def __init__(self, entries: Lists, shape: tuple[int, ...]) -> None:
        self.entries, self.shape = entries, shape

    def __len__(self) -> int:
        return len(self.entries)

    @property
    def nbytes(self) -> int:
        return self.entries.nbytes

    def slice(self, start: int, stop: int) -> SparseRows:
        return SparseRows(self.entries.slice(start, stop), self.shape)

    def take(self, indices: Array) -> SparseRows:
        return SparseRows(self.entries.take(indices), self.shape)

    def join(self, parts: Sequence[SparseRows]) -> SparseRows | None:
        if any(part.shape != self.shape for part in parts):
            return None
        entries = self.entries.join([part.entries for part in parts])
        return None if entries is None else SparseRows(entries, self.shape)

    def detach(self) -> SparseRows:
        return SparseRows(self.entries.detach(), self.shape)

    def shared(self) -> SparseRows:
        return SparseRows(self.entries.shared(), self.shape)

    def rows(self) -> list[Any]:
        return [
            SparseTensor(indices, values, self.shape) for indices, values in self.entries.rows()
        ]

    def batches(self, splits: Array) -> list[Any]:
        return [
            SparseTensor(
                np.column_stack([indices.value_rowids(), indices.values]),
                values.values,
                (len(values), *self.shape),
            )
            for indices, values in self.entries.batches(splits)
        ]

    def handout_bytes(self, pieces: int) -> int:
        return self.entries.handout_bytes(pieces)
