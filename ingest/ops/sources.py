"""Sources that are computed or held in memory."""

from __future__ import annotations

import functools
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ingest.engine.context import Context
from ingest.engine.node import HIDDEN, INFINITE, Learn, Node, Reader
from ingest.engine.randomness import RandomStream, Seed, random_words
from ingest.engine.stepping import Indexed
from ingest.errors import FailedPreconditionError, InvalidArgumentError
from ingest.values.columns import Column, Dense, Objects, unstack
from ingest.values.dtypes import STRING
from ingest.values.elements import source_value
from ingest.values.specs import DatasetSpec, TensorSpec, spec_of
from ingest.values.structure import flatten, map_structure

_tensor_spec = functools.lru_cache(64)(TensorSpec)


def _slice_spec(leaf: Any) -> Any:
    if type(leaf) is np.ndarray and leaf.dtype != STRING:
        return _tensor_spec(leaf.shape[1:], leaf.dtype)
    return spec_of(leaf).unbatched()


@dataclass(frozen=True, eq=False, repr=False)
class Slices(Indexed):
    """The rows of a shared column. Without an `element_spec`, it is learned."""

    column: Column
    element_spec: Any = field(metadata=HIDDEN)

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Pickle makes read-only arrays writable again.
        self.__dict__.update(state, column=state["column"].shared())

    @classmethod
    def of(cls, tensors: Any) -> Slices:
        values = map_structure(source_value, tensors)
        specs = map_structure(_slice_spec, values)
        if type(values) is np.ndarray and values.dtype != STRING:  # as flat_map often gives
            return cls(Dense(values).shared(), specs)
        holds_datasets = any(isinstance(spec, DatasetSpec) for spec in flatten(specs))
        return cls(unstack(values).shared(), None if holds_datasets else specs)

    def spec(self, learn: Learn) -> Any:
        return learn(self) if self.element_spec is None else self.element_spec

    def cardinality(self) -> int:
        return len(self.column)

    def elements(self, start: int, stop: int) -> Column:
        return self.column if stop - start == len(self.column) else self.column.slice(start, stop)


@functools.cache
def _limits(dtype: np.dtype[Any]) -> tuple[int, int]:
    if dtype.kind not in "iuf":
        raise TypeError(f"counting needs a dtype of numbers, not {dtype}")
    limits = np.iinfo(dtype if dtype.kind in "iu" else np.int64)
    return limits.min, min(limits.max, 2**63 - 1)


@dataclass(frozen=True, eq=False, repr=False)
class Range(Indexed):
    numbers: range
    dtype: np.dtype[Any]

    def __post_init__(self) -> None:
        lowest, highest = _limits(self.dtype)
        for end in (self.numbers[0], self.numbers[-1]) if self.numbers else ():
            if not lowest <= end <= highest:
                raise InvalidArgumentError(
                    f"the range reaches {end}, which does not fit {self.dtype}"
                )

    def spec(self, learn: Learn) -> Any:
        return TensorSpec((), self.dtype)

    def cardinality(self) -> int:
        return len(self.numbers)

    def elements(self, start: int, stop: int) -> Column:
        values = np.arange(stop - start) * self.numbers.step + self.numbers[start]
        return Dense(values.astype(self.dtype, copy=False))


@dataclass(frozen=True, eq=False, repr=False)
class Constant(Indexed):
    """The one row of `column`, `count` times or without end."""

    column: Objects
    count: int = 1

    @classmethod
    def of(cls, tensors: Any) -> Constant:
        return cls(Objects([map_structure(source_value, tensors)], is_shared=True))

    def repeated(self, count: int) -> Constant:
        return replace(self, count=INFINITE if count < 0 else count)

    def spec(self, learn: Learn) -> Any:
        return spec_of(self.column.items[0], learn)

    def cardinality(self) -> int:
        return self.count

    def elements(self, start: int, stop: int) -> Column:
        return Objects(self.column.items * (stop - start), is_shared=True)


@dataclass(frozen=True, eq=False, repr=False)
class Counter(Node):
    """Counts for as long as the numbers fit the dtype, and then fails."""

    start: int
    step: int
    dtype: np.dtype[Any]

    def __post_init__(self) -> None:
        Range(range(self.start, self.start + 1), self.dtype)

    def spec(self, learn: Learn) -> Any:
        return TensorSpec((), self.dtype)

    def cardinality(self) -> int:
        return INFINITE

    def open(self, context: Context, state: Any) -> Reader:
        if not self.step:
            return Constant.of(self.dtype.type(self.start)).repeated(-1).open(context, state)
        lowest, highest = _limits(self.dtype)
        numbers = range(self.start, highest + 1 if self.step > 0 else lowest - 1, self.step)
        return _CounterReader(Range(numbers[: 1 << 62], self.dtype).open(context, state))


class _CounterReader(Reader):
    def __init__(self, numbers: Reader) -> None:
        self._numbers = numbers

    def read(self, demand: int) -> Column:
        chunk = self._numbers.read(demand)
        if chunk is None:
            raise FailedPreconditionError("the counter has outgrown its dtype; use a wider one")
        return chunk

    def state(self) -> Any:
        return self._numbers.state()

    def close(self) -> None:
        self._numbers.close()


@dataclass(frozen=True, eq=False, repr=False)
class Random(Node):
    """The words of a random stream."""

    seed: RandomStream

    def spec(self, learn: Learn) -> Any:
        return TensorSpec((), np.int64)

    def cardinality(self) -> int:
        return INFINITE

    def open(self, context: Context, state: Any) -> Reader:
        return _Words(self.seed.open(context)).open(context, state)

    def spend_epochs(self, context: Context) -> None:
        self.seed.spend_epoch(context)


@dataclass(frozen=True, eq=False, repr=False)
class _Words(Indexed):
    key: Seed

    def cardinality(self) -> int:
        return INFINITE

    def elements(self, start: int, stop: int) -> Column:
        return Dense(random_words(self.key, start, stop - start).astype(np.int64))
