"""Examples read in one pass, on the guess that all of them are like the first."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow.compute as pc

from ingest import kernels
from ingest.convert.examples import ExampleSource
from ingest.convert.features import holds_text
from ingest.convert.options import Options
from ingest.convert.records import read_records
from ingest.convert.running import in_order
from ingest.convert.schemas import conformed_batch, is_list
from ingest.convert.source import Batch, Part
from ingest.engine.context import usable_cores
from ingest.engine.node import UNLIMITED
from ingest.errors import InvalidArgumentError
from ingest.values.spans import Spans

_SAMPLE_RECORDS = 1000
# Parsing is faster than any format's writer, so more threads would only hold more memory.
_MOST_THREADS = 4


class GuessedSource(ExampleSource):
    """For records that all have values for the same features. Their number is not known.

    It gives exactly the batches that a survey would lead to, or raises InvalidArgumentError.
    """

    def __init__(self, urls: Sequence[str], options: Options) -> None:
        super().__init__(urls, options)
        sample = [it.slice(0, min(len(it), _SAMPLE_RECORDS)) for it in self._chunks(1)]
        schema, self._binary, _ = self.examine(sample)
        _expect(bool(schema.features) and not schema.feature_lists)
        for feature in schema.features.values():
            _expect(feature.lengths.count == schema.records and not feature.lengths.empty)
        self._entries = len(schema.features)
        self.settle([(schema, self._binary)])
        self.parts = [Part("", UNLIMITED, 0)]

    def _chunks(self, count: int | None = None) -> Iterator[Spans]:
        chunks = (chunk for url in self.urls for chunk in read_records(url, self.options))
        return itertools.islice(chunks, count)

    def read(self, part: Part) -> Iterator[Batch]:
        decode = self.decoder()

        def checked(records: Spans) -> Any:
            # If each known feature has values, there is no entry left for an unknown one.
            batch = decode(records)
            _expect(kernels.survey.all_have_entries(records.table, self._entries))
            for name, array in zip(batch.schema.names, batch.columns, strict=True):
                _expect(not is_list(array.type) or pc.min(pc.list_value_length(array)).as_py())
                _expect((False, name) in self._binary or holds_text(array))
            return conformed_batch(batch, self.schema)

        threads = min(usable_cores(), _MOST_THREADS)
        return in_order(checked, self._chunks(), threads, threads)


def _expect(holds: bool) -> None:
    if not holds:
        raise InvalidArgumentError("the records are not all alike")
