"""Gathering the elements that share a key: windows by key, and buckets by length."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, ClassVar, TypeAlias

import numpy as np

from ingest.engine.context import Context
from ingest.engine.cursor import Cursor
from ingest.engine.damage import blame_element, keep_fatal
from ingest.engine.node import HIDDEN, UNLIMITED, Learn, Node, Reader, Unary, check_count
from ingest.engine.stepping import Step, Stepped
from ingest.engine.transform import Outcome, Transform
from ingest.errors import InvalidArgumentError
from ingest.ops.functions import call_each
from ingest.ops.selecting import appended
from ingest.ops.sources import Slices
from ingest.values.columns import Column, Dense, Objects, Struct, concat
from ingest.values.dtypes import Array
from ingest.values.elements import element_bytes
from ingest.values.padding import Padding
from ingest.values.specs import DatasetSpec, TensorSpec
from ingest.values.structure import map_structure

_MAX_BYTES = 4 << 20
_MOST_GROUPS_COUNTED = 256
# Each class counts as seen this often at the start, which steadies the first estimates.
_PRIOR_COUNT = 10
_KEY = TensorSpec((), np.int64)
# For each key, the size at which its group is complete and the rows that it has so far.
Groups: TypeAlias = dict[int, tuple[int, tuple[Column, ...]]]


def _as_key(result: Any, _: Any) -> int:
    if type(result) is int and -(2**63) <= result < 2**63:
        return result
    if np.ndim(result) or not np.can_cast(np.asarray(result).dtype, np.int64):
        raise InvalidArgumentError(f"the function must return one int64, not {result!r:.60}")
    return int(result)


@dataclass(frozen=True, eq=False, repr=False)
class KeyBy(Unary):
    """Pairs of `function`'s integer and the element. With a `limit`, it must lie in 0..limit-1."""

    function: Callable[..., Any]
    limit: int | None = None

    def spec(self, learn: Learn) -> Any:
        return _KEY, self.input.spec(learn)

    def cardinality(self) -> int:
        return self.input.cardinality()

    def open(self, context: Context, state: Any) -> Reader:
        return Transform(self.input, context, state, self._apply, threads=1, user_code=True)

    def _apply(self, chunk: Column) -> Outcome:
        results, error = call_each(self.function, chunk.shared(), _as_key)
        keys = np.array(results, np.int64)
        if self.limit is not None and (outside := (keys < 0) | (keys >= self.limit)).any():
            first = outside.argmax()
            error = InvalidArgumentError(
                f"the function returned {keys[first]}, but only 0 to {self.limit - 1} have a place"
            )
            keys = keys[:first]
        return Outcome(
            Struct.of((Dense(keys), chunk.slice(0, len(keys))), len(keys)), len(keys), error
        )


def keyed_rows(chunk: Column) -> tuple[Array, Column]:
    """The keys and the elements in a chunk of KeyBy."""
    assert isinstance(chunk, Struct)
    return chunk.columns[0].stack(), chunk.columns[1]


@dataclass(frozen=True, eq=False, repr=False)
class _Grouping(Stepped):
    """Gives each group of a KeyBy when it is complete, and the rest by ascending key.

    Its state is the open groups, and the complete ones that are still to be given.
    """

    initial_state: ClassVar[Any] = ({}, ())

    @abstractmethod
    def size(self, key: int) -> int: ...

    @abstractmethod
    def finish(self, key: int, rows: Column) -> list[Any]:
        """The elements that a group becomes."""

    def group_keys(self, keys: Array) -> Array:
        return keys

    def sure_demand(self, groups: Groups, demand: int) -> int:
        return demand

    def step(self, source: Cursor, state: Any, demand: int) -> Step:
        groups, ready = state
        if not ready:
            groups, ready, error = self._gather(source, dict(groups), demand)
            if not ready:
                return error, (groups, ready)
        elements: list[Any] = []
        done = size = 0
        while done < len(ready) and size < _MAX_BYTES:
            try:
                finished = self.finish(*ready[done])
            except InvalidArgumentError as error:
                if not done:
                    return error, (groups, ready[1:])
                break
            elements += finished
            size += sum(map(element_bytes, finished))
            done += 1
        return Objects(elements), (groups, ready[done:])

    def _gather(
        self, source: Cursor, groups: Groups, demand: int
    ) -> tuple[Groups, tuple[Any, ...], Exception | None]:
        while source.fill(1, self.sure_demand(groups, demand)):
            keys, rows = keyed_rows(source.take(source.in_hand))
            if complete := self._add(groups, self.group_keys(keys), rows):
                return groups, complete, None
        if source.failing:
            return groups, (), source.take_error()
        return {}, tuple((key, concat(groups[key][1])) for key in sorted(groups)), None

    def _add(self, groups: Groups, keys: Array, rows: Column) -> tuple[Any, ...]:
        """Put `rows` into `groups`, and remove and return those that are then complete."""
        order = np.argsort(keys, kind="stable")
        keys, rows = keys[order], rows.take(order)
        starts = np.flatnonzero(keys[1:] != keys[:-1]) + 1
        complete = []
        for start, stop in pairwise([0, *starts.tolist(), len(keys)]):
            key = int(keys[start])
            size, parts = groups.pop(key) if key in groups else (self.size(key), ())
            while (end := start + size - sum(map(len, parts))) <= stop:
                complete.append((order[end - 1], key, concat([*parts, rows.slice(start, end)])))
                start, parts = end, ()
            if start < stop:
                groups[key] = size, appended(parts, rows.slice(start, stop).detach())
        return tuple(group[1:] for group in sorted(complete, key=lambda group: group[0]))


@dataclass(frozen=True, eq=False, repr=False)
class GroupByKey(_Grouping):
    """Pairs of a key and a dataset. `window_size` is a number, or a function of the key."""

    window_size: int | Callable[[Any], Any]
    declared: Any = field(metadata=HIDDEN)
    wrap: Callable[[Node], Any] = field(metadata=HIDDEN)

    def spec(self, learn: Learn) -> Any:
        return _KEY, DatasetSpec(self.input.spec(learn)[1])

    def size(self, key: int) -> int:
        if not callable(self.window_size):
            return self.window_size
        try:
            return int(check_count("a window size", self.window_size(np.int64(key))))
        except Exception as error:
            keep_fatal(error)  # it costs the other rows of the chunk too
            blame_element(error)
            raise

    def sure_demand(self, groups: Groups, demand: int) -> int:
        # With many keys, looking at each group would cost more than short chunks do.
        if callable(self.window_size) or len(groups) > _MOST_GROUPS_COUNTED:
            return demand
        fullest = max((sum(map(len, parts)) for _, parts in groups.values()), default=0)
        return max(demand, self.window_size - fullest)

    def finish(self, key: int, rows: Column) -> list[Any]:
        return [(np.int64(key), self.wrap(Slices(rows.shared(), self.declared)))]


@dataclass(frozen=True, eq=False, repr=False)
class Buckets(_Grouping):
    """Batches of the elements whose keys, which are lengths, lie between two `boundaries`."""

    boundaries: tuple[int, ...]
    batch_sizes: tuple[int, ...]
    padding: Padding | None
    pad_to_boundary: bool
    drop_remainder: bool

    def spec(self, learn: Learn) -> Any:
        specs = self.input.spec(learn)[1]
        is_fixed = self.drop_remainder and len(set(self.batch_sizes)) == 1
        size = self.batch_sizes[0] if is_fixed else None
        if self.padding is None:
            return map_structure(lambda spec: spec.batched(size), specs)
        return self.padding.spec(specs, size)

    def size(self, key: int) -> int:
        return self.batch_sizes[key]

    def group_keys(self, keys: Array) -> Array:
        return np.searchsorted(self.boundaries, keys, "right")

    def sure_demand(self, groups: Groups, demand: int) -> int:
        held = {key: sum(map(len, parts)) for key, (_, parts) in groups.items()}
        for_one = min(size - held.get(key, 0) for key, size in enumerate(self.batch_sizes))
        for_all = demand * min(self.batch_sizes) - sum(held.values())
        return min(max(for_one, for_all), UNLIMITED)

    def finish(self, key: int, rows: Column) -> list[Any]:
        if self.drop_remainder and len(rows) < self.size(key):
            return []
        if self.padding is None:
            return [rows.shared().stack()]
        padding = self.padding
        if self.pad_to_boundary:
            if key == len(self.boundaries):
                raise InvalidArgumentError(
                    "with pad_to_bucket_boundary, every length must be below the last boundary, "
                    f"but the boundaries are {list(self.boundaries)}"
                )
            padding = replace(padding, open_size=self.boundaries[key] - 1)
        return padding.batches(rows, np.array([0, len(rows)])).rows()


@dataclass(frozen=True, eq=False, repr=False)
class Resample(Stepped):
    """Keeps rows of a KeyBy zipped with random words, so that the classes follow `target`.

    Without an `initial` distribution, its state is the count of each class so far.
    """

    target: Array
    initial: Array | None

    def spec(self, learn: Learn) -> Any:
        return self.input.spec(learn)[0]

    def step(self, source: Cursor, counts: Array | None, demand: int) -> Step:
        chunk = source.read(demand, at_most=(1 << 18) // len(self.target) + 1)
        if chunk is None:
            return None, counts
        assert isinstance(chunk, Struct)
        pairs, words = chunk.columns
        classes, _ = keyed_rows(pairs)
        if self.initial is None:
            seen = np.cumsum(classes[:, None] == np.arange(len(self.target)), axis=0)
            seen += _PRIOR_COUNT if counts is None else counts
            counts = seen[-1].copy()
        else:
            seen = np.broadcast_to(self.initial, (len(classes), len(self.target)))
        ratios = np.divide(self.target, seen, np.zeros(seen.shape), where=seen > 0)
        chances = ratios[np.arange(len(classes)), classes]
        is_kept = words.stack() / 2**32 * ratios.max(axis=1) < chances
        return pairs.take(np.flatnonzero(is_kept)), counts
