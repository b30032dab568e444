"""Ragged and sparse values, with TensorFlow's attribute names."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from ingest.errors import InvalidArgumentError
from ingest.values.dtypes import Array, cast_exactly, filled, to_array


def splits_of(lengths: Any) -> Array:
    """The int64 row splits for rows of these lengths."""
    splits = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=splits[1:])
    return splits


def row_coordinates(splits: Array) -> tuple[Array, Array]:
    """For each value, its row and its place in that row."""
    rows = np.arange(len(splits) - 1).repeat(splits[1:] - splits[:-1])
    return rows, np.arange(len(rows)) - splits[rows]


def _kept(rows: Array, lengths: Any, padding: Any) -> Array:
    """Which places on the first two axes lie within `lengths`, or before the final `padding`."""
    count, width = rows.shape[:2]
    if padding is not None:
        is_data = rows != cast_exactly(padding, rows.dtype)
        ends = is_data.any(tuple(range(2, rows.ndim))) * np.arange(1, width + 1)
        lengths = ends.max(1, initial=0)
    lengths = np.full(count, width) if lengths is None else np.asarray(lengths)
    if lengths.shape != (count,):
        raise InvalidArgumentError(f"expected {count} lengths, but found the shape {lengths.shape}")
    kept: Array = np.arange(width) < lengths[:, None]
    return kept


class RaggedTensor:
    """Rows of different lengths: row `i` is `values[row_splits[i]:row_splits[i + 1]]`."""

    __slots__ = ("row_splits", "values")

    def __init__(self, values: Array | RaggedTensor, row_splits: Array) -> None:
        self.values = values
        self.row_splits = row_splits

    @classmethod
    def from_row_splits(
        cls, values: Any, row_splits: Any, name: str | None = None, validate: bool = True
    ) -> RaggedTensor:
        """Build one from lists or arrays. The splits are checked whatever `validate` says."""
        values = values if isinstance(values, RaggedTensor) else to_array(values)
        splits = np.asarray(row_splits)
        if splits.dtype != np.int32:
            splits = splits.astype(np.int64, casting="same_kind")
        ends_fit = splits.ndim == 1 and splits.size and splits[0] == 0 and splits[-1] == len(values)
        if not ends_fit or (np.diff(splits) < 0).any():
            raise InvalidArgumentError(f"row_splits must rise from 0 to {len(values)}: {splits}")
        return cls(values, splits)

    @classmethod
    def from_row_lengths(
        cls, values: Any, row_lengths: Any, name: str | None = None, validate: bool = True
    ) -> RaggedTensor:
        return cls.from_row_splits(values, splits_of(row_lengths))

    @classmethod
    def from_value_rowids(
        cls,
        values: Any,
        value_rowids: Any,
        nrows: int | None = None,
        name: str | None = None,
        validate: bool = True,
    ) -> RaggedTensor:
        rows = np.asarray(value_rowids, np.int64)
        count = int(rows.max(initial=-1)) + 1 if nrows is None else nrows
        if len(rows) and (np.diff(rows, prepend=0, append=count - 1) < 0).any():
            raise InvalidArgumentError(f"value_rowids must rise from 0 to below {count}: {rows}")
        return cls.from_row_lengths(values, np.bincount(rows, minlength=count))

    @classmethod
    def from_sparse(cls, st_input: SparseTensor) -> RaggedTensor:
        """The rows of a sparse matrix that has no gaps in them, such as a VarLenFeature's batch."""
        rows = st_input.indices[:, 0]
        ragged = cls.from_value_rowids(st_input.values, rows, st_input.shape[0])
        if not np.array_equal(np.transpose(row_coordinates(ragged.row_splits)), st_input.indices):
            raise InvalidArgumentError("from_sparse takes a matrix whose rows fill from the left")
        return ragged

    @classmethod
    def from_tensor(
        cls,
        tensor: Any,
        lengths: Any = None,
        padding: Any = None,
        ragged_rank: int = 1,
        name: str | None = None,
        row_splits_dtype: Any = np.int64,
    ) -> RaggedTensor:
        """The rows of an array, cut to `lengths` or without the run of `padding` at their ends.

        Both apply to the innermost ragged axis. Nested `lengths` give those of each ragged axis.
        """
        if lengths is not None and padding is not None:
            raise InvalidArgumentError("give either lengths or padding, not both")
        values = to_array(tensor)
        is_nested = isinstance(lengths, (list, tuple)) and any(map(np.ndim, lengths))
        levels = lengths if is_nested else [*[None] * (ragged_rank - 1), lengths]
        if ragged_rank < 1 or ragged_rank not in (1, len(levels)) or len(levels) >= values.ndim:
            raise InvalidArgumentError(
                f"{len(levels)} ragged axes (ragged_rank={ragged_rank}) do not fit {values.shape}"
            )
        splits = []
        for axis, given in enumerate(levels, 1):
            kept = _kept(values, given, padding if axis == len(levels) else None)
            splits.append(splits_of(kept.sum(1)).astype(row_splits_dtype))
            values = values[kept]
        return functools.reduce(cls, reversed(splits[:-1]), cls(values, splits[-1]))

    @property
    def flat_values(self) -> Array:
        return self.values.flat_values if isinstance(self.values, RaggedTensor) else self.values

    @property
    def nested_row_splits(self) -> tuple[Array, ...]:
        return (self.row_splits, *getattr(self.values, "nested_row_splits", ()))

    @property
    def ragged_rank(self) -> int:
        return len(self.nested_row_splits)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.values.dtype

    @property
    def shape(self) -> tuple[int | None, ...]:
        return (len(self), None, *self.values.shape[1:])

    @property
    def nbytes(self) -> int:
        return self.values.nbytes + self.row_splits.nbytes

    def nrows(self) -> int:
        return len(self)

    def row_lengths(self) -> Array:
        return np.diff(self.row_splits)

    def row_starts(self) -> Array:
        return self.row_splits[:-1]

    def row_limits(self) -> Array:
        return self.row_splits[1:]

    def bounding_shape(self) -> Array:
        """The shape of `to_tensor()`."""
        longest = [np.diff(splits).max(initial=0) for splits in self.nested_row_splits]
        return np.array([len(self), *longest, *self.flat_values.shape[1:]], self.row_splits.dtype)

    def value_rowids(self) -> Array:
        return row_coordinates(self.row_splits)[0].astype(self.row_splits.dtype)

    def with_values(self, new_values: Any) -> RaggedTensor:
        return self.from_row_splits(new_values, self.row_splits)

    def with_flat_values(self, new_values: Any) -> RaggedTensor:
        if isinstance(self.values, RaggedTensor):
            new_values = self.values.with_flat_values(new_values)
        return self.with_values(new_values)

    def copy(self) -> RaggedTensor:
        return RaggedTensor(self.values.copy(), self.row_splits.copy())

    def to_list(self) -> list[Any]:
        values = self.values
        items = values.to_list() if isinstance(values, RaggedTensor) else values.tolist()
        return [items[start:stop] for start, stop in pairwise(self.row_splits.tolist())]

    def to_tensor(
        self,
        default_value: Any = None,
        name: str | None = None,
        shape: Sequence[int | None] | None = None,
    ) -> Array:
        """A padded array. As in TensorFlow, a size in `shape` pads or cuts that axis."""
        values = self.values
        inner = values.to_tensor(default_value) if isinstance(values, RaggedTensor) else values
        lengths = self.row_lengths()
        longest = int(lengths.max(initial=0))
        dense = filled((len(self), longest, *inner.shape[1:]), self.dtype, default_value)
        dense[np.arange(longest) < lengths[:, None]] = inner
        if shape is None:
            return dense
        sizes = [
            found if asked in (None, -1) else asked
            for asked, found in zip(shape, dense.shape, strict=True)
        ]
        resized = filled(sizes, self.dtype, default_value)
        shared = tuple(slice(min(pair)) for pair in zip(sizes, dense.shape, strict=True))
        resized[shared] = dense[shared]
        return resized

    def to_sparse(self, name: str | None = None) -> SparseTensor:
        return SparseTensor.of_rows(
            self.values.to_sparse() if isinstance(self.values, RaggedTensor) else self.values,
            self.row_splits,
        )

    def __len__(self) -> int:
        return len(self.row_splits) - 1

    def __getitem__(self, index: int | slice | tuple[Any, ...]) -> Any:
        if isinstance(index, tuple):
            outer, *inner = index
            if not inner:
                return self[outer]
            part = self[outer]
            return part._cut_rows(*inner) if isinstance(outer, slice) else part[tuple(inner)]
        rows = range(len(self))[index]
        if isinstance(rows, int):
            return self.values[self.row_splits[rows] : self.row_splits[rows + 1]]
        if rows.step != 1:
            raise ValueError("a RaggedTensor is sliced with a step of 1 only")
        splits = self.row_splits[rows.start : rows.start + len(rows) + 1]
        return RaggedTensor(self.values[splits[0] : splits[-1]], splits - splits[0])

    def _cut_rows(self, cut: Any, *deeper: Any) -> RaggedTensor:
        is_run = isinstance(cut, slice) and cut.step in (None, 1)
        if not is_run or deeper or isinstance(self.values, RaggedTensor):
            raise ValueError(
                "the rows of a RaggedTensor take one slice with a step of 1, as [:, 1:]"
            )
        lengths = self.row_lengths().astype(np.int64)

        def bounds(given: Any, default: Any) -> Any:
            place = default if given is None else given + lengths if given < 0 else given
            return np.clip(place, 0, lengths)

        starts = bounds(cut.start, 0)
        splits = splits_of(np.maximum(bounds(cut.stop, lengths) - starts, 0))
        rows, places = row_coordinates(splits)
        values = self.values[(self.row_splits[:-1] + starts)[rows] + places]
        return RaggedTensor(values, splits.astype(self.row_splits.dtype))

    def __iter__(self) -> Iterator[Any]:
        return (self[row] for row in range(len(self)))

    def __repr__(self) -> str:
        if self.flat_values.size > 1000:
            return f"<RaggedTensor shape={self.shape} dtype={self.dtype}>"
        return f"<RaggedTensor {self.to_list()}>"


class SparseTensor:
    """The `values` at `indices` of an array of `dense_shape`."""

    __slots__ = ("dense_shape", "indices", "values")

    def __init__(self, indices: Any, values: Any, dense_shape: Any) -> None:
        self.values: Array = to_array(values)
        self.dense_shape: Array = np.asarray(dense_shape, np.int64)
        self.indices: Array = np.asarray(indices, np.int64).reshape(
            len(self.values), len(self.dense_shape)
        )

    @classmethod
    def stack(cls, parts: Sequence[SparseTensor]) -> SparseTensor:
        """Join along a new first axis. Each other axis is as long as its longest."""
        if len({(len(part.dense_shape), part.dtype) for part in parts}) > 1:
            raise InvalidArgumentError("cannot batch sparse values of different ranks or dtypes")
        rows = np.repeat(np.arange(len(parts)), [len(part.values) for part in parts])
        return cls(
            np.column_stack([rows, np.concatenate([part.indices for part in parts])]),
            np.concatenate([part.values for part in parts]),
            [len(parts), *np.max([part.dense_shape for part in parts], axis=0)],
        )

    @classmethod
    def of_rows(cls, values: Array | SparseTensor, splits: Array) -> SparseTensor:
        """The slices of `values` between each two `splits` as a row, with gaps at its end."""
        indices = np.empty((splits[-1], 2), np.int64)
        rows, columns = row_coordinates(splits)
        indices[:, 0], indices[:, 1] = rows, columns
        longest = columns[columns.argmax()] + 1 if len(columns) else 0
        shape = [len(splits) - 1, longest, *values.shape[1:]]
        if not isinstance(values, SparseTensor):
            if values.ndim == 1:
                return cls(indices, values, shape)
            places = np.indices(values.shape).reshape(values.ndim, -1).T
            values = cls(places, values.ravel(), values.shape)
        indices = np.column_stack([indices[values.indices[:, 0]], values.indices[:, 1:]])
        return cls(indices, values.values, shape)

    def unstack(self) -> list[SparseTensor]:
        """The slices along the first axis."""
        order = np.argsort(self.indices[:, 0], kind="stable")
        indices, values = self.indices[order], self.values[order]
        splits = np.searchsorted(indices[:, 0], np.arange(self.dense_shape[0] + 1))
        return [
            SparseTensor(indices[start:stop, 1:], values[start:stop], self.dense_shape[1:].copy())
            for start, stop in pairwise(splits.tolist())
        ]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.values.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.dense_shape.tolist())

    @property
    def nbytes(self) -> int:
        return self.indices.nbytes + self.values.nbytes

    def with_values(self, new_values: Any) -> SparseTensor:
        return SparseTensor(self.indices, new_values, self.dense_shape)

    def copy(self) -> SparseTensor:
        return SparseTensor(self.indices.copy(), self.values.copy(), self.dense_shape.copy())

    def to_dense(self, default_value: Any = None) -> Array:
        if ((self.indices < 0) | (self.indices >= self.dense_shape)).any():
            raise InvalidArgumentError(f"a sparse index lies outside the shape {self.shape}")
        dense = filled(self.shape, self.dtype, default_value)
        dense[tuple(self.indices.T)] = self.values
        return dense

    def __repr__(self) -> str:
        return (
            f"SparseTensor(indices={self.indices!r}, values={self.values!r}, "
            f"dense_shape={self.shape})"
        )
