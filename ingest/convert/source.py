"""What every input format provides."""

from __future__ import annotations

import contextlib
import io
import itertools
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

from ingest.convert.options import Options
from ingest.corpus.shards import ShardRange
from ingest.errors import DataLossError
from ingest.formats.decoding import FileFormat
from ingest.formats.manifest import Manifest
from ingest.storage.files import StoredFile
from ingest.values.columns import Column
from ingest.values.dtypes import Array

# A pyarrow RecordBatch, or Spans of records that are copied as they are.
Batch: TypeAlias = Any
Item = TypeVar("Item")
BATCH_BYTES = 4 << 20


class Part(NamedTuple):
    """A stretch of the input that is read from its start, without what comes before it."""

    name: str
    rows: int
    size: int
    place: Any = None


class Source(ABC):
    """Rows, in parts that can each be read anywhere.

    `schema` is a pyarrow Schema, or None for records that are copied. `notes` are for the user.
    `listed` has what the manifest says of each URL.
    """

    schema: Any = None

    def __init__(
        self,
        urls: Sequence[str],
        options: Options,
        manifest: Manifest | None = None,
        listed: Sequence[ShardRange] = (),
    ):
        self.urls, self.options, self.manifest = list(urls), options, manifest
        self.listed = {part.url: part for part in listed}
        self.parts: list[Part] = []
        self.notes: list[str] = []

    @abstractmethod
    def batches(self, part: Part) -> Iterator[Batch]: ...

    def read(self, part: Part) -> Iterator[Batch]:
        """The batches of `part`, which must have the rows that the survey counted."""
        rows, last = 0, None
        # The last batch waits, so that nobody takes all the rows and misses the verdict.
        for batch in filter(len, self.batches(part)):
            if (rows := rows + len(batch)) > part.rows:
                break
            if rows < part.rows:
                yield batch
            else:
                last = batch
        if rows != part.rows:
            raise DataLossError(
                f"it should have {part.rows:,} rows, but has "
                f"{'more' if rows > part.rows else rows}; it has changed since they were counted",
                part.name,
            )
        if last is not None:
            yield last

    def starts(self) -> list[int]:
        """The number of each part's first row, and then the number of all rows."""
        return [0, *itertools.accumulate(part.rows for part in self.parts)]

    def between(self, start: int, stop: int) -> Iterator[Batch]:
        for part, first in zip(self.parts, self.starts(), strict=False):
            low, high = max(start - first, 0), min(stop - first, part.rows)
            if low < high:
                rows = Rows(self.read(part))
                deque(rows.take(low), 0)
                yield from rows.take(high - low)


class FileSource(Source):
    """Input files. `survey` runs once for each, anywhere, and then `settle` makes it readable."""

    reads_folders = False

    @abstractmethod
    def survey(self, url: str) -> tuple[list[Part], Any]:
        """The parts of one file, and what `settle` has to know about it."""

    def settle(self, findings: list[Any]) -> None:
        """Decide on the schema, if there is to be one."""


class Rows:
    """Hands out the rows of a stream of batches, by count or by size."""

    def __init__(self, batches: Iterable[Batch]) -> None:
        self._batches = filter(len, batches)
        self._held: Batch = None

    def peek(self) -> Batch:
        """The next batch or what is left of it, or None at the end."""
        if self._held is None:
            self._held = next(self._batches, None)
        return self._held

    def _cut(self, count: int) -> Batch:
        whole, self._held = self._held, None
        if count >= len(whole):
            return whole
        self._held = _sliced(whole, count, len(whole))
        return _sliced(whole, 0, count)

    def take(self, count: int) -> Iterator[Batch]:
        while count and self.peek() is not None:
            piece = self._cut(count)
            count -= len(piece)
            yield piece

    def fit(self, size: int, ends_of: Callable[[Batch], Array]) -> Iterator[Batch]:
        """As many rows as fit in `size` bytes, and at least one."""
        room = size
        while self.peek() is not None:
            ends = ends_of(self._held)
            count = max(int(ends.searchsorted(room, "right")), room == size)
            if not count:
                return
            room -= max(int(ends[count - 1]), 1)
            yield self._cut(count)


def _sliced(batch: Batch, start: int, stop: int) -> Batch:
    return batch.slice(start, stop) if isinstance(batch, Column) else batch[start:stop]


def groups_of(
    items: Iterable[Item], size_of: Callable[[Item], int], size: int
) -> Iterator[list[Item]]:
    """Runs of `items`, each ending as soon as it has reached `size`."""
    group, total = [], 0
    for item in items:
        group.append(item)
        total += size_of(item)
        if total >= size:
            yield group
            group, total = [], 0
    if group:
        yield group


def rows_per_batch(row_bytes: float) -> int:
    return max(1, min(1 << 16, int(BATCH_BYTES / max(row_bytes, 1))))


class SeekableFile(io.RawIOBase):
    """A stored file for libraries that want a file object. It fetches no more than is read."""

    def __init__(self, url: str, options: Options) -> None:
        self._ranges = StoredFile(url, options.storage_options).open_ranges()
        self._offset = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        base = self._ranges.size if whence == io.SEEK_END else self._offset * whence
        self._offset = max(0, base + offset)
        return self._offset

    def read(self, size: int = -1) -> bytes:
        rest = self._ranges.size - self._offset
        size = rest if size < 0 else min(size, rest)
        data = self._ranges.read(self._offset, size).tobytes() if size > 0 else b""
        self._offset += len(data)
        return data

    def close(self) -> None:
        if not self.closed and hasattr(self, "_ranges"):
            self._ranges.close()
        super().close()


def decoded(file_format: FileFormat, url: str, options: Options) -> Iterator[Any]:
    """The chunks of one file."""
    decoder = file_format.open(StoredFile(url, options.storage_options), BATCH_BYTES, None)
    with contextlib.closing(decoder):
        while (chunk := decoder.read()) is not None:
            yield chunk
