"""Taking batches apart, and putting them together in other sizes."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from ingest.engine.context import Context
from ingest.engine.cursor import Cursor
from ingest.engine.node import INFINITE, UNKNOWN, Learn, Node, Reader, Unary, expanding_demand
from ingest.engine.probing import known_spec
from ingest.engine.stepping import Step, Stepped
from ingest.engine.transform import Outcome, Transform
from ingest.errors import InvalidArgumentError
from ingest.ops.batching import Batch
from ingest.values.columns import Column, Dense, Lists, Objects, Struct, concat, unstack
from ingest.values.padding import leaf_columns
from ingest.values.specs import NoneTensorSpec
from ingest.values.structure import flatten, map_structure


def _batch_size(specs: Any) -> int | None:
    """The size of the first axis, if `specs` declare it. Raises if they cannot be sliced."""
    shapes = [spec.shape for spec in flatten(specs) if spec and type(spec) is not NoneTensorSpec]
    if any(shape.rank == 0 for shape in shapes):
        raise InvalidArgumentError("scalars cannot be unbatched: every leaf needs a first axis")
    sizes = {shape[0] for shape in shapes} - {None}
    if len(sizes) > 1:
        raise InvalidArgumentError(f"the leaves' first dimensions differ: {sorted(sizes)}")
    return sizes.pop() if sizes else None


@dataclass(frozen=True, eq=False, repr=False)
class Unbatch(Unary):
    @classmethod
    def of(cls, plan: Node) -> Unbatch:
        _batch_size(known_spec(plan))
        return cls(plan)

    def spec(self, learn: Learn) -> Any:
        return map_structure(lambda spec: spec.unbatched(), self.input.spec(learn))

    def cardinality(self) -> int:
        total, size = self.input.cardinality(), _batch_size(known_spec(self.input))
        if isinstance(self.input, Batch) and self.input.drop_remainder:
            size = self.input.batch_size
        if total == INFINITE and size != 0:
            return total
        return UNKNOWN if total == UNKNOWN or size is None else total * size

    def open(self, context: Context, state: Any) -> Reader:
        return _UnbatchReader(self.input, context, state, _unbatch, threads=1, user_code=False)


class _UnbatchReader(Transform):
    def read(self, demand: int) -> Column | None:
        return super().read(expanding_demand(demand))


def _unbatch(chunk: Column) -> Outcome:
    rows = None if isinstance(chunk, Objects) else _rows_within(chunk)
    if rows is not None:
        return Outcome(rows, len(chunk))
    parts: list[Column] = []
    try:
        for element in chunk.rows():
            parts.append(unstack(element))
    except InvalidArgumentError as error:
        return Outcome(concat(parts or [Objects([])]), len(parts), error)
    return Outcome(concat(parts), len(parts))


def _rows_within(chunk: Column) -> Column | None:
    """The rows of all the batches, if the column holds them end to end already."""
    if isinstance(chunk, Lists):
        # A batch widens its sparse values, so those have to be made and sliced again.
        is_sparse = chunk.layout == "sparse" or _may_be_sparse(chunk.values)
        return None if is_sparse else chunk.values
    if isinstance(chunk, Dense) and chunk.array.ndim > 1:
        count, size, *shape = chunk.array.shape
        return Dense(chunk.array.reshape(count * size, *shape))
    if not isinstance(chunk, Struct):
        return None
    leaves = leaf_columns(chunk)
    rows = map_structure(_rows_within, leaves)
    if not flatten(rows) or None in flatten(rows):
        return None
    first, *others = [
        leaf.lengths() if isinstance(leaf, Lists) else np.full(len(leaf), leaf.array.shape[1])
        for leaf in flatten(leaves)
    ]
    is_even = all(np.array_equal(first, other) for other in others)
    return Struct.of(rows, int(first.sum())) if is_even else None


def _may_be_sparse(column: Column) -> bool:
    if isinstance(column, Struct):
        return any(map(_may_be_sparse, column.columns))
    if isinstance(column, Lists):
        return column.layout == "sparse" or _may_be_sparse(column.values)
    return isinstance(column, Objects)


@dataclass(frozen=True, eq=False, repr=False)
class Rebatch(Stepped):
    """Batches an Unbatch in `sizes`, taken in turn. Its state is the turn, and Batch's state."""

    sizes: tuple[int, ...]
    drop_remainder: bool
    initial_state = (0, None)

    @functools.cached_property
    def _turns(self) -> list[Batch]:
        return [Batch(self.input, size, self.drop_remainder) for size in self.sizes]

    def spec(self, learn: Learn) -> Any:
        size: int | None = self.sizes[0]
        before = _batch_size(self.input.inputs[0].spec(learn))
        divides = before is not None and before % self.sizes[0] == 0
        if len(set(self.sizes)) > 1 or not (self.drop_remainder or divides):
            size = None
        return map_structure(lambda spec: spec.batched(size), self.input.spec(learn))

    def cardinality(self) -> int:
        total = self.input.cardinality()
        if total < 0:
            return total
        rounds, rest = divmod(total, sum(self.sizes))
        ends = np.cumsum(self.sizes)
        begun = ends <= rest if self.drop_remainder else ends - self.sizes < rest
        return rounds * len(self.sizes) + int(begun.sum())

    def step(self, source: Cursor, state: tuple[int, Column | None], demand: int) -> Step:
        turn, held = state
        missing = self.sizes[turn] - len(held or ())
        # Given exactly one batch's rows, Batch makes that one and leaves the next turn alone.
        if len(self.sizes) > 1 and source.fill(missing, max(missing, demand)) >= missing:
            held = concat([held, source.take(missing)]) if held else source.take(missing)
        result, held = self._turns[turn].step(source, held, demand)
        return result, ((turn + isinstance(result, Column)) % len(self.sizes), held)
