"""Columns that later operators cannot tell from the results of a call for each row."""

from __future__ import annotations

import numpy as np

from ingest.values.columns import Column, Dense, Lists, Objects, Struct
from ingest.values.spans import Spans


def is_plain(column: Column) -> bool:
    """Whether the elements are numbers, bytes, arrays of those, or sparse vectors."""
    column = column.values if isinstance(column, Lists) else column
    return isinstance(column, Spans) or (
        isinstance(column, Dense) and column.array.dtype.kind in "biuf"
    )


def as_returned(column: Column) -> Column:
    """The same elements, which batch as they would if a function had returned each."""
    if isinstance(column, Struct):
        return Struct(column.like, list(map(as_returned, column.columns)), len(column))
    if not is_plain(column):
        return Objects(column.shared().rows())
    if isinstance(column, Dense):
        return Dense(np.ascontiguousarray(column.array))
    if isinstance(column, Lists) and column.layout != "sparse":
        return Lists(column.values, column.splits)  # a ragged feature of one record is an array
    return column
