"""Operators that keep some of the elements."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ingest.engine.cursor import Cursor
from ingest.engine.node import UNLIMITED
from ingest.engine.stepping import Step, Stepped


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
