"""What each kind of feature reads, and how its result is put together."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ingest.formats.features import (
    FixedLenFeature,
    FixedLenSequenceFeature,
    KeyedPartition,
    RaggedFeature,
    SparseFeature,
    UniformRowLength,
    VarLenFeature,
)
from ingest.formats.fields import KINDS, Field
from ingest.formats.partitions import Misfit, first_true, group_by_partition, group_uniformly
from ingest.values.columns import Column, Dense, Layout, Lists, Struct
from ingest.values.dtypes import STRING, Array, as_dtype, dtype_name, filled, to_array
from ingest.values.spans import Spans
from ingest.values.sparse import SparseRows
from ingest.values.specs import RaggedTensorSpec, SparseTensorSpec, Spec, TensorSpec

_INT64 = np.dtype(np.int64)
# TensorFlow's order of results.
_SPARSE, _DENSE, _RAGGED, _COMPOSED = range(4)


@dataclass(frozen=True, eq=False)
class Result:
    """`build` makes the result from the columns of `fields`; without it, it is the one column.

    A result with `padding` has a first axis of any length, and is padded in a batch.
    """

    rank: int
    spec: Spec
    fields: Sequence[Field]
    build: Callable[..., Column] | None = None
    padding: Array | None = None


def feature_result(name: str, feature: Any) -> Result:
    """The result of a feature of an Example."""
    if isinstance(feature, FixedLenFeature):
        dtype, shape = _dtype(feature), _shape(feature)
        default: Array | Spans | None = None
        if feature.default_value is not None:
            values = _default(feature.default_value, dtype, shape)
            default = Spans.of_bytes(values.tolist()) if dtype == STRING else values
        return Result(_DENSE, TensorSpec(shape, dtype), [Field(name, dtype, shape, default)])
    if isinstance(feature, VarLenFeature):
        dtype = _dtype(feature)
        build = functools.partial(_relabel, layout="sparse")
        return Result(_SPARSE, SparseTensorSpec([None], dtype), [Field(name, dtype)], build)
    if isinstance(feature, FixedLenSequenceFeature):
        return _padded(name, feature)
    if isinstance(feature, RaggedFeature):
        return _ragged(name, feature)
    if isinstance(feature, SparseFeature):
        return _sparse(feature)
    raise TypeError(f"expected a feature such as FixedLenFeature or RaggedFeature: {feature!r}")


def feature_list_result(name: str, feature: Any) -> Result:
    """The result of a feature list of a SequenceExample."""
    if isinstance(feature, FixedLenSequenceFeature):
        if feature.default_value is not None:
            raise ValueError("a feature list takes no default_value; see allow_missing")
        dtype, shape = _dtype(feature), _shape(feature)
        field = Field(name, dtype, shape, required=not feature.allow_missing)
        build = functools.partial(_relabel, layout="dense")
        return Result(_DENSE, TensorSpec((None, *shape), dtype), [field], build, filled((), dtype))
    if not isinstance(feature, (VarLenFeature, RaggedFeature)):
        raise TypeError(
            f"expected a FixedLenSequenceFeature, VarLenFeature or RaggedFeature: {feature!r}"
        )
    step = feature_result(name, feature)
    return replace(step, spec=step.spec.batched(None), build=functools.partial(_by_step, step))


def _dtype(feature: Any) -> np.dtype[Any]:
    dtype = as_dtype(feature.dtype)
    if dtype not in KINDS:
        raise ValueError(f"an Example holds int64, float32 or string, not {dtype}")
    return dtype


def _shape(feature: Any) -> tuple[int, ...]:
    shape = TensorSpec(feature.shape).shape
    if not shape.is_fully_defined() or 0 in shape:
        raise ValueError(f"the shape {shape} must have fixed sizes above 0; see RaggedFeature")
    return tuple(shape)


def _key(key: Any) -> str:
    if not isinstance(key, str):
        raise TypeError(f"a key must be a str, not {key!r}")
    return key


def _default(value: Any, dtype: np.dtype[Any], shape: tuple[int, ...]) -> Array:
    array = to_array(value, wide=True).ravel()
    is_text = array.dtype == STRING
    if is_text != (dtype == STRING) or not np.can_cast(array.dtype, dtype, "same_kind"):
        raise ValueError(f"the default {value!r} is not {dtype_name(dtype)}")
    if array.size != math.prod(shape):
        raise ValueError(f"the default {value!r} does not have the shape {shape}")
    if array.dtype.kind == "u" and dtype.kind == "i" and (array > np.iinfo(dtype).max).any():
        raise ValueError(f"the default {value!r} does not fit {dtype_name(dtype)}")
    return array.astype(dtype)


def _relabel(lists: Lists, layout: Layout) -> Lists:
    return Lists(lists.values, lists.splits, layout)


def _padded(name: str, feature: FixedLenSequenceFeature) -> Result:
    if not feature.allow_missing:
        raise ValueError("in an Example, a FixedLenSequenceFeature needs allow_missing=True")
    dtype, shape = _dtype(feature), _shape(feature)
    value = feature.default_value
    padding = filled((), dtype) if value is None else _default(value, dtype, ()).reshape(())

    def build(values: Lists) -> Column:
        return _relabel(group_uniformly(values, shape, math.prod(shape)), "dense")

    return Result(_DENSE, TensorSpec((None, *shape), dtype), [Field(name, dtype)], build, padding)


def _ragged(name: str, feature: RaggedFeature) -> Result:
    dtype, splits_dtype = _dtype(feature), as_dtype(feature.row_splits_dtype)
    if splits_dtype not in (np.int32, np.int64):
        raise ValueError(f"row_splits_dtype must be int32 or int64, not {splits_dtype}")
    layout: Layout = "ragged32" if splits_dtype == np.int32 else "ragged"
    partitions = tuple(feature.partitions)
    fields = [Field(name if feature.value_key is None else _key(feature.value_key), dtype)]
    sizes: list[int | None] = []
    ragged_rank = 0
    for axis, partition in enumerate(partitions, 1):
        if isinstance(partition, KeyedPartition):
            fields.append(Field(_key(partition.key), _INT64))
            sizes.append(None)
            ragged_rank = axis
        elif isinstance(partition, UniformRowLength) and operator.index(partition.length) > 0:
            sizes.append(partition.length)
        else:
            raise ValueError(
                f"expected a partition such as RaggedFeature.RowLengths: {partition!r}"
            )
    # A RaggedTensor has row splits, and so no fixed size, on every axis up to its last ragged one.
    shape = [None] * (ragged_rank + 1) + sizes[ragged_rank:]

    def build(values: Lists, *stored: Lists) -> Column:
        unused = list(stored)
        for partition in reversed(partitions):
            if isinstance(partition, UniformRowLength):
                values = group_uniformly(values, (partition.length,), partition.length)
            else:
                values = group_by_partition(values, partition, unused.pop(), layout)
        return _relabel(values, layout)

    spec = RaggedTensorSpec(shape, dtype, ragged_rank, splits_dtype)
    return Result(_RAGGED if fields[0].key == name else _COMPOSED, spec, fields, build)


def _sparse(feature: SparseFeature) -> Result:
    keys = [feature.index_key] if isinstance(feature.index_key, str) else list(feature.index_key)
    spec = SparseTensorSpec(feature.size, _dtype(feature))
    if not keys or len(keys) != spec.shape.rank or not spec.shape.is_fully_defined():
        raise ValueError(f"expected a size for each of the index keys {keys}: {feature.size!r}")

    def build(values: Lists, *axes: Lists) -> Column:
        counts = values.lengths()
        for key, axis in zip(keys, axes, strict=True):
            if (row := first_true(axis.lengths() != counts)) is not None:
                found = axis.lengths()[row]
                raise Misfit(row, f"expected {counts[row]} indices in {key!r}, but found {found}")
        indices = np.column_stack([axis.values.stack() for axis in axes])
        entries: Column = Struct((None, None), [Dense(indices), values.values], len(indices))
        if not feature.already_sorted:
            records = np.repeat(np.arange(len(counts)), counts)
            entries = entries.take(np.lexsort((*indices.T[::-1], records)))
        return SparseRows(Lists(entries, values.splits, "ragged"), spec.shape.dims)

    indices = [Field(_key(key), _INT64) for key in keys]
    return Result(_COMPOSED, spec, [Field(_key(feature.value_key), spec.dtype), *indices], build)


def _by_step(step: Result, *lists: Lists) -> Column:
    """Build `step` for each step of the feature lists of its fields."""
    assert step.build is not None
    counts, splits = lists[0].lengths(), lists[0].splits
    for field, other in zip(step.fields, lists, strict=True):
        if (row := first_true(other.lengths() != counts)) is not None:
            found = other.lengths()[row]
            raise Misfit(row, f"expected {counts[row]} steps in {field.key!r}, but found {found}")
    try:
        steps = step.build(*[column.values for column in lists])
    except Misfit as misfit:
        row = int(np.searchsorted(splits, misfit.row, "right")) - 1
        raise Misfit(row, f"at step {misfit.row - splits[row]}, {misfit.cause}") from None
    is_narrow = isinstance(steps, Lists) and steps.layout == "ragged32"
    return Lists(steps, splits, "ragged32" if is_narrow else "ragged")
