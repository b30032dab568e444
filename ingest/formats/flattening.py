"""Every way that a chunk can hold a leaf, brought to one form: flat values and their sizes."""

from __future__ import annotations

import datetime
import math
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any, TypeAlias

import numpy as np

from ingest.errors import InvalidArgumentError
from ingest.formats.logical import Path, feature_name, mismatch
from ingest.values import structure
from ingest.values.columns import Column, Dense, Layout, Lists, Objects, Struct
from ingest.values.composite import RaggedTensor, SparseTensor, splits_of
from ingest.values.dtypes import STRING, Array, object_array
from ingest.values.logical import Nullable, Text
from ingest.values.spans import Spans
from ingest.values.specs import spec_of

_NULL_CONTAINER = "a list of lists or dicts with None among them, or with uneven objects"
_PYTHON_DTYPES: dict[type, Any] = {
    bool: np.bool_,
    int: np.int64,
    float: np.float64,
    complex: np.complex128,
    datetime.date: "datetime64[D]",
    datetime.datetime: "datetime64[us]",
    datetime.timedelta: "timedelta64[us]",
}
# Scalars in one dimension. They are Objects only if there are none to tell a type from.
Values: TypeAlias = Dense | Spans | Text | Objects


@dataclass(frozen=True)
class Flat:
    """The elements of one leaf, none of which is None.

    `splits` cuts the items into elements, or is how many each has. `valid` marks the items that
    are in `values`; the others are None. `shapes` has a row for each element, or one for all; a
    ragged axis is not in it, but has its row lengths in `ragged`. `indices` has a row for each
    item of a SparseTensor.
    """

    values: Values
    valid: Array | None
    splits: Array | int
    shapes: Array
    layout: Layout = "dense"
    ragged: list[Lists] = field(default_factory=list)
    indices: Array | None = None


def without_nulls(column: Column) -> tuple[Column, Array | None]:
    """The elements that are not None, and which they are if that is not all."""
    if isinstance(column, Dense) and column.array.dtype == STRING and column.array.ndim == 1:
        column = Objects(column.array.tolist())
    items = column
    while isinstance(items, Lists):
        items = items.values
    if items is not column and isinstance(items, Objects) and items and items.items[0] is None:
        column = Objects(column.rows())  # a batch of Nones is None
    if isinstance(column, Objects) and type(None) in set(map(type, column.items)):
        present = [item is not None for item in column.items]
        return Objects(list(compress(column.items, present))), np.array(present)
    if not isinstance(column, Nullable):
        return column, None
    values, inner = without_nulls(column.values)
    valid = spread(inner, column.valid)
    return values, None if len(values) == len(column) else valid


def spread(marks: Array | None, valid: Array) -> Array:
    """The `marks` of the rows that are `valid`, with zeros for the other rows."""
    if marks is None:
        return valid
    all_marks = np.zeros(len(valid), marks.dtype)
    all_marks[valid] = marks
    return all_marks


def as_struct(column: Column, path: Path) -> Struct | None:
    """A column with no None as a Struct, if its elements are containers."""
    if isinstance(column, Objects) and structure.is_nested(first := column.items[0]):
        for item in column.items:
            if not structure.same_container(first, item):
                raise mismatch(path, structure.outline(first), structure.outline(item))
        columns = [Objects(list(group)) for group in structure.transpose(column.items)]
        return Struct(first, columns, len(column))
    if isinstance(column, Lists):
        items, valid = without_nulls(column.values)
        is_empty = isinstance(items, Objects) and not len(items)
        inner = None if is_empty or valid is not None else as_struct(items, path)
        if inner is not None:
            lists = [Lists(part, column.splits, column.layout) for part in inner.columns]
            return Struct(inner.like, lists, len(column))
    return column if isinstance(column, Struct) else None


def flatten(column: Column, path: Path) -> Flat:
    """The flat form of a column of one or more leaves."""
    if isinstance(column, Objects):
        return _of_objects(column.items, path)
    if isinstance(column, Lists):
        return _of_lists(column, path)
    shape = column.array.shape[1:] if isinstance(column, Dense) else ()
    return Flat(*_items(column, path), math.prod(shape), np.array([shape], np.int64))


def _items(column: Column, path: Path) -> tuple[Values, Array | None]:
    """The scalars in a column, typed and in one dimension, and which of them are not None."""
    if isinstance(column, Dense):
        array = column.array.reshape(-1)
        column = Dense(array.astype(object) if array.dtype.kind in "SUT" else array)
    values, valid = without_nulls(column)
    if isinstance(values, Objects):
        return _typed(values.items, path), valid
    if isinstance(values, (Spans, Text)) or (isinstance(values, Dense) and values.array.ndim == 1):
        return values, valid
    raise unwritable(path, _NULL_CONTAINER)


def _typed(items: list[Any], path: Path) -> Values:
    kinds = set(map(type, items))
    if not kinds:
        return Objects([])
    if kinds <= {bytes, np.bytes_}:
        return Spans.of_bytes(items)
    if kinds <= {str, np.str_}:
        try:
            return Text(Spans.of_bytes(list(map(str.encode, items))))
        except UnicodeEncodeError as error:
            raise unwritable(path, f"{error.object!r:.60}, which is not valid Unicode") from None
    has_units = not kinds.isdisjoint((np.datetime64, np.timedelta64, datetime.datetime))
    samples = items if has_units else dict(zip(map(type, items), items, strict=True)).values()
    dtypes = list(dict.fromkeys(_dtype_of(item, path) for item in samples))
    if len(dtypes) > 1:
        raise mismatch(path, str(dtypes[0]), str(dtypes[1]))
    try:
        return Dense(np.array(items, dtypes[0]))
    except OverflowError:
        raise unwritable(path, "an integer that does not fit 64 bits") from None


def _dtype_of(item: Any, path: Path) -> Any:
    if isinstance(item, (str, bytes)):
        return "str" if isinstance(item, str) else "bytes"
    if isinstance(item, np.generic):
        return item.dtype
    if isinstance(item, (np.ndarray, tuple, dict)):
        raise unwritable(path, _NULL_CONTAINER)
    if type(item) not in _PYTHON_DTYPES or getattr(item, "tzinfo", None):
        raise unwritable(path, f"{item!r:.80} among its values")
    return np.dtype(_PYTHON_DTYPES[type(item)])


def unwritable(path: Path, what: str) -> InvalidArgumentError:
    return InvalidArgumentError(
        f"column {feature_name(path)!r} holds {what}; a record can hold arrays of numbers, "
        "strings or dates without a time zone"
    )


def _of_lists(column: Lists, path: Path) -> Flat:
    levels, values = [column], column.values
    while isinstance(inner := _plain(values), Lists):
        levels.append(inner)
        values = inner.values
    is_irregular = isinstance(values, Objects) and any(item is not None for item in values.items)
    if is_irregular or any(level.layout == "sparse" for level in levels[1:]):
        return _of_objects(column.rows(), path)
    ragged_rank = max(at for at, level in enumerate(levels) if not at or level.layout != "dense")
    trailing = values.array.shape[1:] if isinstance(values, Dense) else ()
    sizes = [len(level.values) // max(len(level), 1) for level in levels[ragged_rank + 1 :]]
    shapes = np.empty((len(column), 1 + len(sizes) + len(trailing)), np.int64)
    shapes[:, 0], shapes[:, 1:] = column.lengths(), [*sizes, *trailing]
    splits, ragged = column.splits, []
    for depth, level in enumerate(levels[1:], 1):
        if depth <= ragged_rank:
            ragged.append(Lists(Dense(level.lengths()), splits))
        splits = level.splits[splits]
    layout = levels[ragged_rank].layout
    return Flat(*_items(values, path), splits * math.prod(trailing), shapes, layout, ragged)


def _plain(column: Column) -> Column:
    return column.values if isinstance(column, Nullable) and column.valid.all() else column


def _of_objects(items: list[Any], path: Path) -> Flat:
    composites = {np.ndarray, RaggedTensor, SparseTensor}
    if not any(issubclass(kind, (*composites, tuple, dict)) for kind in set(map(type, items))):
        return Flat(_typed(items, path), None, 1, np.empty((1, 0), np.int64))
    first = items[0]
    for item in items:
        if _form(item) != _form(first):
            raise mismatch(path, str(spec_of(first)), str(spec_of(item)))
    if isinstance(first, RaggedTensor):
        flat = _of_arrays([item.flat_values for item in items], path)
        flat.shapes[:, 0] = list(map(len, items))
        ragged = [
            Lists(Dense(np.concatenate(lengths)), splits_of(list(map(len, lengths))))
            for lengths in zip(*[map(np.diff, it.nested_row_splits) for it in items], strict=True)
        ]
        is_narrow = first.row_splits.dtype == np.int32
        return replace(flat, ragged=ragged, layout="ragged32" if is_narrow else "ragged")
    if isinstance(first, SparseTensor):
        return replace(
            _of_arrays([item.values for item in items], path),
            shapes=np.array([item.dense_shape for item in items]),
            layout="sparse",
            indices=np.concatenate([item.indices for item in items]),
        )
    return _of_arrays(items, path)


def _form(item: Any) -> tuple[Any, ...]:
    kind = np.ndarray if isinstance(item, np.ndarray) else type(item)
    return kind, len(getattr(item, "shape", ())), getattr(item, "ragged_rank", 0)


def _of_arrays(arrays: list[Array], path: Path) -> Flat:
    if any(isinstance(array, np.ma.MaskedArray) for array in arrays):
        raise unwritable(path, "a masked array, whose mask would be lost")
    # NumPy makes an empty list float64, whatever the other lists hold.
    parts = [it.reshape(-1) for it in arrays if it.size or it.dtype != np.float64] or [np.empty(0)]
    dtypes = list(dict.fromkeys(part.dtype for part in parts))
    if any(dtype.kind in "OSUT" for dtype in dtypes):
        values = object_array([item for part in parts for item in part])
    elif len(dtypes) > 1:
        raise mismatch(path, str(dtypes[0]), str(dtypes[1]))
    else:
        values = np.concatenate(parts)
    shapes = np.array([array.shape for array in arrays], np.int64)
    return Flat(*_items(Dense(values), path), splits_of(shapes.prod(axis=1)), shapes)
