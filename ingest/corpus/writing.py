"""Writing a stream of chunks as a corpus."""

from __future__ import annotations

import contextlib
import json
import os
import tempfile
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

from ingest.corpus.chunks import Encoder
from ingest.corpus.staging import Destination, ShardFile, StagedShard, commit
from ingest.engine.node import check_count
from ingest.errors import AlreadyExistsError, InvalidArgumentError
from ingest.formats.encoding import Framed
from ingest.formats.manifest import Manifest, Shard
from ingest.storage.urls import is_local, naming_errors
from ingest.values.columns import Column

DEFAULT_SHARD_BYTES = 256 << 20
MOST_SHARDS = 99_999
# Shards that are being synced or uploaded while the next one is written.
_CLOSING_AT_ONCE = 4


def write_corpus(
    chunks: Iterable[Column],
    destination: Destination,
    *,
    num_shards: int | None = None,
    shard_size: int | None = None,
    count: int | None = None,
    metadata: Any = None,
) -> Manifest:
    """Write runs of elements as shards: `num_shards` even ones, or ones of `shard_size` bytes.

    Even shards need the `count` of elements. Without it, the records go to a temporary file first.
    """
    num_shards = check_count("num_shards", num_shards, also=(None,))
    shard_size = check_count("shard_size", shard_size, also=(None,))
    if num_shards and shard_size:
        raise InvalidArgumentError("give num_shards or shard_size, not both")
    _check_shard_count(num_shards or 1)
    json.dumps(metadata)  # fails now if it would at the end
    destination.check()
    is_new = is_local(destination.directory) and not os.path.exists(destination.directory)
    try:
        if is_local(destination.directory):
            with naming_errors(destination.directory):  # a shard's error would name a hidden file
                os.makedirs(destination.staging.url, exist_ok=True)
        with Encoder(destination.float64) as encoder, contextlib.ExitStack() as stack:
            pieces = encoder.encode(chunks)
            if num_shards and num_shards > 1 and count is None:
                pieces, count = stack.enter_context(_spooled(pieces, destination))
            shards = stack.enter_context(contextlib.closing(_Shards(destination, encoder)))
            if num_shards:
                shards.fill_evenly(pieces, num_shards, count or 0)
            else:
                shards.fill_by_size(pieces, shard_size or DEFAULT_SHARD_BYTES)
            staged = shards.staged()
    except BaseException:
        destination.abandon()
        if is_new:
            destination.folder.remove_if_empty()
        raise
    try:
        return commit(destination, staged, metadata)
    except AlreadyExistsError:  # after any other error, the staged shards may be the only copy
        destination.abandon()
        raise


def _check_shard_count(count: int) -> None:
    if count > MOST_SHARDS:
        raise InvalidArgumentError(f"a corpus has at most {MOST_SHARDS:,} shards; make them larger")


@contextlib.contextmanager
def _spooled(
    pieces: Iterator[Framed], destination: Destination
) -> Iterator[tuple[Iterator[Framed], int]]:
    """The same pieces, and the number of their records."""
    # The system's temporary folder is often in memory.
    folder = destination.staging.url if is_local(destination.directory) else tempfile.gettempdir()
    with contextlib.ExitStack() as stack:
        with naming_errors(folder):
            spool = stack.enter_context(tempfile.TemporaryFile(dir=folder))
        sizes = []
        for data, splits in pieces:
            with naming_errors(folder):
                spool.writelines([data.data, splits.data])
            sizes.append((len(data), len(splits)))
        spool.seek(0)
        yield (
            (
                Framed(
                    np.frombuffer(spool.read(size), "u1"), np.frombuffer(spool.read(8 * n), "i8")
                )
                for size, n in sizes
            ),
            sum(n - 1 for _, n in sizes),
        )


class _Shards:
    """Cuts a stream of records into staged shards."""

    def __init__(self, destination: Destination, encoder: Encoder) -> None:
        self._destination, self._encoder = destination, encoder
        self._closers = ThreadPoolExecutor(_CLOSING_AT_ONCE)
        self._closing: deque[Future[Shard]] = deque()
        self._done: list[Shard] = []
        self._index = 0
        self._file: ShardFile | None = None

    def fill_evenly(self, pieces: Iterable[Framed], shards: int, count: int) -> None:
        size, longer = divmod(count, shards)
        for framed in pieces:
            start, length = 0, len(framed.splits) - 1
            while start < length:
                file = self._current()
                room = size + (self._index < longer) - file.records
                stop = length if self._index == shards - 1 else min(length, start + room)
                file.add(framed, start, stop)
                if (start := stop) < length:
                    self._end_shard()
        while self._index < shards:
            self._end_shard()

    def fill_by_size(self, pieces: Iterable[Framed], size: int) -> None:
        for framed in pieces:
            start, length = 0, len(framed.splits) - 1
            while start < length:
                file = self._current()
                limit = int(framed.splits[start]) + size - file.plain_bytes
                fitting = int(np.searchsorted(framed.splits, limit, "right")) - 1
                stop = max(fitting, start + (not file.records))
                file.add(framed, start, stop)
                if (start := stop) < length:
                    self._end_shard()
        self._end_shard()

    def _current(self) -> ShardFile:
        if self._file is None:
            _check_shard_count(self._index + 1)
            self._file = ShardFile(self._destination, self._index, self._encoder.workers)
        return self._file

    def _end_shard(self) -> None:
        self._closing.append(self._closers.submit(self._current().commit))
        self._file, self._index = None, self._index + 1
        if len(self._closing) > _CLOSING_AT_ONCE:
            self._done.append(self._closing.popleft().result())

    def staged(self) -> list[StagedShard]:
        shards = [*self._done, *(future.result() for future in self._closing)]
        return [StagedShard(at, shard, self._encoder.schema) for at, shard in enumerate(shards)]

    def close(self) -> None:
        if self._file is not None:
            self._file.output.discard()
        self._closers.shutdown()
