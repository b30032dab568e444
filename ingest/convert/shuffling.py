"""A shuffle of more rows than fit in memory.

Each row goes to a bucket at random, and a bucket that is too large is divided in the same way.
Shuffling each bucket in memory then makes every order equally likely.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from crc32c import crc32c

from ingest.convert.source import Batch, Part, SeekableFile, Source, groups_of, rows_per_batch
from ingest.errors import DataLossError
from ingest.storage.atomic import AtomicFile
from ingest.storage.folders import Folder
from ingest.storage.urls import redact
from ingest.values import codec
from ingest.values.columns import concat
from ingest.values.composite import splits_of
from ingest.values.dtypes import Array

BUCKET_BYTES = 64 << 20
_MOST_BUCKETS = 256
_ALIGNMENT = 64

Key = tuple[int, ...]


class _Segment(NamedTuple):
    """Some of a bucket's rows, in a spill file."""

    url: str
    offset: int
    size: int
    rows: int
    checksum: int


class _Records:
    """Spilling Spans."""

    def join(self, batches: list[Batch]) -> Batch:
        return concat(batches)

    def pack(self, batch: Batch) -> bytes:
        return b"".join(codec.encode(type(batch)(batch.table[:, :2], batch.owners)))

    def unpack(self, data: Array) -> Batch:
        return codec.decode(data)


class _Tables:
    """Spilling RecordBatches."""

    def __init__(self, schema: Any) -> None:
        self._schema = schema

    def join(self, batches: list[Batch]) -> Batch:
        import pyarrow as pa

        return pa.Table.from_batches(batches).combine_chunks().to_batches()[0]

    def pack(self, batch: Batch) -> bytes:
        return bytes(batch.serialize())

    def unpack(self, data: Array) -> Batch:
        import pyarrow as pa

        return pa.ipc.read_record_batch(pa.py_buffer(data), self._schema)


def _form_of(source: Source) -> _Records | _Tables:
    return _Records() if source.schema is None else _Tables(source.schema)


class Buckets(Source):
    """Spilled rows. A part is a bucket, which is read in a random order if `is_final`."""

    is_final = False

    def __init__(self, source: Source) -> None:
        super().__init__(source.urls, source.options, source.manifest)
        self.schema = source.schema
        self.form = _form_of(source)

    def _load(self, segments: list[_Segment]) -> Iterator[Array]:
        for url, group in itertools.groupby(segments, lambda segment: segment.url):
            with SeekableFile(url, self.options) as file:
                for segment in group:
                    file.seek(segment.offset)
                    data = file.read(segment.size)
                    if crc32c(data) != segment.checksum:
                        raise DataLossError("a spill file fails its checksum", redact(url))
                    yield np.frombuffer(data, np.uint8)

    def _load_together(self, segments: list[_Segment]) -> Iterator[Array]:
        # malloc gives a block this large back. Of small ones, each thread would keep a bucketful.
        starts = splits_of([it.size + -it.size % _ALIGNMENT for it in segments])
        block = np.empty(max(starts[-1], BUCKET_BYTES), np.uint8)
        for start, data in zip(starts, self._load(segments), strict=False):
            block[start : start + len(data)] = data
            yield block[start : start + len(data)]

    def batches(self, part: Part) -> Iterator[Batch]:
        key, segments = part.place
        if not self.is_final:
            yield from map(self.form.unpack, self._load(segments))
            return
        whole = self.form.join(list(map(self.form.unpack, self._load_together(segments))))
        order = _random(self, 0, len(key), *key).permutation(len(whole))
        step = rows_per_batch(part.size / part.rows)
        for start in range(0, len(order), step):
            yield whole.take(order[start : start + step])


def _random(source: Source, *stream: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(source.options.seed, spawn_key=stream))


@dataclass(frozen=True)
class Scatter:
    """A unit of work: deal some parts out to the buckets below `key`, in one spill file."""

    parts: list[Part]
    key: Key
    number: int
    buckets: int
    url: str

    def run(self, source: Source, advance: Callable[[int], None]) -> dict[Key, list[_Segment]]:
        form = _form_of(source)
        random = _random(source, 1, self.number, len(self.key), *self.key)
        found: dict[Key, list[_Segment]] = defaultdict(list)
        offset = 0
        batches = (batch for part in self.parts for batch in source.read(part))
        with AtomicFile(self.url, source.options.storage_options) as file:
            for group in groups_of(batches, lambda batch: batch.nbytes, BUCKET_BYTES // 2):
                rows = form.join(group)
                for bucket, chosen in _deal(random, len(rows), self.buckets):
                    data = form.pack(rows.take(chosen))
                    file.write(data)
                    segment = _Segment(self.url, offset, len(data), len(chosen), crc32c(data))
                    found[*self.key, bucket].append(segment)
                    offset += len(data)
                advance(len(rows))
        return found


def _deal(random: np.random.Generator, rows: int, buckets: int) -> Iterator[tuple[int, Array]]:
    drawn = (random.random(rows) * buckets).astype(np.uint8)
    splits = splits_of(np.bincount(drawn, minlength=buckets))
    groups = np.split(np.argsort(drawn, kind="stable"), splits[1:-1])
    return ((bucket, group) for bucket, group in enumerate(groups) if len(group))


def _buckets_for(size: int) -> int:
    return min(_MOST_BUCKETS, 2 * size // BUCKET_BYTES + 1)


def shuffled(
    source: Source, spill: Folder, run: Callable[[Source, list[Scatter]], list[Any]]
) -> Source:
    """The rows of `source` in a random order. `run` returns the results of units."""
    buckets, count = Buckets(source), _buckets_for(sum(part.size for part in source.parts))
    names = (spill.url_of(f"spill-{number}") for number in itertools.count())
    groups = groups_of(source.parts, lambda part: part.size, 4 * BUCKET_BYTES)
    units = [Scatter(parts, (), number, count, next(names)) for number, parts in enumerate(groups)]
    while units:
        segments: dict[Key, list[_Segment]] = defaultdict(list)
        for found in run(source, units):
            for key, more in found.items():
                segments[key] += more
        source, units = buckets, []
        for key, own in sorted(segments.items()):
            rows, size = sum(it.rows for it in own), sum(it.size for it in own)
            part = Part("a shuffled bucket", rows, size, (key, own))
            if size > BUCKET_BYTES and rows > 1:
                units.append(Scatter([part], key, 0, _buckets_for(size), next(names)))
            else:
                buckets.parts.append(part)
    buckets.parts.sort(key=lambda part: part.place[0])
    buckets.is_final = True
    return buckets
