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
from ingest.convert.schemas import conformed_batch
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

    It gives exactly the rows and types that a survey would lead to, or raises InvalidArgumentError.
    """

    def __init__(self, urls: Sequence[str], options: Options) -> None:
        super().__init__(urls, options)
        first = itertools.islice(self._chunks(), 1)
        sample = [chunk.slice(0, min(len(chunk), _SAMPLE_RECORDS)) for chunk in first]
        schema, self._binary, _ = self.examine(sample)
        _expect(bool(schema.features) and not schema.feature_lists)
        for feature in schema.features.values():
            _expect(feature.lengths.count == schema.records and not feature.lengths.empty)
        self._entries = len(schema.features)
        self.settle([(schema, self._binary)])
        self.parts = [Part("", UNLIMITED, 0)]

    def _chunks(self) -> Iterator[Spans]:
        for url in self.urls:
            yield from read_records(url, self.options)

    def read(self, part: Part) -> Iterator[Batch]:
        decode, features = self.decoder(), self._surveyed.features
        wanted = {name: features[name] for name in self.schema.names}
        lists = [name for name, it in wanted.items() if it.width != 1]
        texts = [name for name, it in wanted.items() if "string" in it.kinds]
        texts = [name for name in texts if (False, name) not in self._binary]

        def checked(records: Spans) -> Any:
            # If each known feature has values, there is no entry left for an unknown one.
            batch = decode(records)
            _expect(kernels.survey.all_have_entries(records.table, self._entries))
            _expect(all(pc.min(pc.list_value_length(batch[name])).as_py() for name in lists))
            _expect(all(holds_text(batch[name]) for name in texts))
            return conformed_batch(batch, self.schema)

        threads = min(usable_cores(), _MOST_THREADS)
        return in_order(checked, self._chunks(), threads, threads)


def _expect(holds: bool) -> None:
    if not holds:
        raise InvalidArgumentError("the records are not all alike")
