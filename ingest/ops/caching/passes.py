"""The two passes over a cache: the one that fills it, and those that are served from it."""

from __future__ import annotations

import weakref
from collections import deque
from collections.abc import MutableMapping, Sequence
from concurrent.futures import Future
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ingest.engine.context import Context
from ingest.engine.cursor import Cursor, Position
from ingest.engine.damage import Report, keep_fatal, report
from ingest.engine.node import Node, Reader
from ingest.engine.randomness import stream_of
from ingest.engine.threads import Workers, result_of
from ingest.errors import FailedPreconditionError
from ingest.formats.cache_file import Lineage
from ingest.ops.caching.origin import OriginRecorder
from ingest.ops.caching.stores import DamageList, Draft, Finished, Store
from ingest.values.columns import Column, Objects, concat
from ingest.values.compact import compact, with_large_strings_made

_BLOCK_BYTES = 4 << 20
_WRITES_AHEAD = 3
_BLOCK_ROWS = 1 << 18
_MAX_PARTS = 1024


class Place(NamedTuple):
    """The saved state of either pass, from which the other can go on too.

    Only a filling pass has an `upstream` position. `is_whole` means that it met no error.
    """

    rows: int
    lineage: Lineage
    upstream: Position | None = None
    is_whole: bool = True

    def as_data(self) -> Any:
        return self.rows, tuple(self.lineage), self.upstream, self.is_whole

    @classmethod
    def of(cls, state: Any) -> Place:
        rows, lineage, upstream, is_whole = state
        return cls(rows, Lineage(*lineage), upstream, is_whole)


class Serving(Reader):
    """Reads a finished cache from any row on."""

    def __init__(self, finished: Finished, context: Context, rows: int) -> None:
        self._finished, self._context, self._rows = finished, context, rows
        self._splits = finished.blocks.splits
        self._number = int(np.searchsorted(self._splits, rows, "right")) - 1
        self._damage = deque(entry for entry in finished.damage if entry[0] >= rows)
        self._workers = Workers(finished.threads)
        self._coming: deque[Future[Column]] = deque()
        # Reading ahead starts slowly, so that a short look costs one block and no thread.
        self._window = 0

    def read(self, demand: int) -> Column | None:
        if self._number >= len(self._splits) - 1:
            self._report_damage(self._rows + 1)
            return None
        block = self._next_block()
        skipped = self._rows - int(self._splits[self._number])
        self._pass_block()
        self._report_damage(self._rows)
        return block.slice(skipped, len(block)) if skipped else block

    def _next_block(self) -> Column:
        first = self._number + len(self._coming)
        for number in range(first, min(self._number + self._window, len(self._splits) - 1)):
            self._coming.append(self._workers.submit(self._load, number))
        if self._finished.threads:
            self._window = min(self._window + 2, self._finished.threads + 2)
        block: Column = result_of(self._coming[0]) if self._coming else self._load(self._number)
        return block

    def _load(self, number: int) -> Column:
        block = self._finished.blocks.block(number)
        # Copying is quickest now, while the block is still in this core's cache.
        return with_large_strings_made(block) if self._finished.threads else block

    def _pass_block(self) -> None:
        self._number += 1
        self._rows = int(self._splits[self._number])
        if self._coming:
            self._coming.popleft()

    def give_up(self) -> None:
        """End the pass, after an error."""
        self._number, self._rows = len(self._splits) - 1, int(self._splits[-1])

    def _report_damage(self, before_row: int) -> None:
        while self._damage and self._damage[0][0] < before_row:
            report(self._context, self._damage.popleft()[1])

    def state(self) -> Any:
        return Place(self._rows, self._finished.lineage).as_data()

    def close(self) -> None:
        self._workers.close()
        self._finished.blocks.close()


class _Gatherer:
    """Cuts and joins chunks into blocks, which threads add to a draft."""

    def __init__(self, draft: Draft, block_bytes: int, threads: int) -> None:
        self.draft, self._block_bytes = draft, block_bytes
        self._parts: list[Column] = []
        self._bytes = 0
        self._writer = Workers(threads)
        self._writes: deque[Future[None]] = deque()

    def add(self, chunk: Column) -> Column:
        """Returns the chunk to hand on, which its receiver cannot use to change the cache."""
        chunk = compact(chunk)
        size = max(chunk.nbytes, len(chunk) * self._block_bytes // _BLOCK_ROWS)
        # A small chunk may be all that keeps a large block of its file in memory.
        must_detach = self.draft.keeps_blocks or 16 * size < self._block_bytes
        chunk = (chunk.detach() if must_detach else with_large_strings_made(chunk)).shared()
        if 2 * size >= self._block_bytes:
            self._flush()
            step = -(-len(chunk) // max(1, size // self._block_bytes))
            for start in range(0, len(chunk), step):
                self._write(chunk.slice(start, min(start + step, len(chunk))))
        else:
            self._parts.append(chunk)
            self._bytes += size
            if self._bytes >= self._block_bytes or len(self._parts) >= _MAX_PARTS:
                self._flush()
        return chunk

    def _flush(self) -> None:
        parts, self._parts, self._bytes = self._parts, [], 0
        if parts:
            self._write(*parts)

    def _write(self, *parts: Column) -> None:
        self._wait(_WRITES_AHEAD - 1)
        previous = self._writes[-1] if self._writes else None
        self._writes.append(self._writer.submit(self._add_block, parts, previous))

    def _add_block(self, parts: Sequence[Column], previous: Future[None] | None = None) -> None:
        add = self.draft.pack(compact(concat(parts)))
        if previous:
            previous.result()
        add()

    def _wait(self, unfinished: int) -> None:
        while len(self._writes) > unfinished:
            result_of(self._writes.popleft())

    def finish(self, damage: DamageList, has_inner_seeds: bool) -> None:
        self._wait(0)
        self._writer.close()
        if self._parts:
            self._add_block(self._parts)
        lineage = self.draft.lineage
        self.draft.finish(lineage if has_inner_seeds else lineage._replace(seed_path=()), damage)

    def abandon(self) -> None:
        self._writer.close()
        self.draft.discard()


class _SeedWatch:
    """Whether a function has drawn a seed, which makes the seed path part of a pass's order."""

    is_used = False

    def watch(self, node: Node, _: Context) -> None:
        if (stream := stream_of(node)) and stream.drawn and stream.made_at:
            self.is_used = True


class Filling(Reader):
    """Reads the input from `place` on, into `draft` if there is one.

    A `place` from a serving pass is reached by reading the rows before it again.
    """

    def __init__(
        self,
        store: Store,
        node: Node,
        context: Context,
        place: Place,
        draft: Draft | None,
        recorder: OriginRecorder | None,
    ) -> None:
        self._recorder = recorder
        self._store, self._context, self._start = store, context, place
        self._rows = place.rows if place.upstream else 0
        self._is_whole = place.is_whole
        block_bytes = min(_BLOCK_BYTES, 4 * context.settings.block_bytes)
        only_copies = draft is not None and draft.only_copies
        # A second thread packs a block while the first writes the last, if it finds a core.
        threads = 1 if only_copies and context.settings.cores <= 2 else 2
        self._gatherer = _Gatherer(draft, block_bytes, threads) if draft else None
        self._damage: DamageList = []
        self._error: Exception | None = None
        self._seeds = _SeedWatch()
        watchers = (*context.watchers, self._seeds.watch)
        self._ahead = replace(
            context.ahead(),
            writers=context.writers + threads * only_copies,
            pass_index=place.lineage.pass_index,
            seed_path=place.lineage.seed_path or context.seed_path,
            watchers=(*watchers, recorder.watch) if draft and recorder else watchers,
        )
        self._source = Cursor(node, self._ahead, place.upstream)

    def read(self, demand: int) -> Column | None:
        if self._error is not None:
            raise self._take_error()
        replayed = max(self._start.rows - self._rows, 0)
        chunk = self._read_input(replayed + demand)
        if chunk is None:
            self._finish()
            if replayed:
                self._start = self._start._replace(rows=self._rows)
                raise cannot_resume("its input now ends before that place")
            return None
        self._rows += len(chunk)
        if self._gatherer:
            try:
                chunk = self._gatherer.add(chunk)
            except Exception as error:  # the chunk itself is sound, and goes first
                self._abandon()
                keep_fatal(error)
                self._error = error
        if replayed >= len(chunk):
            return Objects([])
        return chunk.slice(replayed, len(chunk)) if replayed else chunk

    def _take_error(self) -> Exception:
        error, self._error = self._error, None
        assert error is not None
        return error

    def _read_input(self, demand: int) -> Column | None:
        try:
            return self._source.read(demand)
        except Exception:
            self._is_whole = False
            self._abandon()
            raise
        finally:
            if self._recorder:  # functions set themselves up at their first call
                self._recorder.note_side_effects()
                self._recorder = None
            actions = self._ahead.scope.take_held()
            self._damage += [(self._rows, a.damage) for a in actions if isinstance(a, Report)]
            self._context.on_delivery(*actions)

    def _finish(self) -> None:
        promised, ours = self._store.promised, self._start.lineage
        if promised and ours.draws and _order_of(ours) != _order_of(promised):
            self._abandon()  # another pass ended first, and would have become the cache
            return
        gatherer, self._gatherer = self._gatherer, None
        if gatherer is None:
            if self._is_whole and not self._context.probing:
                self._store.promised = self._start.lineage
            return
        self._store.promised = None
        try:
            gatherer.finish(self._damage, self._seeds.is_used)
        except BaseException as error:
            gatherer.abandon()
            if isinstance(error, Exception):
                keep_fatal(error)
            raise
        publication, waiting = _Publication(gatherer.draft), _waiting(self._context)
        earlier = waiting.get(self._store.key)
        if earlier is None or earlier.is_done:  # of two passes, the first to end becomes the cache
            waiting[self._store.key] = publication
        self._context.on_delivery(publication)

    def _abandon(self) -> None:
        gatherer, self._gatherer = self._gatherer, None
        if gatherer:
            gatherer.abandon()

    def state(self) -> Any:
        if self._rows < self._start.rows:
            return self._start.as_data()
        position = self._source.position()
        return Place(self._rows, self._start.lineage, position, self._is_whole).as_data()

    def close(self) -> None:
        self._ahead.scope.cancel()
        self._abandon()
        self._source.close()


def _order_of(lineage: Lineage) -> Any:
    return lineage.draws, lineage.pass_index


class _Publication:
    """The action that publishes a finished draft. If it is dropped instead, so is the draft."""

    def __init__(self, draft: Draft) -> None:
        self.draft, self.is_done = draft, False
        weakref.finalize(self, draft.discard)

    def __call__(self) -> None:
        self.draft.publish()
        self.is_done = True


def _waiting(context: Context) -> MutableMapping[str, _Publication]:
    waiting: MutableMapping[str, _Publication] = context.shared.setdefault(
        "finished caches", weakref.WeakValueDictionary()
    )
    return waiting


def unpublished(context: Context, store: Store) -> Finished | None:
    """The cache that this iterator has filled while reading ahead, and now wants again."""
    publication = _waiting(context).get(store.key)
    return publication.draft.preview(store, context) if publication else None


def cannot_resume(reason: str) -> Exception:
    error = FailedPreconditionError(f"cannot go on from the saved place in a cache: {reason}")
    keep_fatal(error)
    return error
