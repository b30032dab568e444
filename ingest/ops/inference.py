"""Features that are inferred from the first records of a pipeline."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from typing import Any

import numpy as np

from ingest.engine.context import Context, Scope
from ingest.engine.node import Node
from ingest.engine.traversal import Traversal
from ingest.formats.example import ExampleParser, SequenceParser
from ingest.formats.parser import Parser, records_in
from ingest.formats.survey import survey
from ingest.values.spans import Spans

SAMPLE_RECORDS, SAMPLE_BYTES = 10_000, 32 << 20
_MOST_ERRORS = 100


class Inference:
    """The parser for the records of `source`, which is made once, at its first use."""

    def __init__(self, source: Node) -> None:
        self._source = source
        self._parser: Parser | None = None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        # Without the parser, so that a cache sees one plan before and after the first use.
        return type(self), (self._source,)

    def __str__(self) -> str:
        return "inferred"

    def parser(self, context: Context) -> Parser | None:
        """None if the source gives no record."""
        with self._lock:
            if self._parser is None and (sample := list(self._sample(context))):
                features, lists = survey(sample).specs()
                self._parser = (
                    SequenceParser(features, lists, complete=True)
                    if lists
                    else ExampleParser(features, complete=True)
                )
            return self._parser

    def _sample(self, context: Context) -> Iterator[Spans]:
        """The same records, however they are cut into chunks."""
        probe = Context(
            context.settings,
            Scope(context.scope),
            context.storage_options,
            probing=True,
            skip_damage=context.skip_damage,
        )
        traversal = Traversal(self._source, probe, None)
        rows = size = errors = 0
        try:
            while rows < SAMPLE_RECORDS and size < SAMPLE_BYTES and errors < _MOST_ERRORS:
                if not traversal.cursor.fill(1, 1 + rows // 4):
                    # The pass that follows meets each error again, and raises it in its place.
                    if traversal.cursor.take_error() is None:
                        return
                    errors += 1
                    continue
                records, _ = records_in(traversal.cursor.take(traversal.cursor.in_hand))
                errors += not len(records)
                sizes = size + np.cumsum(records.lengths)
                count = min(int(np.searchsorted(sizes, SAMPLE_BYTES)) + 1, SAMPLE_RECORDS - rows)
                if count := min(count, len(records)):
                    rows, size = rows + count, int(sizes[count - 1])
                    yield records.slice(0, count)
        finally:
            traversal.close()
