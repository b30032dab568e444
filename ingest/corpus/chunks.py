"""From a plan to its chunks, and from chunks to the bytes of a TFRecord file."""

from __future__ import annotations

import contextlib
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future
from typing import Any, Self

from ingest.engine.context import Context, usable_cores
from ingest.engine.node import UNLIMITED, Node
from ingest.engine.threads import Workers
from ingest.engine.traversal import Traversal
from ingest.formats import logical
from ingest.formats.encoding import Framed, encode_examples, frame_records
from ingest.formats.floats import Float64Option
from ingest.formats.logical import Field, Schema
from ingest.formats.shredding import check_names, shred
from ingest.values.columns import Column
from ingest.values.spans import Spans

# The schema of elements that are bytes, each of which is a record as it stands.
RECORDS = Field(logical.BYTES)
_CHUNK_BYTES = 8 << 20
# Each thread holds a chunk, and more of them would only wait for storage.
_MOST_THREADS = 8


def chunks_of(plan: Node) -> Generator[Column, None, None]:
    """One pass over `plan`, which the first error ends."""
    with contextlib.closing(Traversal(plan, Context(), None)) as traversal:
        while (chunk := traversal.read(UNLIMITED)) is not None:
            yield chunk


def encode_chunk(chunk: Column, float64: Float64Option) -> tuple[Spans, Schema]:
    """A record for each of one or more elements, and their schema."""
    schema, features = shred(chunk, float64)
    if schema == RECORDS:
        (feature,) = features.values()
        assert isinstance(feature.values, Spans)
        return feature.values, schema
    return encode_examples(len(chunk), features), schema


def merge_schemas(known: Schema | None, new: Schema, float64: Float64Option) -> Schema:
    """The schema of all elements so far. Raises if they cannot all be read back."""
    if new == known:
        return new
    merged = new if known is None else logical.merge(known, new)
    if merged == Field(logical.BYTES, nullable=True):
        raise logical.mismatch((), "records", "None")
    check_names(merged)
    logical.check_precision(merged, float64)
    return merged


class Encoder:
    """Encodes chunks on all cores, and learns their `schema`. Its `workers` also compress."""

    def __init__(self, float64: Float64Option, schema: Schema | None = None) -> None:
        self._float64, self.schema = float64, schema
        self._cores = min(usable_cores(), _MOST_THREADS)
        self.workers = Workers(self._cores)

    def encode(self, chunks: Iterable[Column]) -> Iterator[Framed]:
        pending: deque[Future[Any]] = deque()
        for chunk in chunks:
            count = len(chunk)
            step = max(1, _CHUNK_BYTES * count // max(chunk.nbytes, 1))
            for start in range(0, count, step):
                part = chunk if step >= count else chunk.slice(start, min(start + step, count))
                pending.append(self.workers.submit(self._frame, part))
                if len(pending) > self._cores:
                    yield self._accept(*pending.popleft().result())
        while pending:
            yield self._accept(*pending.popleft().result())

    def _frame(self, chunk: Column) -> tuple[Framed, Schema]:
        records, schema = encode_chunk(chunk, self._float64)
        return frame_records(records), schema

    def _accept(self, framed: Framed, schema: Schema) -> Framed:
        self.schema = merge_schemas(self.schema, schema, self._float64)
        return framed

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.workers.close()
