"""Python values as arrays, by TensorFlow's rules."""

from __future__ import annotations

from itertools import chain
from typing import Any

import numpy as np

from ingest.errors import InvalidArgumentError
from ingest.values.composite import RaggedTensor, splits_of
from ingest.values.dtypes import as_dtype, cast_exactly, to_array


def constant(value: Any, dtype: Any = None, shape: Any = None, name: str | None = None) -> Any:
    """`value` as a new array or a scalar. It is reshaped to `shape`, or fills it."""
    array = to_array(value).copy() if dtype is None else cast_exactly(value, as_dtype(dtype))
    if shape is not None:
        sizes = tuple(shape)
        array = array.repeat(np.prod(sizes, dtype=int)) if array.size == 1 else array
        array = array.reshape(sizes)
    return array[()] if not array.ndim else array


def ragged_constant(
    pylist: Any,
    dtype: Any = None,
    ragged_rank: int | None = None,
    inner_shape: Any = None,
    name: str | None = None,
    row_splits_dtype: Any = np.int64,
) -> Any:
    """Nested lists as a RaggedTensor. Every axis but the first is ragged, unless told otherwise."""
    if not _is_list(pylist):
        return constant(pylist, dtype)
    levels = [list(pylist)]
    while any(map(_is_list, levels[-1])):
        if not all(map(_is_list, levels[-1])):
            raise InvalidArgumentError("the values in pylist must all be equally deep")
        levels.append(list(chain.from_iterable(levels[-1])))
    if ragged_rank is None:
        ragged_rank = len(levels) - 1 - len(inner_shape or ())
    while ragged_rank >= len(levels) and not levels[-1]:
        levels.append([])
    if not 0 <= ragged_rank < len(levels):
        raise InvalidArgumentError(f"pylist is not deep enough for a ragged_rank of {ragged_rank}")
    items = levels[ragged_rank]
    values = constant(items, dtype, (len(items), *inner_shape) if inner_shape else None)
    for rows in reversed(levels[:ragged_rank]):
        splits = splits_of(list(map(len, rows))).astype(as_dtype(row_splits_dtype))
        values = RaggedTensor(values, splits)
    return values


def _is_list(value: Any) -> bool:
    return isinstance(value, (list, tuple)) or (isinstance(value, np.ndarray) and value.ndim > 0)
