"""Parsing records in a pipeline."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ingest.engine.context import Context
from ingest.engine.node import HIDDEN, TUNING, UNLIMITED, Learn, Node, Reader, Unary
from ingest.engine.transform import Outcome, Transform
from ingest.errors import InvalidArgumentError
from ingest.formats.parser import Parser, holds_batches, records_in
from ingest.ops.inference import Inference
from ingest.ops.parse_functions import ParseFunction, recognise
from ingest.values.columns import Column, Lists, Objects, Struct
from ingest.values.compact import LARGE_STRING_BYTES, has_large_strings
from ingest.values.spans import Spans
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
        row_bytes = (parser.row_bytes if parser else 1) * getattr(self.input, "batch_size", 1)
        return Transform(
            self.input,
            context,
            state,
            _Backoff(functools.partial(self._work, parser)).run,
            threads=context.settings.cores,
            user_code=False,
            align=self.align or 1,
            max_rows=max(1, 2 * context.settings.chunk_bytes // row_bytes),
        )

    def _parser(self, context: Context) -> Parser | None:
        features = self.features
        return features.parser(context) if isinstance(features, Inference) else features

    def _work(self, parser: Parser | None, chunk: Column) -> Outcome:
        return parse_chunk(parser, chunk)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ParseInMap(Parse):
    """A map whose function only parses. `call` runs that on chunks that are not plain records."""

    function: ParseFunction = field(metadata=HIDDEN)
    call: Callable[[Column], Outcome] = field(metadata=HIDDEN)

    @classmethod
    def of(cls, source: Node, function: Any, call: Callable[[Column], Outcome]) -> Node | None:
        found = recognise(function)
        return found and cls(source, found.parser, function=found, call=call)

    def spec(self, learn: Learn) -> Any:
        return self.function.spec(self.input.spec(learn)) or learn(self)

    def _work(self, parser: Parser | None, chunk: Column) -> Outcome:
        is_batched = holds_batches(chunk)
        if not (self.function.takes_batches if is_batched else isinstance(chunk, Spans)):
            return self.call(chunk)
        parsed, used, error = parse_chunk(parser, chunk)
        parsed = self._arranged(parsed)
        # A ragged feature of one record is a plain array, and is batched like one.
        if not is_batched and any(type(spec) is not TensorSpec for spec in self._specs):
            parsed = Objects(parsed.rows())
        return Outcome(parsed, used, error)

    @functools.cached_property
    def _specs(self) -> list[Any]:
        return list(self.function.parser.spec().values())

    def _arranged(self, parsed: Any) -> Column:
        if isinstance(parsed, Lists):
            return Lists(self._arranged(parsed.values), parsed.splits)
        columns = dict(zip(parsed.like, parsed.columns, strict=True))
        return Struct.of(map_structure(columns.get, self.function.arrangement), len(parsed))


class _Backoff:
    """Takes fewer rows at a time after an error, which wastes the work on the rows behind it."""

    def __init__(self, work: Callable[[Column], Outcome]) -> None:
        self._work, self._rows = work, UNLIMITED

    def run(self, chunk: Column) -> Outcome:
        rows = self._rows
        outcome = self._work(chunk.slice(0, rows) if rows < len(chunk) else chunk)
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
    if records.nbytes >= LARGE_STRING_BYTES * len(records) and has_large_strings(parsed):
        # Their `bytes` are made while the block is in the CPU's cache, and it is free at once.
        parsed = parsed.detach()
    if splits is None:
        return Outcome(parsed, len(parsed), error)
    if error is not None:
        used = int(np.searchsorted(splits, len(parsed), "right")) - 1
        parsed, splits = parsed.slice(0, int(splits[used])), splits[: used + 1]
    return Outcome(parser.batch(parsed, splits), used, error)
