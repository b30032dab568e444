"""Comparing what was read back with what was to be written."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from ingest.convert.source import Batch, Rows
from ingest.errors import DataLossError
from ingest.values.spans import Spans


def compare(expected: Iterable[Batch], found: Iterable[Batch], first_row: int) -> None:
    """Raise unless both hold the same rows. `first_row` is for the message."""
    wanted, row = Rows(expected), first_row
    for batch in filter(len, found):
        rest = Rows([batch])
        for piece in wanted.take(len(batch)):
            (other,) = rest.take(len(piece))
            if column := _difference(piece, other):
                pairs = zip(_single_rows(piece), _single_rows(other), strict=True)
                row += next(index for index, pair in enumerate(pairs) if _difference(*pair))
                raise DataLossError(f"--check failed: {column} reads back changed at row {row}")
            row += len(piece)
        if rest.peek() is not None:
            raise DataLossError(f"--check failed: the output has rows to spare from row {row} on")
    if wanted.peek() is not None:
        raise DataLossError(f"--check failed: the output lacks the rows from row {row} on")


def _single_rows(batch: Batch) -> Iterable[Batch]:
    rows = Rows([batch])
    return (row for _ in range(len(batch)) for row in rows.take(1))


def _difference(first: Batch, second: Batch) -> str | None:
    """What differs, if anything does."""
    if isinstance(first, Spans):
        is_same = np.array_equal(first.lengths, second.lengths) and np.array_equal(
            first.packed()[0], second.packed()[0]
        )
        return None if is_same else "a record"
    from ingest.convert.schemas import are_equal  # records are copied without pyarrow

    columns = zip(first.schema.names, first.columns, second.columns, strict=True)
    return next((f"column {name!r}" for name, a, b in columns if not are_equal(a, b)), None)
