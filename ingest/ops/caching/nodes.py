"""The operators: a cache over an input, and a cache file by itself."""

from __future__ import annotations

import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ingest.engine.context import Context
from ingest.engine.damage import keep_fatal
from ingest.engine.node import HIDDEN, TUNING, Learn, Node, Reader, Unary
from ingest.engine.randomness import bind_epochs, streams_in
from ingest.errors import DataLossError, FailedPreconditionError, NotFoundError
from ingest.formats.cache_file import CacheFile, Lineage
from ingest.ops.caching.history import History
from ingest.ops.caching.origin import FileSource, has_repeatable_order
from ingest.ops.caching.passes import Filling, Place, Serving, cannot_resume, unpublished
from ingest.ops.caching.stores import FileStore, MemoryStore, Store, finished_of, locate
from ingest.ops.held import held_rows, if_small
from ingest.storage.urls import StorageOptions
from ingest.values.columns import Column, Objects

_MAX_RECOVERIES = 8


@dataclass(frozen=True, eq=False, repr=False)
class Cache(Unary):
    """`filename` is only shown: `store` knows where the cache is."""

    store: Store = field(metadata=HIDDEN)
    filename: str | None = field(default=None, metadata=TUNING)
    freezes_order = True

    @property
    def spec_reads(self) -> bool:
        return isinstance(self.store, FileStore)

    def spec(self, learn: Learn) -> Any:
        def learn_from_input(node: Node) -> Any:
            recorder = self.store.recorder(Context())
            spec = learn(node)
            if recorder:
                recorder.note_side_effects()
            return spec

        cache = self._file()
        return self.input.spec(learn_from_input) if cache is None else _spec_in(cache, self, learn)

    def cardinality(self) -> int:
        cache = self._file()
        return self.input.cardinality() if cache is None else _length_of(cache)

    def _file(self) -> CacheFile | None:
        return self.store.open_file(Context()) if isinstance(self.store, FileStore) else None

    def open(self, context: Context, state: Any) -> Reader:
        return _CacheReader(lambda state: self._open_pass(context, state), self._can_recover, state)

    def _can_recover(self, error: Exception, lineage: Lineage) -> bool:
        if isinstance(error, DataLossError):
            return self.store.condemn(lineage)
        return isinstance(error, (FailedPreconditionError, NotFoundError))  # a rival replaced it

    def recall(self, context: Context, notes: Any) -> None:
        passes, upcoming = notes or (None, None)
        context.shared[self._history_key] = History(passes)
        if upcoming and Lineage(*upcoming).plan == self.store.fingerprint:
            self.store.promised = Lineage(*upcoming)

    def notes(self, context: Context) -> Any:
        upcoming = self.store.known or self.store.promised
        return context.shared[self._history_key].as_data(), upcoming and tuple(upcoming)

    @property
    def _history_key(self) -> str:
        return f"history of {id(self.store)}"

    def _open_pass(self, context: Context, state: Any) -> Reader:
        place = Place.of(state) if state else None
        history: History | None = context.shared.get(self._history_key)
        if history is None:  # a function made or captured this cache
            return self._open_at(context, place)
        own = self._lineage(context)
        if place is None and (recalled := history.recalled(own)):
            place = Place(0, recalled)
        reader = self._open_at(context, place)
        actual = Place.of(reader.state()).lineage
        history.add(own, actual._replace(run="") if isinstance(reader, Filling) else actual)
        return reader

    def _open_at(self, context: Context, place: Place | None) -> Reader:
        store = self.store
        # In this order, a draft that is published in between is still found.
        found = unpublished(context, store) or store.find(context, from_start=place is None)
        if found is not None:
            store.known = found.lineage
            if place is None or self._continues(place, found.lineage):
                return Serving(found, context, place.rows if place else 0)
            found.blocks.close()
        if place is None:
            place = Place(0, store.promised or self._lineage(context))
        elif self._is_outdated(place.lineage, found.lineage if found else None):
            raise cannot_resume("it has been removed or replaced, and its input has changed")
        draft, recorder = None, store.recorder(context)
        if place.upstream is None or (place.is_whole and not place.rows):
            place = Place(place.rows, place.lineage._replace(run=secrets.token_hex(8), origin=""))
            if found is None and not context.probing:
                draft = store.draft(context, place.lineage, recorder)
        node = bind_epochs(self.input, place.lineage.draws, context)
        return Filling(store, node, context, place, draft, recorder)

    def _lineage(self, context: Context) -> Lineage:
        streams = streams_in(self.input)
        draws = [(stream.seed, stream.first_epoch, stream.lanes) for stream in streams]
        return Lineage("", self.store.fingerprint, draws, context.pass_index, "", context.seed_path)

    def _is_outdated(self, ours: Lineage, stored: Lineage | None) -> bool:
        """Whether the input is known to give other elements now than those of `ours`."""
        if ours.plan != self.store.fingerprint or ours.run == self.store.stale_run:
            return True
        if stored is None or stored.plan != ours.plan:
            return False
        return ours.origin not in ("", stored.origin)

    def _continues(self, place: Place, stored: Lineage) -> bool:
        """Whether the rows before `place` are the first rows of the stored cache."""
        ours = place.lineage
        if ours.run == stored.run:
            return place.is_whole
        if self._is_outdated(ours, stored) or stored.seed_path not in ((), ours.seed_path):
            return False
        is_same_epoch = not ours.draws or ours.pass_index == stored.pass_index
        is_same_order = (ours.plan, ours.draws) == (stored.plan, stored.draws) and is_same_epoch
        is_best = place.upstream is None or has_repeatable_order(self.store.plan)
        return is_same_order and is_best and place.is_whole


@held_rows.register
def _remembered_rows(plan: Cache) -> Column | None:
    """A saved place among held rows has no lineage, so filling again must need none."""
    found = plan.store.finished if isinstance(plan.store, MemoryStore) else None
    if found is None or found.damage or found.lineage.draws or len(found.blocks.splits) != 2:
        return None
    return if_small(found.blocks.block(0))


@dataclass(frozen=True, eq=False, repr=False)
class Load(FileSource):
    url: str
    storage_options: StorageOptions = field(default=None, metadata=HIDDEN)
    spec_reads = True

    def source_file(self, options: StorageOptions) -> str:
        return locate(self.url, options)

    def open_file(self, inherited: StorageOptions = None) -> CacheFile:
        options = self.storage_options or inherited
        return CacheFile(self.source_file(options), options)

    def spec(self, learn: Learn) -> Any:
        return _spec_in(self.open_file(), self, learn)

    def cardinality(self) -> int:
        return _length_of(self.open_file())

    def open(self, context: Context, state: Any) -> Reader:
        return _CacheReader(lambda state: self._open_pass(context, state), lambda *_: False, state)

    def _open_pass(self, context: Context, state: Any) -> Reader:
        finished = finished_of(self.open_file(context.storage_options))
        place = Place.of(state) if state else Place(0, finished.lineage)
        if place.rows and place.lineage.run != finished.lineage.run:
            finished.blocks.close()
            raise cannot_resume("the file has been written anew")
        return Serving(finished, context, place.rows)


def _spec_in(cache: CacheFile, node: Node, learn: Learn) -> Any:
    cache.close()
    return learn(node) if cache.contents.spec is None else cache.contents.spec


def _length_of(cache: CacheFile) -> int:
    cache.close()
    return int(cache.splits[-1])


class _CacheReader(Reader):
    """One pass, which is opened anew at the same row if its file fails and can be done without."""

    def __init__(
        self,
        open_pass: Callable[[Any], Reader],
        can_recover: Callable[[Exception, Lineage], bool],
        state: Any,
    ) -> None:
        self._open_pass, self._can_recover = open_pass, can_recover
        self._pass = self._open(state)
        self._is_new = True
        self._recoveries = 0

    def _open(self, state: Any) -> Reader:
        try:
            return self._open_pass(state)
        except Exception as error:
            keep_fatal(error)
            raise

    def read(self, demand: int) -> Column | None:
        if self._is_new:
            # A place within the first chunk is saved without our state, so that chunk is empty.
            self._is_new = False
            return Objects([])
        current = self._pass
        try:
            return current.read(demand)
        except Exception as error:
            if not isinstance(current, Serving):
                raise
            state = current.state()
            current.give_up()
            self._recoveries += 1
            lineage = Place.of(state).lineage
            if self._recoveries > _MAX_RECOVERIES or not self._can_recover(error, lineage):
                keep_fatal(error)
                raise
        self._pass = self._open(state)
        current.close()
        return Objects([])

    def state(self) -> Any:
        return self._pass.state()

    def close(self) -> None:
        self._pass.close()
