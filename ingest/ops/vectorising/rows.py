"""A stand-in for one leaf of every element of a chunk, and the NumPy operations that it has.

Only operations that give the same bits for a chunk as for each of its rows are here. That leaves
out sums and powers, logarithms and their like, whose rounding depends on the loop that NumPy picks.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ingest.ops.vectorising.sealing import StandIn, Unproven, unsealed
from ingest.values.columns import Column, Dense, Lists
from ingest.values.composite import RaggedTensor
from ingest.values.dtypes import STRING, Array
from ingest.values.spans import Spans

# Before NumPy 2, the dtype of a result depended on the values of scalars.
_SCALARS_ACT_AS_ARRAYS = np.lib.NumpyVersion(np.__version__) >= "2.0.0"
_MAY_OVERFLOW = (np.add, np.subtract, np.multiply, np.negative, np.absolute)


def _operator(function: Any, *, reflected: bool = False) -> Callable[..., Rows]:
    def apply(*operands: Any) -> Rows:
        return elementwise(function, *unsealed(operands[::-1] if reflected else operands))

    return apply


def _binary(function: np.ufunc) -> tuple[Any, Any, Any]:
    def in_place(rows: Rows, other: Any) -> Rows:
        result = elementwise(function, rows, unsealed(other))
        if rows.may_be_viewed:
            raise Unproven
        if not rows.ndim:
            return result
        if (result.dtype, result.shape) != (rows.dtype, rows.shape):
            raise Unproven
        rows.of_chunk = result.of_chunk
        return rows

    return _operator(function), _operator(function, reflected=True), in_place


def _method(name: str) -> Callable[..., Rows]:
    def apply(rows: Rows, *arguments: Any, **options: Any) -> Rows:
        call = operator.methodcaller(name, *unsealed(arguments), **unsealed(options))
        return rearranged(call, rows)

    return apply


class Rows(StandIn):
    """Each row of the column `of_chunk`. If `may_be_viewed`, another value may share its memory."""

    def __init__(self, of_chunk: Column, may_be_viewed: bool = False) -> None:
        self.of_chunk, self.may_be_viewed = of_chunk, may_be_viewed

    __add__, __radd__, __iadd__ = _binary(np.add)
    __sub__, __rsub__, __isub__ = _binary(np.subtract)
    __mul__, __rmul__, __imul__ = _binary(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _binary(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _binary(np.floor_divide)
    __mod__, __rmod__, __imod__ = _binary(np.remainder)
    __and__, __rand__, __iand__ = _binary(np.bitwise_and)
    __or__, __ror__, __ior__ = _binary(np.bitwise_or)
    __eq__, __ne__ = _operator(np.equal), _operator(np.not_equal)  # type: ignore[assignment]
    __lt__, __le__ = _operator(np.less), _operator(np.less_equal)
    __gt__, __ge__ = _operator(np.greater), _operator(np.greater_equal)
    __neg__, __abs__, __invert__ = map(_operator, (np.negative, np.absolute, np.invert))
    clip = _operator(np.clip)
    reshape, ravel, flatten = map(_method, ("reshape", "ravel", "flatten"))
    squeeze, transpose = map(_method, ("squeeze", "transpose"))

    def astype(self, dtype: Any) -> Rows:
        result = elementwise(functools.partial(_cast, dtype=np.dtype(unsealed(dtype))), self)
        result.may_be_viewed = self.may_be_viewed and not self.ndim  # it may be a 0-d array
        return result

    @property
    def dtype(self) -> np.dtype[Any]:
        column = self.of_chunk
        if isinstance(column, Lists) and isinstance(column.values, Spans):
            return STRING
        return _numbers(column.values if isinstance(column, Lists) else column).dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(stacked(self).shape[1:])

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def values(self) -> Rows:
        return Rows(sparse_values(self), may_be_viewed=True)

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Rows]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: Any) -> Rows:
        if not (type(index) is slice and _is_uneven(self.of_chunk)):
            return rearranged(operator.itemgetter(unsealed(index)), self)
        lists = _arrays(self.of_chunk)
        ends = index.start, index.stop, index.step
        cut = slice(*(end if end is None else operator.index(end) for end in ends))
        ragged = RaggedTensor(_numbers(lists.values), lists.splits)[:, cut]
        self.may_be_viewed = True
        return Rows(Lists(Dense(ragged.values), ragged.row_splits), may_be_viewed=True)

    # A size or a condition is one for the whole chunk if all its rows agree.
    def __index__(self) -> int:
        return operator.index(_common_scalar(stacked(self)))

    def __bool__(self) -> bool:  # type: ignore[override]
        return bool(_common_scalar(stacked(self) != 0))


def _common_scalar(array: Array) -> Any:
    if array.ndim != 1 or (array != array[0]).any():
        raise Unproven
    return array[0]


def _numbers(column: Column) -> Array:
    if not isinstance(column, Dense) or column.array.dtype.kind not in "biuf":
        raise Unproven
    return column.array


def _is_uneven(column: Column) -> bool:
    return isinstance(column, Lists) and bool(np.ptp(column.lengths()))


def _arrays(column: Column) -> Lists:
    if not isinstance(column, Lists) or column.layout == "sparse":
        raise Unproven
    return column


def sparse_values(rows: Rows) -> Lists:
    """The values of sparse vectors that have no gaps, which is what a VarLenFeature gives."""
    column = rows.of_chunk
    if not isinstance(column, Lists) or column.layout != "sparse":
        raise Unproven
    rows.may_be_viewed = True
    return Lists(column.values, column.splits)


def stacked(rows: Rows) -> Array:
    """Numbers of one shape, with the rows along the first axis."""
    column = rows.of_chunk
    if not isinstance(column, Lists):
        return _numbers(column)
    if _is_uneven(column):
        raise Unproven
    values = _numbers(_arrays(column).values)
    return values.reshape(len(column), len(values) // len(column), *values.shape[1:])


def _cast(array: Array, dtype: np.dtype[Any]) -> Array:
    result = array.astype(dtype)
    # What a float outside an integer's range becomes depends on the loop.
    if array.dtype.kind == "f" and dtype.kind in "iu" and (result != np.trunc(array)).any():
        raise Unproven
    return result


def elementwise(function: Callable[..., Any], *operands: Any) -> Rows:
    """`function` of rows and constants, broadcast together as they would be for each row."""
    if not _SCALARS_ACT_AS_ARRAYS or any(type(item) in (list, tuple) for item in operands):
        raise Unproven
    varying = [item for item in operands if isinstance(item, Rows)]
    rank = max((np.ndim(item) for item in operands if not isinstance(item, Rows)), default=0)
    if len(varying) == 1 and not rank and isinstance(varying[0].of_chunk, Lists):
        lists = _arrays(varying[0].of_chunk)
        flat = [_numbers(lists.values) if item is varying[0] else item for item in operands]
        return Rows(Lists(Dense(_numbers(Dense(function(*flat)))), lists.splits))
    rank = max(rank, *(item.ndim for item in varying))
    arrays = [
        stacked(item)[:, *[None] * (rank - item.ndim)] if isinstance(item, Rows) else item
        for item in operands
    ]
    result = _numbers(Dense(function(*arrays)))
    if not rank and result.dtype.kind in "iu" and function in _MAY_OVERFLOW:
        # NumPy warns of an overflow in a scalar, and not in an array.
        errors = abs(function(*arrays, dtype=float) - result)
        if errors.max() > np.iinfo(result.dtype).max / 2:
            raise Unproven
    return Rows(Dense(result), may_be_viewed=function is np.where)


def rearranged(move: Callable[[Array], Any], rows: Rows) -> Rows:
    """The result of a function that only picks and moves an array's items, whatever they are."""
    array = stacked(rows)
    count, size = len(array), math.prod(array.shape[1:])
    places = np.arange(size)
    picks = np.asarray(move(places.reshape(array.shape[1:])))
    flat = array.reshape(count, size)
    moved = flat if np.array_equal(picks.ravel(), places) else flat.take(picks.ravel(), 1)
    rows.may_be_viewed = True
    return Rows(Dense(moved.reshape(count, *picks.shape)), may_be_viewed=True)
