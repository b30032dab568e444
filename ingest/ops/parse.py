"""Parsing records in a pipeline."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ingest.engine.context import Context
from ingest.engine.node import TUNING, UNLIMITED, Learn, Reader, Unary
from ingest.engine.transform import Outcome, Transform
from ingest.errors import InvalidArgumentError
from ingest.formats.example import Parser, records_in
from ingest.ops.inference import Inference
from ingest.values.columns import Column, Objects
from ingest.values.specs import TensorSpec
from ingest.values.structure import map_structure


@dataclass(frozen=True, eq=False, repr=False)
class Parse(Unary):
    """Parses records, or batches of them. `align` is the size of a batch that follows."""

    features: Parser | Inference
    align: int | None = field(default=None, metadata=TUNING)

    @property
    def spec_reads(self) -> bool:
        return isinstance(self.features, Inference)

    def spec(self, learn: Learn) -> Any:
        records = self.input.spec(learn)
        is_known = isinstance(records, TensorSpec) and records.shape.rank in (0, 1)
        parser = self._parser(Context()) if is_known else None
        if parser is None:
            return learn(self)
        if not records.shape.rank:
            return parser.spec()
        return map_structure(lambda spec: spec.batched(records.shape[0]), parser.spec())

    def cardinality(self) -> int:
        return self.input.cardinality()

    def open(self, context: Context, state: Any) -> Reader:
        parser = self._parser(context)
        return Transform(
            self.input,
            context,
            state,
            _Parsing(parser).parse,
            threads=context.settings.cores,
            user_code=False,
            align=self.align or 1,
            max_rows=max(1, 2 * context.settings.chunk_bytes // parser.row_bytes) if parser else 1,
        )

    def _parser(self, context: Context) -> Parser | None:
        features = self.features
        return features.parser(context) if isinstance(features, Inference) else features


class _Parsing:
    """Takes fewer rows at a time after an error, which wastes the work on the rows behind it."""

    def __init__(self, parser: Parser | None) -> None:
        self._parser, self._rows = parser, UNLIMITED

    def parse(self, chunk: Column) -> Outcome:
        rows = self._rows
        outcome = parse_chunk(self._parser, chunk.slice(0, rows) if rows < len(chunk) else chunk)
        self._rows = 2 * outcome.used + 16 if outcome.error else max(rows, 4 * outcome.used)
        return outcome


def parse_chunk(parser: Parser | None, chunk: Column) -> Outcome:
    """Parse a chunk of records, or of batches of them, up to the first that does not fit."""
    records, splits = records_in(chunk)
    used = len(records) if splits is None else len(splits) - 1
    if not used:
        found = f"{chunk.slice(0, 1).rows()[0]!r:.60}"
        message = f"parse takes serialized Examples as bytes, or batches of them, not {found}"
        return Outcome(Objects([]), 0, InvalidArgumentError(message))
    if parser is None:
        message = "a look at the input found no record to infer features from; pass features"
        return Outcome(Objects([]), 0, InvalidArgumentError(message))
    parsed, error = parser.parse(records)
    if splits is None:
        return Outcome(parsed, len(parsed), error)
    if error is not None:
        used = int(np.searchsorted(splits, len(parsed), "right")) - 1
        parsed, splits = parsed.slice(0, int(splits[used])), splits[: used + 1]
    return Outcome(parser.batch(parsed, splits), used, error)
