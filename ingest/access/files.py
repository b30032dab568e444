"""The records of indexed files as one table."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ingest import kernels
from ingest.access.tables import Table
from ingest.engine.transform import Outcome
from ingest.errors import DataLossError
from ingest.formats.framing import FRAMING_BYTES
from ingest.formats.index import Index
from ingest.formats.tfrecord import count_sound
from ingest.storage.checksums import block_crc
from ingest.storage.compression import PLAIN
from ingest.storage.files import StoredFile, for_each_file
from ingest.storage.inflated import inflated_copy
from ingest.storage.scattered import ScatteredReader
from ingest.storage.urls import is_local
from ingest.values.columns import address_of
from ingest.values.composite import splits_of
from ingest.values.dtypes import Array
from ingest.values.spans import ADDRESS, FILE, LENGTH, OFFSET, RECORD, Spans, file_number

_CR = ord("\r")
# What a remote record counts as in a chunk's size, since each may be a request of its own.
_REQUEST_BYTES = 1 << 14


class FilePart(NamedTuple):
    """The records from `start` to `stop` of a file."""

    file: StoredFile
    index: Index  # type: ignore[assignment]
    start: int
    stop: int


class FileTable(Table):
    """The `parts` are all of TFRecord files, or all of text files."""

    def __init__(self, parts: Sequence[FilePart]) -> None:
        self._names = [part.file.name for part in parts]
        self._numbers = np.array(list(map(file_number, self._names)), np.int64)
        self._splits = splits_of([part.stop - part.start for part in parts])
        self._first_records = np.array([part.start for part in parts], np.int64)
        self._line_ends = np.array([part.index.line_end or 0 for part in parts], np.uint8)
        # Each part has one offset more than records.
        offsets = [part.index.offsets[part.start : part.stop + 1] for part in parts]
        self._offsets = np.concatenate([np.empty(0, np.int64), *offsets])
        # Where each part's offsets point: its file, until that is swapped for an inflated copy.
        self._contents = [part.file for part in parts]
        self._compressed = {
            number: (file, index.compression, int(index.offsets[-1]))
            for number, (file, index, _, _) in enumerate(parts)
            if index.compression != PLAIN and index.records
        }
        self._reader = ScatteredReader(self._contents)
        self.size = int(self._splits[-1])
        self.row_bytes = sum(int(each[-1] - each[0]) for each in offsets) / max(self.size, 1)
        if any(it.index.compression == PLAIN and not is_local(it.file.url) for it in parts):
            self.row_bytes = max(self.row_bytes, _REQUEST_BYTES)

    def take(self, indices: Array) -> Outcome:
        files = np.searchsorted(self._splits, indices, "right") - 1
        entries = indices + files
        offsets = self._offsets[entries]
        splits = splits_of(self._offsets[entries + 1] - offsets)
        if self._compressed:
            for_each_file(self._inflate, list(self._compressed.keys() & set(files.tolist())))
        block = self._reader.read(files, offsets, splits)
        table = np.empty((len(indices), 5), np.int64)
        if self._line_ends[0]:
            count = _place_lines(block, splits, self._line_ends[files], table)
        else:
            count = _place_records(block, splits, table)
        table[:, FILE], table[:, OFFSET] = self._numbers[files], offsets
        table[:, RECORD] = indices + (self._first_records - self._splits[:-1])[files]
        error = None
        if count < len(table):
            cause = (
                "the record fails its checksum, or is not where the index says; `ingest verify` "
                "finds damage, and `ingest index` builds the index anew"
            )
            error = DataLossError(cause, self._names[files[count]], *table[count, RECORD:].tolist())
        return Outcome(Spans.within(block, table[:count]), count, error)

    def _inflate(self, number: int) -> None:
        if source := self._compressed.get(number):
            self._contents[number] = StoredFile(inflated_copy(*source))
            self._compressed.pop(number, None)

    def close(self) -> None:
        self._reader.close()


def _place_records(block: Array, splits: Array, table: Array) -> int:
    """Point `table` at the payloads. Returns how many come before the first unsound one."""
    count, _ = kernels.framing.frame(block, table, 0, 0, 0)
    misfits = np.flatnonzero(table[:count, LENGTH] + FRAMING_BYTES != np.diff(splits[: count + 1]))
    count = int(misfits[0]) if len(misfits) else count
    if block_crc(block[: splits[count]].data):
        return count_sound(block, splits[1 : count + 1])
    return count


def _place_lines(block: Array, splits: Array, line_ends: Array, table: Array) -> int:
    starts, stops = splits[:-1], splits[1:]
    stops = stops - (block[stops - 1] == line_ends)
    stops = stops - ((stops > starts) & (block[stops - 1] == _CR))
    table[:, ADDRESS], table[:, LENGTH] = address_of(block) + starts, stops - starts
    return len(table)
