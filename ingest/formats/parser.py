"""What every parser provides, and the records in a chunk that it is given."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, TypeGuard, cast

import numpy as np

from ingest.errors import InvalidArgumentError
from ingest.values.columns import Column, Lists, Struct
from ingest.values.composite import splits_of
from ingest.values.dtypes import STRING, Array
from ingest.values.spans import Spans


class Parser(ABC):
    """Turns records into columns of values. A record takes about `row_bytes` in those."""

    row_bytes: int

    @abstractmethod
    def spec(self) -> Any: ...

    @abstractmethod
    def _parse(self, records: Spans) -> tuple[Struct, str | None]: ...

    def parse(self, records: Spans) -> tuple[Column, InvalidArgumentError | None]:
        """The features of the records before the first that does not fit, and that one's error."""
        parsed, cause = self._parse(records)
        if cause is None:
            return parsed, None
        place = records.place(len(parsed))
        return parsed, InvalidArgumentError(f"{place}: {cause}" if place else cause)

    def batch(self, parsed: Column, splits: Array) -> Column:
        """The column of the batches between `splits`."""
        return Lists(parsed, splits)


def holds_batches(chunk: Column) -> TypeGuard[Lists]:
    """Whether the elements are vectors of records that need no conversion to be parsed."""
    return isinstance(chunk, Lists) and isinstance(chunk.values, Spans) and chunk.layout != "sparse"


def records_in(chunk: Column) -> tuple[Spans, Array | None]:
    """The records at the start of `chunk`, and their splits if its elements are batches."""
    if isinstance(chunk, Spans):
        return chunk, None
    if holds_batches(chunk):
        return cast(Spans, chunk.values), chunk.splits
    rows = chunk.rows()
    is_batched = isinstance(rows[0], np.ndarray)
    fits = _is_batch if is_batched else _is_record
    rows = rows[: next((index for index, row in enumerate(rows) if not fits(row)), len(rows))]
    if not is_batched:
        return Spans.of_bytes(rows), None
    return Spans.of_bytes([record for row in rows for record in row]), splits_of(
        list(map(len, rows))
    )


def _is_record(value: Any) -> bool:
    return type(value) is bytes


def _is_batch(value: Any) -> bool:
    is_vector = isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype == STRING
    return is_vector and all(map(_is_record, value))
