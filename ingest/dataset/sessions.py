"""TensorFlow 1's way to iterate: `get_next()` gives handles, and a Session fetches their values."""

from __future__ import annotations

import functools
import operator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Self

from ingest.dataset.base import DatasetBase
from ingest.dataset.sources import Sources
from ingest.engine.iterator import DatasetIterator
from ingest.errors import FailedPreconditionError, InvalidArgumentError, OutOfRangeError
from ingest.values.specs import Spec
from ingest.values.structure import is_nested, map_structure, rebuild

_default_session: ContextVar[Session | None] = ContextVar("default_session", default=None)


class Sessions(DatasetBase):
    def make_one_shot_iterator(self) -> Iterator:
        """An iterator for `Session.run`, which makes one pass in each session."""
        return Iterator(self, starts_itself=True)

    def make_initializable_iterator(self, shared_name: str | None = None) -> Iterator:
        """An iterator for `Session.run`, which starts a pass when its `initializer` is run."""
        return Iterator(self)


class Iterator:
    """Stands for a pass over a dataset. Each Session holds its own place in that."""

    def __init__(self, dataset: DatasetBase, starts_itself: bool = False) -> None:
        self.dataset, self.starts_itself = dataset, starts_itself
        self.initializer = self.make_initializer(dataset)

    @staticmethod
    def from_structure(output_types: Any, output_shapes: Any = None) -> Iterator:
        """An iterator that `make_initializer` points at one dataset after another."""
        return Iterator(Sources.from_generator(tuple, output_types, output_shapes))

    @property
    def element_spec(self) -> Any:
        return self.dataset.element_spec

    @property
    def output_types(self) -> Any:
        return self.dataset.output_types

    @property
    def output_shapes(self) -> Any:
        return self.dataset.output_shapes

    def make_initializer(self, dataset: DatasetBase, name: str | None = None) -> Initializer:
        """What to run to start a pass over `dataset`, whose elements have the same structure."""
        return Initializer(self, dataset)

    def get_next(self, name: str | None = None) -> Any:
        """An element's structure, with a handle for each leaf. One `run` fetches one element."""
        try:
            specs = self.dataset.element_spec
        except FailedPreconditionError:  # there is no element to learn from, nor any to fetch
            specs = Spec()
        step = object()

        def handle(spec: Any, path: tuple[Any, ...]) -> Any:
            if not is_nested(spec):
                return Handle(self, step, path, spec.shape, spec.dtype)
            keys = spec if isinstance(spec, dict) else range(len(spec))
            return rebuild(spec, [handle(spec[key], (*path, key)) for key in keys])

        return handle(specs, ())


@dataclass(frozen=True, eq=False)
class Initializer:
    iterator: Iterator
    dataset: DatasetBase

    def run(self, session: Session | None = None) -> None:
        _session_or_default(session).run(self)


@dataclass(frozen=True, eq=False, repr=False)
class Handle:
    """The leaf at `path` of the next element. Handles from one `get_next` share a `step`."""

    iterator: Iterator
    step: object
    path: tuple[Any, ...]
    shape: Any
    dtype: Any

    def eval(self, session: Session | None = None) -> Any:
        return _session_or_default(session).run(self)

    def __array__(self, *_: Any, **__: Any) -> Any:
        raise TypeError("get_next() gives handles; fetch their values with Session.run")

    def __repr__(self) -> str:
        return f"<handle for Session.run shape={self.shape} dtype={self.dtype}>"


class Session:
    """Fetches elements and runs initializers. There is no graph, so it computes nothing else."""

    def __init__(self, target: str = "", graph: Any = None, config: Any = None) -> None:
        self._passes: dict[Iterator, DatasetIterator] = {}
        self._closed = False

    def run(self, fetches: Any, feed_dict: Any = None) -> Any:
        """`fetches`, in any lists, tuples and dicts, with each handle replaced by its value."""
        if self._closed:
            raise FailedPreconditionError("the session is closed")
        if feed_dict:
            raise InvalidArgumentError("nothing can be fed; build the dataset from the values")
        elements: dict[object, Any] = {}

        def fetch(leaf: Any) -> Any:
            if isinstance(leaf, list):
                return [map_structure(fetch, item) for item in leaf]
            if isinstance(leaf, Initializer):
                return self._start(leaf)
            if not isinstance(leaf, Handle):
                return leaf
            if leaf.step not in elements:
                elements[leaf.step] = self._next(leaf.iterator)
            return functools.reduce(operator.getitem, leaf.path, elements[leaf.step])

        return map_structure(fetch, fetches)

    def _start(self, initializer: Initializer) -> None:
        if initializer.iterator in self._passes:
            self._passes[initializer.iterator].close()
        self._passes[initializer.iterator] = iter(initializer.dataset)

    def _next(self, iterator: Iterator) -> Any:
        if iterator not in self._passes:
            if not iterator.starts_itself:
                raise FailedPreconditionError("run the iterator's initializer first")
            self._start(iterator.initializer)
        try:
            return next(self._passes[iterator])
        except StopIteration:
            raise OutOfRangeError("there are no more elements") from None

    def close(self) -> None:
        self._closed = True
        while self._passes:
            self._passes.popitem()[1].close()

    def __enter__(self) -> Self:
        self._token = _default_session.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        _default_session.reset(self._token)
        self.close()


def _session_or_default(session: Session | None) -> Session:
    session = session or _default_session.get()
    if session is None:
        raise FailedPreconditionError("pass a session, or call this inside `with tf.Session():`")
    return session
