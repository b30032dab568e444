"""Turning lists of elements into columns, wherever that changes no element."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np

from ingest.values import structure
from ingest.values.bundles import Bundled, StringRows
from ingest.values.columns import Column, Dense, Lists, Objects, Struct
from ingest.values.composite import splits_of
from ingest.values.dtypes import Array
from ingest.values.spans import ADDRESS, Spans, allocate_strings

LARGE_STRING_BYTES = 16 << 10
_WRITABLE = 0x200
_view_at = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_ssize_t, ctypes.c_int)(
    ("PyMemoryView_FromMemory", ctypes.pythonapi)
)


def compact(column: Column) -> Column:
    """The same elements, in as few objects as their shapes allow."""
    if isinstance(column, Struct):
        return Struct(column.like, [compact(part) for part in column.columns], column.length)
    if isinstance(column, Lists) and isinstance(column.values, Bundled):
        values = column.values  # copied apart once, and not each time it is served
        return Lists(Struct(values.like, values.columns, len(values)), column.splits, column.layout)
    if isinstance(column, Objects) and len(column):
        return _column_of(column.items, column.is_shared)
    return column


def has_large_strings(column: Column) -> bool:
    """Whether the strings in some part of the elements are large, on average."""
    if isinstance(column, Struct):
        parts = column.parts if isinstance(column, Bundled) else column.columns
        return any(map(has_large_strings, parts))
    if isinstance(column, Lists):
        return has_large_strings(column.values)
    if isinstance(column, StringRows):
        return 0 < LARGE_STRING_BYTES * (column.table.size // 2) <= column.nbytes
    return isinstance(column, Spans) and 0 < LARGE_STRING_BYTES * len(column) <= column.nbytes


def with_large_strings_made(column: Column) -> Column:
    """The same elements, with the `bytes` of large strings made now rather than when handed out."""
    if isinstance(column, Struct):
        return Struct(column.like, list(map(with_large_strings_made, column.columns)), len(column))
    if isinstance(column, Lists):
        return Lists(with_large_strings_made(column.values), column.splits, column.layout)
    return column.detach() if has_large_strings(column) else column


def blank_strings(lengths: Array) -> tuple[Spans, list[memoryview]]:
    """New `bytes` objects, and a view to fill each through while the column is kept alive."""
    table = np.column_stack([lengths, lengths])
    addresses = np.empty(len(lengths), np.int64)
    (objects,) = allocate_strings(table[:, None], addresses)
    table[:, ADDRESS] = addresses
    return Spans(table, objects, whole=True), [_view_at(*row, _WRITABLE) for row in table.tolist()]


def _column_of(items: Sequence[Any], is_shared: bool) -> Column:
    first = items[0]
    if len(set(map(type, items))) == 1:
        if type(first) is bytes:
            return Spans.of_bytes(items)
        if isinstance(first, (np.number, np.bool_)) and first.dtype.kind != "m":
            return Dense(np.fromiter(items, first.dtype, len(items)))
        if type(first) is np.ndarray and (column := _arrays(items)) is not None:
            return column
        if structure.is_nested(first) and _have_one_outline(items):
            groups = zip(*map(structure.children, items), strict=True)
            parts = [_column_of(group, is_shared) for group in groups]
            return Struct(structure.rebuild(first, [None] * len(parts)), parts, len(items))
    return Objects(list(items), is_shared)


def _have_one_outline(containers: Sequence[Any]) -> bool:
    return len(set(map(tuple if isinstance(containers[0], dict) else len, containers))) == 1


def _arrays(arrays: Sequence[Any]) -> Column | None:
    layouts = {(array.dtype, array.shape[1:], array.ndim) for array in arrays}
    dtype, inner_shape, rank = layouts.pop()
    if layouts or not rank:
        return None
    values, lengths = np.concatenate(arrays, dtype=dtype), list(map(len, arrays))
    if min(lengths) == max(lengths):
        return Dense(values.reshape(len(arrays), lengths[0], *inner_shape))
    return Lists(Dense(values), splits_of(lengths))
