"""Batches of arrays whose shapes differ: padded, ragged or sparse."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ingest.engine.node import HIDDEN, Learn
from ingest.ops.batching import Batch
from ingest.values.columns import Column, Dense, Layout, Lists, Objects, Struct
from ingest.values.composite import SparseTensor, splits_of
from ingest.values.dtypes import Array
from ingest.values.padding import Padding, Uneven, leaf_columns
from ingest.values.specs import (
    RaggedTensorSpec,
    SparseTensorSpec,
    Spec,
    TensorShape,
    TensorSpec,
    spec_of,
    without_sizes,
)
from ingest.values.structure import map_structure


@dataclass(frozen=True, eq=False, repr=False)
class PaddedBatch(Batch):
    padding: Padding

    def spec(self, learn: Learn) -> Any:
        size = self.batch_size if self.drop_remainder else None
        return self.padding.spec(self.input.spec(learn), size)

    def combine(self, rows: Column, splits: Array) -> Column:
        return self.padding.batches(rows, splits)


@dataclass(frozen=True, eq=False, repr=False)
class RaggedBatch(Batch):
    """`declared` is the input's spec, if that is known without reading."""

    row_splits_dtype: np.dtype[Any]
    declared: Any = field(metadata=HIDDEN)

    def spec(self, learn: Learn) -> Any:
        def leaf_spec(spec: Spec) -> Spec:
            if axes := _ragged_axes(spec):
                shape = [None] * axes + spec.shape.as_list()[axes:]
                spec = RaggedTensorSpec(shape, spec.dtype, axes - 1, self.row_splits_dtype)
            return spec.batched(self.batch_size if self.drop_remainder else None)

        specs = without_sizes(self.input.spec(learn)) if self.declared is None else self.declared
        return map_structure(leaf_spec, specs)

    def combine(self, rows: Column, splits: Array) -> Column:
        declared = () if self.declared is None else (self.declared,)
        leaves = map_structure(self._ragged, leaf_columns(rows), *declared)
        return super().combine(Struct.of(leaves, len(rows)), splits)

    def _ragged(self, column: Column, spec: Spec | None = None) -> Column:
        if spec is None or not spec.shape:
            spec = spec_of(column.slice(0, 1).rows()[0]).without_sizes()
        axes = _ragged_axes(spec)
        if not axes:
            return column
        values, shapes = Uneven.of(column)
        layout: Layout = "ragged32" if self.row_splits_dtype == np.int32 else "ragged"
        count = shapes[:, :axes].prod(axis=1).sum()
        ragged: Column = Dense(values.reshape(count, *shapes[0, axes:]))
        for axis in reversed(range(axes)):
            lengths = shapes[:, axis].repeat(shapes[:, :axis].prod(axis=1))
            ragged = Lists(ragged, splits_of(lengths), layout)
        return ragged


def _ragged_axes(spec: Spec) -> int:
    """How many axes of an array become ragged: those up to the last of unknown size."""
    sizes = spec.shape.dims or () if isinstance(spec, TensorSpec) else ()
    return max((axis + 1 for axis, size in enumerate(sizes) if size is None), default=0)


@dataclass(frozen=True, eq=False, repr=False)
class SparseBatch(Batch):
    row_shape: TensorShape

    def spec(self, learn: Learn) -> Any:
        return SparseTensorSpec(self.row_shape, self.input.spec(learn).dtype).batched(None)

    def combine(self, rows: Column, splits: Array) -> Column:
        arrays = Uneven.of(rows)
        sizes = arrays.padded_sizes(splits, self.row_shape).tolist()
        batches = []
        for part, size in zip(arrays.cut(splits), sizes, strict=True):
            indices = np.argwhere(part.mask(part.shapes.max(axis=0).tolist()))
            batches.append(SparseTensor(indices, part.values.copy(), [len(part.shapes), *size]))
        return Objects(batches)
