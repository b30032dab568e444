"""Parsing Examples in a pipeline."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ingest.engine.context import Context
from ingest.engine.node import TUNING, Learn, Reader, Unary
from ingest.engine.transform import Outcome, Transform
from ingest.errors import InvalidArgumentError
from ingest.formats.example import ExampleParser
from ingest.values.columns import Column, Lists, Objects
from ingest.values.composite import splits_of
from ingest.values.dtypes import STRING, Array
from ingest.values.spans import Spans
from ingest.values.specs import TensorSpec
from ingest.values.structure import map_structure


@dataclass(frozen=True, eq=False, repr=False)
class Parse(Unary):
    """Parses records, or batches of them. `align` is the size of a batch that follows."""

    features: ExampleParser
    align: int | None = field(default=None, metadata=TUNING)

    def spec(self, learn: Learn) -> Any:
        records = self.input.spec(learn)
        if not isinstance(records, TensorSpec) or records.shape.rank not in (0, 1):
            return learn(self)
        if not records.shape.rank:
            return self.features.spec()
        return map_structure(lambda spec: spec.batched(records.shape[0]), self.features.spec())

    def cardinality(self) -> int:
        return self.input.cardinality()

    def open(self, context: Context, state: Any) -> Reader:
        return Transform(
            self.input,
            context,
            state,
            self._parse,
            threads=context.settings.cores,
            user_code=False,
            align=self.align or 1,
            max_rows=max(1, 2 * context.settings.chunk_bytes // self.features.row_bytes),
        )

    def _parse(self, chunk: Column) -> Outcome:
        records, splits = _records_in(chunk)
        used = len(records) if splits is None else len(splits) - 1
        if not used:
            found = f"{chunk.slice(0, 1).rows()[0]!r:.60}"
            message = f"parse takes serialized Examples as bytes, or batches of them, not {found}"
            return Outcome(Objects([]), 0, InvalidArgumentError(message))
        parsed, error = self.features.parse(records)
        if splits is None:
            return Outcome(parsed, len(parsed), error)
        if error is not None:
            used = int(np.searchsorted(splits, len(parsed), "right")) - 1
            parsed, splits = parsed.slice(0, int(splits[used])), splits[: used + 1]
        return Outcome(Lists(parsed, splits), used, error)


def _records_in(chunk: Column) -> tuple[Spans, Array | None]:
    """The records at the start of `chunk`, and their splits if its elements are batches."""
    if isinstance(chunk, Spans):
        return chunk, None
    if isinstance(chunk, Lists) and isinstance(chunk.values, Spans):
        return chunk.values, chunk.splits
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
