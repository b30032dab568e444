"""The methods that keep elements for later passes."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from ingest.dataset.base import DatasetBase, check_callable, dataset_of
from ingest.engine.context import Context
from ingest.engine.describe import fingerprint
from ingest.engine.node import INFINITE, UNLIMITED, Node, plan_of
from ingest.engine.traversal import Traversal
from ingest.errors import InvalidArgumentError, NotFoundError
from ingest.ops.caching.digests import digest_text, digests_of
from ingest.ops.caching.nodes import Cache, Load
from ingest.ops.caching.stores import FileStore, MemoryStore, SavedStore
from ingest.ops.sources import Slices
from ingest.storage.urls import PathLike, StorageOptions, as_url
from ingest.values.columns import Objects
from ingest.values.specs import Spec
from ingest.values.structure import map_structure

if TYPE_CHECKING:
    from ingest.dataset import Dataset

_STALE_MODES = ("keep", "rebuild", "error")
_COMPRESSES = {None: False, "": False, "NONE": False, "AUTO": False, "GZIP": True, "SNAPPY": True}
_POLL_SECONDS = 0.5


class Caching(DatasetBase):
    def cache(
        self,
        filename: PathLike = "",
        name: str | None = None,
        *,
        on_stale: Literal["keep", "rebuild", "error"] = "keep",
        storage_options: StorageOptions = None,
    ) -> Dataset:
        """Keep the elements of the first complete pass, in memory or in the file `filename`.

        Later passes, in any process for a file, are served without running the input. A file is
        served even if the input has changed, unless `on_stale` is "rebuild" or "error".
        """
        if on_stale not in _STALE_MODES:
            raise InvalidArgumentError(f"on_stale must be one of {_STALE_MODES}, not {on_stale!r}")
        plan, url = self._plan, as_url(filename)
        store = FileStore(plan, url, storage_options, on_stale) if url else MemoryStore(plan)
        return dataset_of(Cache(plan, store, url or None))

    def save(
        self,
        path: PathLike,
        compression: str | None = None,
        shard_func: Callable[..., Any] | None = None,
        checkpoint_args: None = None,
        *,
        storage_options: StorageOptions = None,
    ) -> None:
        """Write every element to a cache file, for `load`. An earlier one there is replaced.

        The elements keep their order in one file, so `shard_func` is accepted and not needed.
        """
        if checkpoint_args:
            raise InvalidArgumentError("save takes no checkpoint_args: its file appears whole")
        plan, compress = self._plan, _compresses(compression)
        if plan.cardinality() == INFINITE:
            raise InvalidArgumentError("cannot save an endless dataset; take(n) some of it")
        store = SavedStore(plan, _url_of(path), storage_options, "rebuild", compress=compress)
        context = Context()
        traversal = Traversal(Cache(plan, store), context, None)
        try:
            while traversal.read(UNLIMITED) is not None:
                pass
        finally:
            traversal.close()
        if context.scope.failures:
            raise context.scope.failures[0]

    @staticmethod
    def load(
        path: PathLike,
        element_spec: Any = None,
        compression: str | None = None,
        reader_func: Callable[[Dataset], Dataset] | None = None,
        wait: bool = False,
        *,
        storage_options: StorageOptions = None,
    ) -> Dataset:
        """The elements that `save` or `cache` wrote. With `wait`, this waits for the file.

        The file knows its compression and spec; an `element_spec` is checked against it.
        `reader_func` gets a dataset of the shards, of which there is one.
        """
        _compresses(compression)
        plan = Load(_url_of(path), storage_options)
        while wait and not _exists(plan):
            time.sleep(_POLL_SECONDS)
        if element_spec is not None:
            with plan.open_file() as cache:
                if cache.contents.spec is not None:
                    map_structure(_check_spec, cache.contents.spec, element_spec)
        return _read_with(reader_func, plan)

    def snapshot(
        self,
        path: PathLike,
        compression: str | None = "AUTO",
        reader_func: Callable[[Dataset], Dataset] | None = None,
        shard_func: Callable[..., Any] | None = None,
        name: str | None = None,
        *,
        storage_options: StorageOptions = None,
    ) -> Dataset:
        """A cache in the directory `path`, named after the pipeline and rebuilt when stale.

        The other arguments are those of `save` and `load`.
        """
        plan = self._plan
        url = f"{_url_of(path).rstrip('/' + os.sep)}/{fingerprint(plan)}.cache"
        store = FileStore(plan, url, storage_options, "rebuild", compress=_compresses(compression))
        return _read_with(reader_func, Cache(plan, store, url))

    def fingerprint(self) -> np.uint64:
        """A hash of the operators, their in-memory data and their functions. No file is read."""
        digests = fingerprint(self._plan), sorted(digests_of(self._plan).items())
        return np.uint64(int(digest_text(repr(digests)), 16))


def _url_of(path: PathLike) -> str:
    if not (url := as_url(path)):
        raise InvalidArgumentError("path must not be empty")
    return url


def _compresses(compression: str | None) -> bool:
    key = compression.upper() if isinstance(compression, str) else compression
    if key not in _COMPRESSES:
        raise InvalidArgumentError(
            f"compression must be None, 'AUTO', 'GZIP' or 'SNAPPY', not {compression!r}"
        )
    return _COMPRESSES[key]


def _exists(plan: Load) -> bool:
    try:
        plan.open_file().close()
    except NotFoundError:
        return False
    return True


def _check_spec(stored: Spec, given: Any) -> None:
    is_alike = type(given) is type(stored) and given.dtype == stored.dtype
    if not (is_alike and stored.shape.is_compatible_with(given.shape)):
        raise InvalidArgumentError(f"element_spec has {given}, but the file holds {stored}")


def _read_with(reader_func: Callable[[Dataset], Dataset] | None, plan: Node) -> Dataset:
    if reader_func is None:
        return dataset_of(plan)
    shards = dataset_of(Slices(Objects([dataset_of(plan)]), None))
    result = check_callable("reader_func", reader_func)(shards)
    return dataset_of(plan_of(result, "reader_func's result"))
