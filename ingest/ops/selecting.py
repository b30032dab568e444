"""Operators that keep some of the elements."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ingest.engine.context import Context
from ingest.engine.cursor import Cursor
from ingest.engine.node import UNLIMITED, Node, Reader, Unary
from ingest.engine.stepping import Step, Stepped
from ingest.values.columns import Column, Dense, Objects, concat
from ingest.values.elements import COMPOSITES
from ingest.values.spans import Spans


@dataclass(frozen=True, eq=False, repr=False)
class Shard(Stepped):
    """Its state is the position in the input, modulo `num_shards`."""

    num_shards: int
    index: int
    initial_state = 0

    def cardinality(self) -> int:
        total = self.input.cardinality()
        return total if total < 0 else -((self.index - total) // self.num_shards)

    def step(self, source: Cursor, position: int, demand: int) -> Step:
        first = (self.index - position) % self.num_shards
        chunk = source.read(min(first + 1 + (demand - 1) * self.num_shards, UNLIMITED))
        if chunk is None or self.num_shards == 1:
            return chunk, position
        kept = chunk.take(np.arange(first, len(chunk), self.num_shards))
        return kept, (position + len(chunk)) % self.num_shards


def appended(parts: tuple[Column, ...], part: Column) -> tuple[Column, ...]:
    """`parts` and `part`, merged so that they stay few while each row is copied rarely."""
    while parts and len(parts[-1]) <= len(part):
        parts, part = parts[:-1], concat([parts[-1], part])
    return (*parts, part)


@dataclass(frozen=True, eq=False, repr=False)
class Unique(Unary):
    def open(self, context: Context, state: Any) -> Reader:
        return _UniqueReader(self.input, context, state)


class _UniqueReader(Reader):
    """Its state holds the rows that it has let through, from which the set is made again."""

    _kept: tuple[Column, ...]

    def __init__(self, node: Node, context: Context, state: Any) -> None:
        position, self._kept = state or (None, ())
        self._source = Cursor(node, context, position)
        self._seen = {key for part in self._kept for key in _keys(part)}

    def read(self, demand: int) -> Column | None:
        chunk = self._source.read(demand)
        if chunk is None:
            return None
        keys = _keys(chunk)
        new = set(keys) - self._seen
        if not new:
            return Objects([])
        self._seen |= new
        firsts = dict(zip(reversed(keys), reversed(range(len(keys))), strict=True))
        fresh = chunk.take(np.sort(np.fromiter(map(firsts.__getitem__, new), np.int64))).shared()
        self._kept = appended(self._kept, fresh.detach())
        return fresh

    def state(self) -> Any:
        return self._source.position(), self._kept

    def close(self) -> None:
        self._source.close()


def _keys(chunk: Column) -> list[Any]:
    """For each row, a value that is hashable and equal only for equal rows."""
    if isinstance(chunk, Dense) and chunk.array.ndim == 1 and chunk.array.dtype.kind in "biu":
        return list(chunk.array.tolist())
    return chunk.rows() if isinstance(chunk, Spans) else list(map(_key, chunk.rows()))


def _key(element: Any) -> Any:
    if isinstance(element, dict):
        return frozenset((name, _key(child)) for name, child in element.items())
    if isinstance(element, tuple):
        return tuple(map(_key, element))
    if isinstance(element, np.ndarray):
        return element.shape, *map(_key, element.flat)
    if isinstance(element, COMPOSITES):
        raise TypeError(f"unique compares arrays and scalars, not a {type(element).__name__}")
    if isinstance(element, np.generic):
        return element.item() if element == element else "NaN"
    return element
