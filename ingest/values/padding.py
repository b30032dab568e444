"""Arrays of uneven shapes, and padding them to one."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ingest.errors import DataLossError, InvalidArgumentError
from ingest.values import structure
from ingest.values.columns import Column, Dense, Lists, Objects, Struct
from ingest.values.composite import splits_of
from ingest.values.dtypes import STRING, Array, cast_exactly, dtype_name, filled
from ingest.values.specs import Spec, TensorShape, TensorSpec

# Several batches are padded in one go only while they stay below this size.
_MAX_BYTES = 8 << 20


class TooLongError(DataLossError, InvalidArgumentError):
    """An element is longer than its padded shape, which TensorFlow reports as data loss."""


def leaf_columns(column: Column) -> Any:
    """A column for each leaf, in the structure of the elements, of which there must be one."""
    if isinstance(column, Struct):
        return structure.rebuild(column.like, map(leaf_columns, column.columns))
    if isinstance(column, Lists) and isinstance(column.values, Struct):
        splits, layout = column.splits, column.layout
        leaves = leaf_columns(column.values)
        return structure.map_structure(lambda leaf: Lists(leaf, splits, layout), leaves)
    if isinstance(column, Objects) and structure.is_nested(column.items[0]):
        groups = structure.transpose(column.items)
        parts = [leaf_columns(Objects(list(group), column.is_shared)) for group in groups]
        return structure.rebuild(column.items[0], parts)
    return column


class Uneven(NamedTuple):
    """Arrays of one dtype and rank: their values end to end, and a row of sizes for each."""

    values: Array
    shapes: Array

    @classmethod
    def of(cls, column: Column) -> Uneven:
        if isinstance(column, Lists) and column.layout != "sparse":
            inner = _stacked(column.values)
            shapes = np.empty((len(column), inner.ndim), np.int64)
            shapes[:, 0], shapes[:, 1:] = column.lengths(), inner.shape[1:]
            return cls(inner.reshape(-1), shapes)
        if isinstance(column, Objects) and set(map(type, column.items)) == {np.ndarray}:
            kinds = {(array.dtype, array.ndim) for array in column.items}
            if len(kinds) > 1:
                found = sorted(f"{dtype_name(dtype)} of rank {rank}" for dtype, rank in kinds)
                raise InvalidArgumentError(
                    f"cannot batch {' with '.join(found)}; if these come from lists that may be "
                    "empty, make them arrays of one dtype"
                )
            shapes = np.array([array.shape for array in column.items], np.int64)
            return cls(np.concatenate(column.items, axis=None), shapes)
        array = _stacked(column)
        shapes = np.tile(np.array(array.shape[1:], np.int64), (len(array), 1))
        return cls(array.reshape(-1), shapes)

    def cut(self, splits: Array) -> list[Uneven]:
        if len(splits) == 2:
            return [self]
        ends = splits_of(self.shapes.prod(axis=1))[splits].tolist()
        return [
            Uneven(self.values[first:last], self.shapes[start:stop])
            for (first, last), (start, stop) in zip(
                pairwise(ends), pairwise(splits.tolist()), strict=True
            )
        ]

    def padded_sizes(self, splits: Array, shape: TensorShape) -> Array:
        """For each batch, `shape` with the longest size in place of None."""
        longest: Array = np.maximum.reduceat(self.shapes, splits[:-1])
        if shape.rank not in (None, longest.shape[1]):
            raise InvalidArgumentError(f"cannot pad an array of rank {longest.shape[1]} to {shape}")
        for axis, size in enumerate(shape.dims or ()):
            if size is not None:
                if (found := longest[:, axis].max()) > size:
                    raise TooLongError(
                        f"an element has size {found} on axis {axis}, more than the shape {shape} "
                        "allows; cut it in a map, or leave that size as None"
                    )
                longest[:, axis] = size
        return longest

    def mask(self, sizes: list[int]) -> Array:
        """Where the values lie in a batch of arrays of these sizes."""
        count, rank = self.shapes.shape
        within = []
        for axis, size in enumerate(sizes):
            narrow = np.min_scalar_type(size)  # several times faster to compare
            along = np.arange(size, dtype=narrow) < self.shapes[:, axis, None].astype(narrow)
            within.append(along.reshape(count, *[1] * axis, size, *[1] * (rank - axis - 1)))
        return functools.reduce(np.logical_and, within) if within else np.ones(count, bool)

    def padded(self, sizes: list[int], value: Any) -> Array:
        dense = filled((len(self.shapes), *sizes), self.values.dtype, value)
        dense[self.mask(sizes)] = self.values
        return dense


def _stacked(column: Column) -> Array:
    array = column.array if isinstance(column, Dense) else column.stack()
    if not isinstance(array, np.ndarray):
        raise InvalidArgumentError(
            f"only arrays can be padded, not a {type(array).__name__}; batch takes ragged and "
            "sparse values as they are"
        )
    return array


def as_padded_shape(shape: Any) -> TensorShape:
    """A shape in which -1, like None, leaves a size open."""
    if shape is None or isinstance(shape, TensorShape):
        return TensorShape(shape)
    sizes = shape if isinstance(shape, (list, tuple)) else np.ravel(shape).tolist()
    sizes = [getattr(size, "value", size) for size in sizes]  # a TensorFlow 1 Dimension
    return TensorShape([None if size == -1 else size for size in sizes])


def _as_padding_value(value: Any, dtype: np.dtype[Any]) -> Any:
    if value is None:
        return None
    if np.ndim(value):
        raise InvalidArgumentError(f"a padding value must be a scalar, not {value!r:.60}")
    if dtype == STRING and not isinstance(np.asarray(value, object)[()], (bytes, str)):
        raise InvalidArgumentError(f"strings cannot be padded with {value!r}")
    return cast_exactly(value, dtype)


@dataclass(frozen=True)
class Padding:
    """The `padded_shapes` and `padding_values` that a user gave.

    Sizes that they leave open are `open_size`, or else the longest in each batch.
    """

    shapes: Any
    values: Any
    open_size: int | None = None

    def checked(self, specs: Any) -> Padding:
        """Itself, once it is seen to fit `specs`, if those are known."""
        if specs is not None:
            self.spec(specs, None)
        return self

    def spec(self, specs: Any, batch_size: int | None) -> Any:
        def leaf_spec(spec: Spec, shape: TensorShape, value: Any) -> Spec:
            if not isinstance(spec, TensorSpec) and getattr(spec, "ragged_rank", None) != 0:
                raise TypeError(f"only arrays can be padded, not {spec}; batch takes it as it is")
            _as_padding_value(value, spec.dtype)
            if shape and spec.shape and shape.rank != spec.shape.rank:
                raise InvalidArgumentError(f"cannot pad arrays of shape {spec.shape} to {shape}")
            return TensorSpec(shape or spec.shape, spec.dtype).batched(batch_size)

        return self._map(leaf_spec, specs)

    def batches(self, rows: Column, splits: Array) -> Column:
        """The padded batches between `splits`."""

        def leaf_batches(column: Column, shape: TensorShape, value: Any) -> Column:
            arrays = Uneven.of(column)
            value = _as_padding_value(value, arrays.values.dtype)
            if self.open_size is not None:
                given = shape.as_list() if shape else [None] * arrays.shapes.shape[1]
                shape = TensorShape(self.open_size if size is None else size for size in given)
            sizes = arrays.padded_sizes(splits, shape)
            total = sizes.prod(axis=1, dtype=float) @ np.diff(splits) * arrays.values.itemsize
            if len(sizes) > 1 and total > _MAX_BYTES:
                raise InvalidArgumentError("these batches must be padded one at a time")
            if (sizes == sizes[0]).all():
                return Lists(Dense(arrays.padded(sizes[0].tolist(), value)), splits)
            parts = zip(arrays.cut(splits), sizes.tolist(), strict=True)
            return Objects([part.padded(size, value) for part, size in parts])

        return Struct.of(self._map(leaf_batches, leaf_columns(rows)), len(splits) - 1)

    def _map(self, function: Callable[[Any, TensorShape, Any], Any], leaves: Any) -> Any:
        def visit(part: Any, shapes: Any, values: Any) -> Any:
            if not structure.is_nested(part):
                if isinstance(shapes, dict):
                    raise InvalidArgumentError("padded_shapes is a dict where the element is not")
                return function(part, as_padded_shape(shapes), values)
            count = len(part)
            if shapes is None:
                shapes = structure.rebuild(part, [None] * count)
            if not structure.is_nested(values) and not isinstance(values, list):
                values = structure.rebuild(part, [values] * count)
            for name, given in ("padded_shapes", shapes), ("padding_values", values):
                if not structure.same_container(part, given):
                    raise InvalidArgumentError(
                        f"{name} must have the element's structure, {structure.outline(part)}, "
                        f"but is {given!r:.100}"
                    )
            groups = structure.transpose([part, shapes, values])
            return structure.rebuild(part, [visit(*group) for group in groups])

        return visit(leaves, self.shapes, self.values)
