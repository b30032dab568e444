"""The library functions that can be called on `Rows`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ingest.ops.vectorising.rows import Rows, elementwise, rearranged, stacked
from ingest.ops.vectorising.sealing import Unproven, holds_stand_ins, refuse
from ingest.values.columns import Column, Dense, Struct
from ingest.values.dtypes import Array
from ingest.values.spans import Spans
from ingest.values.structure import rebuild

Rule = Callable[..., Any]
RULES: dict[Any, Rule] = {}


def rule_for(*functions: Any) -> Callable[[Rule], Rule]:
    """Call the decorated function with one of `functions` and its arguments, if any is `Rows`.

    They must have no effect, and depend on nothing but their arguments.
    """

    def register(rule: Rule) -> Rule:
        RULES.update({each: functools.partial(_apply, rule, each) for each in functions})
        return rule

    return register


def _apply(rule: Rule, function: Any, *arguments: Any, **options: Any) -> Any:
    if holds_stand_ins((arguments, options)):
        return rule(function, *arguments, **options)
    return function(*arguments, **options)


def stand_ins(column: Column) -> Any:
    """An element's structure, with `Rows` for each leaf."""
    if not isinstance(column, Struct):
        return Rows(column)
    if type(column.like) not in (dict, tuple):  # a namedtuple's methods would not be sealed
        raise Unproven
    return rebuild(column.like, map(stand_ins, column.columns))


def strings_of(rows: Rows) -> Spans:
    if not isinstance(rows.of_chunk, Spans):
        raise Unproven
    return rows.of_chunk


# These make constants only.
rule_for(np.arange, np.dtype, np.eye, np.full, np.ones, np.zeros)(refuse)


@rule_for(np.add, np.subtract, np.multiply, np.divide, np.floor_divide, np.remainder, np.sqrt)
@rule_for(np.negative, np.absolute, np.sign, np.square, np.floor, np.ceil, np.minimum, np.maximum)
@rule_for(np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal, np.isnan)
@rule_for(np.logical_and, np.logical_or, np.logical_not, np.clip, np.where)
def _elementwise(function: Any, *operands: Any) -> Rows:
    if len(operands) != getattr(function, "nin", 3):  # one more would be an output
        raise Unproven
    return elementwise(function, *operands)


@rule_for(np.reshape, np.ravel, np.squeeze, np.expand_dims, np.transpose, np.flip, np.fliplr)
def _rearranged(function: Any, rows: Rows, *arguments: Any, **options: Any) -> Rows:
    return rearranged(lambda array: function(array, *arguments, **options), rows)


@rule_for(np.stack, np.concatenate)
def _joined(function: Any, parts: Sequence[Rows], axis: int = 0) -> Rows:
    arrays = list(map(stacked, parts))
    axes = range(1, arrays[0].ndim + (function is np.stack))
    return Rows(Dense(function(arrays, axes[axis])))


@rule_for(np.array, np.asarray)
def _as_array(_: Any, value: Any, dtype: Any = None) -> Rows:
    rows = value if isinstance(value, Rows) else _joined(np.stack, value)
    wanted = np.dtype(rows.dtype if dtype is None else dtype)
    # Listed scalars are converted one by one, and refused if they do not fit.
    if rows is not value and {part.dtype for part in value} != {wanted} and dtype is not None:
        raise Unproven
    result: Rows = rows.astype(wanted)
    rows.may_be_viewed = result.may_be_viewed = True
    return result


@rule_for(*(np.dtype(code).type for code in "?bhilqBHILQefd"))
def _as_dtype(kind: Any, rows: Rows) -> Rows:
    rows.may_be_viewed |= rows.dtype == kind  # such an array is returned as it is
    result = rows.astype(kind)
    result.may_be_viewed = rows.may_be_viewed
    return result


@rule_for(np.ndarray.__getitem__)
def _looked_up(_: Any, table: Array, index: Rows) -> Rows:
    places = stacked(index)
    if places.dtype.kind not in "iu" or table.dtype.kind not in "biuf":
        raise Unproven
    return Rows(Dense(table[places]), may_be_viewed=True)
