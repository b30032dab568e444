"""Going through records to learn their schema."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ingest import kernels
from ingest.errors import InvalidArgumentError
from ingest.formats.schema import DTYPE_NAMES, FeatureSchema, Lengths, Schema
from ingest.values.columns import Dense, address_of
from ingest.values.dtypes import Array
from ingest.values.spans import Spans

MOST_FEATURES = 1_000_000


class Key(NamedTuple):
    is_list: bool
    name: str


class Values(NamedTuple):
    """All of one feature's values of one dtype in a chunk."""

    key: Key
    dtype: str
    column: Dense | Spans


def as_example(record: bytes) -> Any:
    """The record as a SequenceExample message, or None if it is of another type.

    Protobuf reads nearly any message as an Example, by ignoring what does not fit. Here every
    field has to fit. An Example comes back as the `context`.
    """
    from google.protobuf.message import DecodeError

    from ingest.formats.protos.example_pb2 import SequenceExample, SequenceExampleEntries

    try:
        entries: Any = SequenceExampleEntries.FromString(record)
        size = entries.ByteSize()
        entries.DiscardUnknownFields()
        # A message that nests Examples reads as entries with no value and a binary key.
        # Every key is decoded, since an old protobuf lets one pass that is not UTF-8.
        fits = size == entries.ByteSize() and all(
            entry.key.decode().isprintable() or entry.HasField("value")
            for entry in (*entries.features.entry, *entries.feature_lists.entry)
        )
        return SequenceExample.FromString(record) if fits else None
    except (DecodeError, UnicodeDecodeError):
        return None


def _keys_of(example: Any) -> list[Key]:
    return [Key(False, name) for name in sorted(example.context.feature)] + [
        Key(True, name) for name in sorted(example.feature_lists.feature_list)
    ]


class _KeyTables:
    """Numbers for keys, and the hash tables in which the kernels look them up."""

    def __init__(self) -> None:
        self.numbers: dict[Key, int] = {}
        self.tables = np.full((2, 64, 5), -1, np.int64)
        self._names: list[Spans] = []

    def add(self, keys: Iterable[Key]) -> None:
        new = [key for key in keys if key not in self.numbers]
        if len(self.numbers) + len(new) > MOST_FEATURES:
            raise InvalidArgumentError(
                f"the records have over {MOST_FEATURES:,} different feature names, which is the "
                "limit for a schema; name the features that you need"
            )
        for key in new:
            self.numbers[key] = len(self.numbers)
        if 2 * len(self.numbers) > self.tables.shape[1]:
            self.tables = np.full((2, 1 << (2 * len(self.numbers)).bit_length(), 5), -1, np.int64)
            new, self._names = list(self.numbers), []
        for is_list, table in enumerate(self.tables):
            if own := [key for key in new if key.is_list == is_list]:
                self._names.append(Spans.of_bytes([key.name.encode() for key in own]))
                numbers = np.array([self.numbers[key] for key in own], np.int64)
                kernels.example.index_keys(self._names[-1].table, numbers, table)


class Survey:
    """Learns the schema of the chunks that are added to it, on one thread."""

    def __init__(self) -> None:
        self._keys = _KeyTables()
        self._seen = np.zeros(1, np.int64)
        self._tallies = np.zeros((0, 5), np.int64)
        self._notes = np.empty((256, 5), np.int64)
        self._classes = np.zeros(3, np.int64)
        self.foreign_place: str | None = None

    def add(self, records: Spans) -> None:
        self._scan(records, keep_notes=False)

    def add_and_decode(self, records: Spans) -> Iterator[Values]:
        """Add `records` at once, and yield the values of each feature in them."""
        records, used = self._scan(records, keep_notes=True)
        notes = self._notes[:used]
        cells = notes[:, 3].astype(np.min_scalar_type(len(self._tallies)))  # for a radix sort
        return self._values(notes.take(np.argsort(cells, kind="stable"), 0), records)

    def _values(self, notes: Array, records: Spans) -> Iterator[Values]:
        keys = list(self._keys.numbers)
        for group in np.split(notes, np.flatnonzero(np.diff(notes[:, 3])) + 1):
            if not (count := group[:, 2].sum()):
                continue
            number, kind = divmod(int(group[0, 3]), kernels.survey.CELLS)
            if kind == kernels.survey.STEPS:
                continue
            dtype = DTYPE_NAMES[kind]
            values = np.empty((count, 2), np.int64) if dtype == "string" else np.empty(count, dtype)
            kernels.example.decode_lists(group, kind, address_of(values))
            if dtype == "string":
                owners = records.owners[group[:, 4]].repeat(group[:, 2])
                yield Values(keys[number], dtype, Spans(values, owners))
            else:
                yield Values(keys[number], dtype, Dense(values))

    def _scan(self, records: Spans, keep_notes: bool) -> tuple[Spans, int]:
        """Returns the records, rewritten where they had to be, and the number of notes used."""
        kernel, given = kernels.survey, records
        classes = np.zeros(len(records), np.uint8)
        row, used, rewritten = 0, 0, -1
        while True:
            state = self._keys.tables, self._seen, self._tallies, classes, self._notes
            row, status, used = kernel.survey(records.table, row, *state, used, keep_notes)
            if status == kernel.DONE:
                break
            if status == kernel.FULL:
                self._notes = np.concatenate([self._notes] * 2)
                continue
            record = records.slice(row, row + 1).rows()[0]
            example = None if row == rewritten else as_example(record)
            if example is None:
                classes[row] = kernel.PROTOBUF
                row += 1
                continue
            self._make_room(_keys_of(example))
            if records is given:
                records = Spans(records.table.copy(), records.owners.copy())
            usual = Spans.of_bytes([example.SerializeToString()])
            records.table[row, :2], records.owners[row] = usual.table[0], usual.owners[0]
            rewritten = row
        self._classes += np.bincount(classes, minlength=3)
        if self.foreign_place is None and classes.any():
            self.foreign_place = records.place(int(np.argmax(classes != kernel.EXAMPLE)))
        return records, used

    def _make_room(self, keys: list[Key]) -> None:
        self._keys.add(keys)
        count = len(self._keys.numbers)
        if count >= len(self._seen):
            self._seen = np.zeros(2 * count + 1, np.int64)
            more = 2 * count * kernels.survey.CELLS - len(self._tallies)
            self._tallies = np.pad(self._tallies, [(0, more), (0, 0)])

    def schema(self) -> Schema:
        """Of everything added so far, with the features sorted by name."""
        sections: tuple[dict[str, FeatureSchema], ...] = {}, {}
        cells = self._tallies.reshape(-1, kernels.survey.CELLS, 5)
        for key, number in sorted(self._keys.numbers.items()):
            lengths = [Lengths(*tally) for tally in cells[number].tolist()]
            kinds = {
                name: lengths[kind] for kind, name in DTYPE_NAMES.items() if lengths[kind].count
            }
            steps = lengths[kernels.survey.STEPS] if key.is_list else None
            sections[key.is_list][key.name] = FeatureSchema(
                dict(sorted(kinds.items())), lengths[0].count, steps
            )
        examples, protobuf, raw = self._classes.tolist()
        features, lists = sections
        return Schema(examples + protobuf + raw, features, lists, protobuf, raw, self.foreign_place)


def survey(chunks: Iterable[Spans]) -> Schema:
    """The schema of all the records in `chunks`."""
    found = Survey()
    for chunk in chunks:
        found.add(chunk)
    return found.schema()
