"""From the flat values of a feature back to arrays of their own dtype and shape."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ingest.formats.features import RowLengths
from ingest.formats.partitions import Misfit, first_true, group_by_partition, group_uniformly
from ingest.values.columns import Column, Dense, Layout, Lists
from ingest.values.dtypes import STRING, Array


def wire_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The type of list in which an Example holds values of `dtype`."""
    return STRING if dtype == STRING else np.dtype(np.float32 if dtype.kind in "fc" else np.int64)


def cast(wire: Array, dtype: np.dtype[Any]) -> Array:
    """Wire values as `dtype`. Two floats make a complex number."""
    if dtype.kind in "mM" or dtype == np.uint64:
        return wire.view(dtype)
    if dtype.kind == "c":
        return wire.astype(np.finfo(dtype).dtype, copy=False).view(dtype)
    with np.errstate(invalid="ignore"):  # a signalling NaN
        return wire.astype(dtype, copy=False)


def require(fits: Array, cause: str) -> None:
    """Raise for the first row that does not fit."""
    if (row := first_true(~fits)) is not None:
        raise Misfit(row, cause)


def numbers_in(lists: Lists) -> Array:
    assert isinstance(lists.values, Dense)
    return lists.values.array


def grouped(flat: Lists, inner: tuple[int, ...]) -> Lists:
    """Lists of scalars as lists of arrays of the shape `inner`, which has no size of 0."""
    return group_uniformly(flat, inner, math.prod(inner)) if inner else flat


def nested(rows: Lists, row_lengths: Sequence[Lists], layout: Layout) -> Lists:
    """Each list cut into a RaggedTensor by its `row_lengths`, which are outermost first."""
    for lengths in reversed(row_lengths):
        rows = group_by_partition(rows, RowLengths("row lengths"), lengths, layout)
    return Lists(rows.values, rows.splits, layout)


def of_length(rows: Lists, length: int) -> Column:
    """Lists that all have one `length`, as arrays."""
    require(rows.lengths() == length, f"its first size is not {length}")
    if not isinstance(rows.values, Dense):
        return Lists(rows.values, rows.splits)
    array = rows.values.array
    return Dense(array.reshape(len(rows), length, *array.shape[1:]))


def single(rows: Lists) -> Column:
    """The one item of each list."""
    require(rows.lengths() == 1, "it does not hold exactly one value")
    return rows.values
