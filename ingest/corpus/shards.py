"""Reading shards whose record counts are known, and holding them to those counts."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field
from typing import Any, NamedTuple, cast

import numpy as np

from ingest.engine.context import Context
from ingest.engine.cursor import Cursor
from ingest.engine.damage import keep_fatal
from ingest.engine.node import HIDDEN, Learn, Node, Reader
from ingest.errors import DataLossError, FailedPreconditionError, NotFoundError, OpError
from ingest.formats.manifest import HEAD_BYTES, MANIFEST_NAME, Manifest, Shard, tail_digest
from ingest.formats.tfrecord import TFRecordFormat
from ingest.ops.files import ReadFile
from ingest.ops.interleave import Cycling
from ingest.ops.sources import Range
from ingest.storage.folders import Folder
from ingest.storage.output import TAIL_BYTES
from ingest.storage.urls import redact
from ingest.values.columns import Column
from ingest.values.spans import RECORD, Spans
from ingest.values.specs import TensorSpec


class ShardRange(NamedTuple):
    """The records from `start` to `stop` of a shard in `folder`.

    `manifest_id` is that of the manifest which lists the shard. Without one, only the shard's name
    and its number of records are known.
    """

    folder: Folder
    shard: Shard
    start: int
    stop: int
    manifest_id: str | None = None

    @property
    def url(self) -> str:
        return self.folder.url_of(self.shard.name)

    def check_size(self, size: int | None) -> None:
        if self.manifest_id and size not in (None, self.shard.size):
            how = "is cut short" if size and size < self.shard.size else "has changed"
            raise DataLossError(
                f"the shard {how}: it has {size:,} bytes, but the manifest says "
                f"{self.shard.size:,}; copy it again",
                redact(self.url),
            )

    def check_count(self, seen: int, has_ended: bool) -> None:
        expected = self.shard.records
        if has_ended and seen < expected:
            cause = f"the shard is cut short: it holds {seen:,} of its {expected:,} records"
            raise DataLossError(f"{cause}; copy it again", redact(self.url))
        if seen > expected:
            cause = f"the shard holds more than its {expected:,} records"
            raise DataLossError(cause, redact(self.url))

    def check_version(self) -> None:
        """Once the file is open: raise unless it is the one that the manifest lists."""
        if self.manifest_id is None:
            return
        try:
            head = self.folder.read_range(MANIFEST_NAME, 0, HEAD_BYTES)
        except NotFoundError:
            head = b""
        if self.manifest_id.encode() not in head:
            raise FailedPreconditionError(
                f"the corpus in {redact(self.folder.url)} has been replaced since ingest.read "
                "opened it; call that again"
            )
        size = self.shard.size
        tail = self.folder.read_range(self.shard.name, max(size - TAIL_BYTES, 0), size)
        if tail_digest(tail) != self.shard.tail:
            raise DataLossError(
                "the shard is not the one that the manifest lists: it is damaged, or comes from "
                "another version of the corpus; copy it again",
                redact(self.url),
            )


def whole_shards(folder: Folder, manifest: Manifest) -> list[ShardRange]:
    return [ShardRange(folder, it, 0, it.records, manifest.id) for it in manifest.shards]


@dataclass(frozen=True, eq=False, repr=False)
class ReadShards(Cycling):
    """The records of the `ranges` whose indices are the input. `digest` stands for them all."""

    digest: str
    ranges: list[ShardRange] = field(metadata=HIDDEN)

    @classmethod
    def of(cls, ranges: list[ShardRange]) -> ReadShards:
        places = [(*part.shard, part.start, part.stop) for part in ranges]
        digest = hashlib.sha256(repr(places).encode()).hexdigest()[:16]
        return cls(Range(range(len(ranges)), np.dtype(np.int64)), 1, 1, digest, ranges)

    @property
    def record_counts(self) -> list[int]:
        """How many records each range gives, known without reading any."""
        return [part.stop - part.start for part in self.ranges]

    def spec(self, learn: Learn) -> Any:
        return TensorSpec((), bytes)

    def cardinality(self) -> int:
        return sum(self.record_counts)

    def inner_plan(self, element: Column) -> Node:
        return ReadRange(self.ranges[element.rows()[0]])

    def open(self, context: Context, state: Any) -> Reader:
        try:
            check_listing(self.ranges)
        except OpError as error:
            keep_fatal(error)
            raise
        return super().open(context, state)


def check_listing(ranges: list[ShardRange]) -> None:
    """Fail now, and not hours later when the shard is reached."""
    listed: dict[str, dict[str, int | None]] = {}
    for part in ranges:
        folder = part.folder
        if not folder.can_be_listed:
            continue
        if folder.url not in listed:
            listed[folder.url] = folder.sizes()
        if part.shard.name not in listed[folder.url]:
            raise NotFoundError(
                f"{redact(part.url)}: this shard of {part.shard.records:,} records is missing"
            )
        part.check_size(listed[folder.url][part.shard.name])


@dataclass(frozen=True, eq=False, repr=False)
class ReadRange(Node):
    part: ShardRange = field(metadata=HIDDEN)

    def open(self, context: Context, state: Any) -> Reader:
        return _RangeReader(self.part, context, state)


class _RangeReader(Reader):
    """`seen` counts the shard's records so far, and is None after an error or the end."""

    _seen: int | None

    def __init__(self, part: ShardRange, context: Context, state: Any) -> None:
        position, self._seen = state or (None, 0)
        file = ReadFile(part.url, TFRecordFormat(None), part.folder.options)
        self._part, self._source = part, Cursor(file, context, position)
        self._skips_damage, self._is_checked = context.skip_damage, False

    def read(self, demand: int) -> Column | None:
        part, seen = self._part, self._seen
        is_partial = part.stop < part.shard.records
        if seen is None or (is_partial and seen >= part.stop):
            return None
        self._seen = None
        chunk = self._source.read(demand + max(part.start - seen, 0))
        try:
            if not self._is_checked:
                part.check_version()
                self._is_checked = True
            part.check_count(seen, has_ended=chunk is None and not self._skips_damage)
        except OpError as error:
            keep_fatal(error)
            raise
        if chunk is None:
            return None
        # By number and not by count, so that a record lost to damage moves no boundary.
        numbers = cast(Spans, chunk).table[:, RECORD]
        start, stop = numbers.searchsorted([part.start, part.stop]).tolist()
        if not is_partial:
            stop = min(len(chunk), part.stop - seen)
        if not is_partial or numbers[-1] + 1 < part.stop:
            self._seen = seen + len(chunk)
        return chunk.slice(min(start, stop), stop)

    def state(self) -> Any:
        return self._source.position(), self._seen

    def close(self) -> None:
        self._source.close()
