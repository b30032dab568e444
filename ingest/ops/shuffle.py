"""The sliding shuffle buffer."""

from __future__ import annotations

import time
from dataclasses import dataclass
from typing import Any

import numpy as np

from ingest import kernels
from ingest.engine.context import Context
from ingest.engine.cursor import Cursor
from ingest.engine.node import UNKNOWN, Reader, Unary
from ingest.engine.randomness import RandomStream, random_words
from ingest.engine.transform import CHUNK_SECONDS
from ingest.errors import InvalidArgumentError
from ingest.values.columns import Column, concat, gather
from ingest.values.dtypes import Array

_MAX_BUFFER = 1 << 30


@dataclass(frozen=True, eq=False, repr=False)
class Shuffle(Unary):
    """A `buffer_size` of UNKNOWN holds the whole input."""

    buffer_size: int
    seed: RandomStream

    def __post_init__(self) -> None:
        if self.buffer_size > _MAX_BUFFER:
            raise InvalidArgumentError(f"buffer_size must be at most 2**30, not {self.buffer_size}")

    def cardinality(self) -> int:
        return self.input.cardinality()

    def open(self, context: Context, state: Any) -> Reader:
        return _ShuffleReader(self, context, state)

    def spend_epochs(self, context: Context) -> None:
        self.seed.spend_epoch(context)
        super().spend_epochs(context)


def _row_bytes(part: Column) -> float:
    return max(part.nbytes / len(part), 1)


class _ShuffleReader(Reader):
    """The buffer is `_queue`, which indexes the rows of `_parts` laid end to end.

    Rows that have left stay in the parts until they are many. Nothing is changed in place, so a
    snapshot is a few references. The parts are `shared`, since snapshots outlive their rows' exit.
    """

    _parts: tuple[Column, ...]
    _queue: Array
    _emitted: int

    def __init__(self, node: Shuffle, context: Context, state: Any) -> None:
        position, self._parts, self._queue, self._emitted = state or (
            None,
            (),
            np.empty(0, np.uint32),
            0,
        )
        self._parts = tuple(part.detach().shared() for part in self._parts)
        self._source = Cursor(node.input, context, position)
        self._size = _MAX_BUFFER if node.buffer_size == UNKNOWN else node.buffer_size
        self._seed, self._settings = node.seed.open(context), context.settings
        self._row_bytes = _row_bytes(self._parts[-1]) if self._parts else 1.0

    def read(self, demand: int) -> Column | None:
        is_draining = not self._top_up(demand)
        count = len(self._queue) - self._size + 1
        if is_draining:
            # Each step copies the queue, so a long one is drained in long steps.
            fitting = min(self._settings.chunk_bytes / self._row_bytes, self._settings.chunk_rows)
            count = min(len(self._queue), max(int(fitting), len(self._queue) // 256, 1))
            if not count:
                return None
            self._queue = self._queue.copy()
        kernels.shuffling.draw(
            self._queue, self._size, random_words(self._seed, self._emitted, count)
        )
        picks, self._queue = self._queue[:count], self._queue[count:]
        self._emitted += count
        if not is_draining:
            self._merge_parts(count)
        chunk = gather(self._parts, picks.astype(np.int64))
        if not is_draining:
            self._drop_departed()
        return chunk

    def _top_up(self, demand: int) -> bool:
        """Read until the buffer is full, into a new queue. False if the input ended first."""
        missing = self._size - len(self._queue)
        if missing == 1:
            self._lengthen_step(demand)
        chunks = []
        try:
            while missing > 0 and (chunk := self._source.read(missing - 1 + demand)) is not None:
                missing -= len(chunk)
                # A chunk that is large beside the buffer is about to be copied anyway.
                chunks.append(
                    chunk if missing <= 0 and len(chunk) >= self._size else chunk.detach()
                )
        finally:
            if chunks:
                self._append(concat(chunks).shared())
        return missing <= 0

    def _lengthen_step(self, demand: int) -> None:
        """Get up to a buffer's worth in hand if it comes quickly: short steps copy more."""
        wanted = min(self._size, demand, self._settings.chunk_bytes / self._row_bytes)
        deadline = time.perf_counter() + 2 * CHUNK_SECONDS
        while (in_hand := self._source.in_hand) < wanted and time.perf_counter() < deadline:
            if self._source.fill(in_hand + 1, demand) == in_hand:
                break

    def _append(self, part: Column) -> None:
        start = sum(map(len, self._parts))
        added = np.arange(start, start + len(part), dtype=np.uint32)
        self._parts, self._queue = (*self._parts, part), np.concatenate([self._queue, added])
        self._row_bytes = _row_bytes(part)

    def _merge_parts(self, picks: int) -> None:
        """Keep the parts few: each is far longer than the next, and than one chunk of picks."""
        parts = list(self._parts)
        while len(parts) > 1 and len(parts[-2]) <= max(len(parts[-1]), 2 * picks):
            parts[-2:] = [concat(parts[-2:]).shared()]
        self._parts = tuple(parts)

    def _drop_departed(self) -> None:
        departed = sum(map(len, self._parts)) - len(self._queue)
        is_heavy = departed * self._row_bytes > 4 * self._settings.chunk_bytes
        if departed >= len(self._queue) / (4 if is_heavy else 1):
            kept = gather(self._parts, self._queue.astype(np.int64)).detach()
            self._parts = (kept.shared(),) if len(kept) else ()
            self._queue = np.arange(len(kept), dtype=np.uint32)

    def state(self) -> Any:
        return self._source.position(), self._parts, self._queue, self._emitted

    def close(self) -> None:
        self._source.close()
