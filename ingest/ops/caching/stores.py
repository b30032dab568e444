"""Where a cache is kept: in memory, or in a file."""

from __future__ import annotations

import functools
import os
import threading
import warnings
from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Protocol

from ingest.engine.context import Action, Context
from ingest.engine.describe import fingerprint
from ingest.engine.node import Node
from ingest.engine.probing import known_spec
from ingest.errors import DataLossError, FailedPreconditionError, NotFoundError
from ingest.formats.cache_file import CacheFile, CacheWriter, Contents, Lineage, PackedBlock
from ingest.formats.damage import Damage
from ingest.ops.caching import origin
from ingest.ops.caching.digests import digest_text
from ingest.storage.atomic import AtomicFile
from ingest.storage.staging import remove_abandoned
from ingest.storage.urls import StorageOptions, filesystem, is_local, naming_errors, redact
from ingest.values.columns import Column
from ingest.values.composite import splits_of
from ingest.values.dtypes import Array
from ingest.values.specs import spec_of, without_sizes

NAME_IN_DIRECTORY = "elements.cache"
_KEPT_BYTES = 16 << 20
DamageList = list[tuple[int, Damage]]


class StaleCacheWarning(UserWarning):
    """A cache is served although another pipeline wrote it."""


class Blocks(Protocol):
    """Block `i` holds the elements from `splits[i]` to `splits[i + 1]`."""

    splits: Array

    def block(self, number: int) -> Column: ...

    def close(self) -> None: ...


class Finished(NamedTuple):
    """A whole cache, open for reading. `threads` is how many help to read it."""

    blocks: Blocks
    lineage: Lineage
    damage: DamageList
    threads: int = 0


class Draft(ABC):
    """A cache that is being filled, and that nobody else can see."""

    # Whether the draft keeps the blocks themselves, rather than a copy of their bytes.
    keeps_blocks = False
    # Whether adding a block only copies it to a local file, and neither waits nor compresses.
    only_copies = False
    lineage: Lineage

    @abstractmethod
    def pack(self, block: Column) -> Action:
        """Get a block ready, on any thread. The action adds it, so those must run in order."""

    @abstractmethod
    def finish(self, lineage: Lineage, damage: DamageList) -> None: ...

    @abstractmethod
    def preview(self, store: Any, context: Context) -> Finished | None:
        """After `finish`, the cache, if `store` would serve it once it is published."""

    @abstractmethod
    def publish(self) -> None:
        """Become the cache, unless another draft has."""

    def discard(self) -> None:  # noqa: B027
        """Give up what was added."""


class Store(ABC):
    """One cache. `plan` is its input as the user wrote it, which no rewrite changes."""

    def __init__(self, plan: Node) -> None:
        self.plan = plan
        # The order of a first pass that was resumed midway, which the next filling repeats.
        self.promised: Lineage | None = None
        # The order of the cache, as it was last published or served.
        self.known: Lineage | None = None
        # The `run` of the last cache that was passed over because its input had changed.
        self.stale_run: str | None = None

    @functools.cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.plan)

    @property
    def key(self) -> str:
        """Equal for stores that hold the same cache."""
        return str(id(self))

    @abstractmethod
    def find(self, context: Context, *, from_start: bool) -> Finished | None:
        """The cache, if there is one to serve."""

    @abstractmethod
    def draft(self, context: Context, lineage: Lineage, recorder: Any) -> Draft: ...

    def recorder(self, context: Context) -> origin.OriginRecorder | None:
        """What watches a pass over the input, if the cache keeps track of its origin."""
        return None

    def condemn(self, lineage: Lineage) -> bool:
        """Whether a cache that has proved damaged will be replaced."""
        return False


class _HeldBlocks:
    def __init__(self, blocks: list[Column]) -> None:
        self.splits = splits_of([len(block) for block in blocks])
        self._blocks = blocks

    def block(self, number: int) -> Column:
        return self._blocks[number]

    def close(self) -> None:
        pass


class MemoryStore(Store):
    finished: Finished | None = None

    def find(self, context: Context, *, from_start: bool) -> Finished | None:
        return self.finished

    def draft(self, context: Context, lineage: Lineage, recorder: None) -> Draft:
        return _MemoryDraft(self, lineage)

    def __getstate__(self) -> dict[str, Any]:
        """A copy leaves the elements behind, and fills itself in the same order."""
        lineage = self.finished.lineage if self.finished else self.promised
        return {**vars(self), "finished": None, "promised": lineage}


class _MemoryDraft(Draft):
    keeps_blocks = True

    def __init__(self, store: MemoryStore, lineage: Lineage) -> None:
        self._store, self.lineage = store, lineage
        self._blocks: list[Column] = []

    def pack(self, block: Column) -> Action:
        return functools.partial(self._blocks.append, block.shared())

    def finish(self, lineage: Lineage, damage: DamageList) -> None:
        self._finished = Finished(_HeldBlocks(self._blocks), lineage, damage)

    def preview(self, store: MemoryStore, context: Context) -> Finished:
        return self._finished

    def publish(self) -> None:
        self._store.finished = self._store.finished or self._finished
        self._store.known = self._store.finished.lineage


def locate(url: str, options: StorageOptions) -> str:
    """The file that `url` stands for: itself, or one inside it if it is a directory."""
    if is_local(url):
        is_directory = url.endswith(("/", os.sep)) or os.path.isdir(url)
        return os.path.join(url, NAME_IN_DIRECTORY) if is_directory else url
    if url.endswith("/"):
        return url + NAME_IN_DIRECTORY
    if url.startswith(("http://", "https://")):  # there, whatever answers passes for a directory
        return url
    with naming_errors(url):
        fs, path = filesystem(url, options)
        fs.invalidate_cache(path)
        is_directory = fs.isdir(path) and not fs.isfile(path)
    return f"{url}/{NAME_IN_DIRECTORY}" if is_directory else url


def finished_of(cache: CacheFile) -> Finished:
    threads = 2 if is_local(cache.url) else 8
    return Finished(cache, cache.contents.lineage, cache.contents.damage, threads)


class FileStore(Store):
    # A cache can be made again and its checksums show any damage, so it skips the slow sync.
    is_only_copy = False

    def __init__(
        self,
        plan: Node,
        url: str,
        options: StorageOptions,
        on_stale: str,
        *,
        compress: bool = False,
    ) -> None:
        super().__init__(plan)
        self.url, self.options, self.on_stale, self.compress = url, options, on_stale, compress
        # Each of these holds the `run` of a file.
        self._warned_of = self._verified = self._condemned = ""
        self._is_swept = False

    @property
    def key(self) -> str:
        return self.url

    def open_file(self, context: Context) -> CacheFile | None:
        """The cache file, unless there is none or it is due to be replaced."""
        options = self.options or context.storage_options
        try:
            cache = CacheFile(locate(self.url, options), options)
        except NotFoundError:
            return None
        except DataLossError:
            if self.on_stale == "rebuild":
                return None
            raise
        is_usable = False
        try:
            is_usable = self.would_serve(cache.name, cache.contents, context)
        finally:
            if not is_usable:
                cache.close()
        return cache if is_usable else None

    def would_serve(self, name: str, contents: Contents, context: Context) -> bool:
        run = contents.lineage.run
        origin.check_shard(name, contents.origin, self.plan)
        change = origin.visible_change(contents, self.plan)
        if self.on_stale == "keep":
            if change and self._warned_of != run:
                self._warned_of = run
                advice = "remove the file, or pass on_stale='rebuild'"
                message = f"serving {name} although {change}; to refill it, {advice}"
                warnings.warn(message, StaleCacheWarning, stacklevel=1)
            return True
        change = change or origin.hidden_change(contents.origin, self.plan, context.storage_options)
        if change and self.on_stale == "error":
            raise FailedPreconditionError(
                f"the cache {name} is stale: {change}; remove it, or pass on_stale='rebuild'"
            )
        if change:
            self.stale_run = run
        return not change and run != self._condemned

    def find(self, context: Context, *, from_start: bool) -> Finished | None:
        cache = self.open_file(context)
        if cache is None:
            return None
        if not context.probing:
            if is_local(cache.url) and not self._is_swept:  # a killed rival may have left a file
                self._is_swept = True
                remove_abandoned(os.path.dirname(os.path.realpath(cache.url)))
            if from_start and self.on_stale == "rebuild" and not self._is_sound(cache):
                cache.close()
                return None
        return finished_of(cache)

    def _is_sound(self, cache: CacheFile) -> bool:
        """Where a second run may differ, damage must be found before an element is delivered."""
        lineage = cache.contents.lineage
        if self._verified != lineage.run and not origin.has_repeatable_order(self.plan):
            try:
                for number in range(cache.block_count):
                    cache.block(number)
            except DataLossError:
                return not self.condemn(lineage)
            self._verified = lineage.run
        return True

    def condemn(self, lineage: Lineage) -> bool:
        if self.on_stale == "rebuild":
            self._condemned = lineage.run
        return self.on_stale == "rebuild"

    def draft(self, context: Context, lineage: Lineage, recorder: origin.OriginRecorder) -> Draft:
        return _FileDraft(self, context.storage_options, lineage, recorder)

    def recorder(self, context: Context) -> origin.OriginRecorder:
        return origin.OriginRecorder(self.plan, context.storage_options)

    def is_taken(self, context: Context) -> bool:
        """Whether a draft must give way to what has appeared under the name."""
        cache = self.open_file(context)
        if cache is not None:
            cache.close()
        return cache is not None


class SavedStore(FileStore):
    """Written whenever it is asked for, over any earlier cache but over no other file."""

    is_only_copy = True

    def open_file(self, context: Context) -> None:
        try:
            CacheFile(locate(self.url, self.options), self.options).close()
        except (NotFoundError, DataLossError):
            return


class _FirstBlocks(_HeldBlocks):
    """An upload cannot be read until it is published, so reading ahead is served from its start."""

    def __init__(self, blocks: list[Column], splits: Array, publish: Action) -> None:
        self._blocks, self.splits, self._publish = blocks, splits, publish

    def block(self, number: int) -> Column:
        if number < len(self._blocks):
            return self._blocks[number]
        self._publish()
        raise NotFoundError("the cache has been published")  # so the pass goes on in the file


class _FileDraft(Draft):
    def __init__(
        self,
        store: FileStore,
        inherited: StorageOptions,
        lineage: Lineage,
        recorder: origin.OriginRecorder,
    ) -> None:
        self._store, self._inherited, self.lineage = store, inherited, lineage
        self._recorder = recorder
        options = store.options or inherited
        self._file = AtomicFile(locate(store.url, options), options, sync=store.is_only_copy)
        self._writer = CacheWriter(self._file, store.compress)
        self.only_copies = bool(self._file.staged_path) and not store.compress
        self._first_spec: Any = None
        self._publishing = threading.Lock()
        self._first_blocks: list[Column] = []
        self._room = 0 if self._file.staged_path else _KEPT_BYTES

    def pack(self, block: Column) -> Action:
        try:
            return functools.partial(self._add, block, self._writer.pack(block))
        except TypeError as error:
            raise TypeError(f"{error}; a cache in memory can hold any object") from None

    def _add(self, block: Column, packed: PackedBlock) -> None:
        self._writer.add(packed)
        self._room -= packed.plain_bytes
        if self._room >= 0:
            self._first_blocks.append(block.detach().shared())
        if self._first_spec is None:
            self._first_spec = without_sizes(spec_of(block.slice(0, 1).rows()[0]))

    def finish(self, lineage: Lineage, damage: DamageList) -> None:
        spec = known_spec(self._store.plan)  # learning one would run the input again
        spec = self._first_spec if spec is None else spec
        made_from = self._recorder.finish()
        digest = digest_text(repr(made_from._replace(pipeline="")))
        lineage = lineage._replace(origin=digest)
        self._contents = Contents(lineage, made_from, spec, damage)
        self._writer.finish(self._contents)

    def preview(self, store: FileStore, context: Context) -> Finished | None:
        contents, name = self._contents, redact(self._file.url)
        if not (self._file.is_open and store.would_serve(name, contents, context)):
            return None
        if self._file.staged_path is None:
            blocks = _FirstBlocks(self._first_blocks, self._writer.splits, self.publish)
            return Finished(blocks, contents.lineage, contents.damage)
        try:
            return finished_of(CacheFile(self._file.staged_path))
        except NotFoundError:  # published meanwhile
            return None

    def publish(self) -> None:
        with self._publishing:
            try:
                context = Context(storage_options=self._inherited)
                if self._file.is_open and not self._store.is_taken(context):
                    self._file.commit()
                    self._store.known = self._contents.lineage
            finally:
                self.discard()

    def discard(self) -> None:
        self._file.discard()
