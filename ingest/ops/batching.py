"""Grouping consecutive elements into batches."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ingest.engine.cursor import Cursor
from ingest.engine.node import UNLIMITED, Learn, Node
from ingest.engine.stepping import Step, Stepped
from ingest.errors import InvalidArgumentError
from ingest.ops.parse import Parse
from ingest.values.columns import Column, Lists, concat
from ingest.values.dtypes import Array
from ingest.values.structure import map_structure

_WORTH_A_STEP_ROWS = 4096
_FEW_BATCHES = 64


@dataclass(frozen=True, eq=False, repr=False)
class Batch(Stepped):
    """Its state is the rows that it has read and not yet batched, which only errors leave."""

    batch_size: int
    drop_remainder: bool

    def spec(self, learn: Learn) -> Any:
        size = self.batch_size if self.drop_remainder else None
        return map_structure(lambda spec: spec.batched(size), self.input.spec(learn))

    def cardinality(self) -> int:
        total = self.input.cardinality()
        if total < 0:
            return total
        return total // self.batch_size if self.drop_remainder else -(-total // self.batch_size)

    def simplify(self) -> Node | None:
        # Parsed in whole batches, the columns are never copied again.
        if isinstance(self.input, Parse) and self.input.align != self.batch_size:
            return replace(self, input=replace(self.input, align=self.batch_size))
        return None

    def combine(self, rows: Column, splits: Any) -> Column:
        """The batches between `splits`. Raises InvalidArgumentError if the rows do not fit."""
        return Lists(rows.stackable(), splits)

    def step(self, source: Cursor, held: Column | None, demand: int) -> Step:
        size, have = self.batch_size, len(held or ())
        if have < size:
            is_straddling = 0 < have + source.in_hand < size
            found = have + source.fill(size - have, min(demand * size, UNLIMITED) - have)
            count = found - found % size or found
            if is_straddling and count >= max(4 * size, _WORTH_A_STEP_ROWS):
                count = size  # only this batch is copied, and not the long chunk that it ends in
            if count > have:
                taken = source.take(count - have)
                held = concat([held, taken]) if held else taken
            if count < size and (source.failing or self.drop_remainder or not count):
                return source.take_error(), held and held.shared()
        assert held is not None
        # Rows that cannot be batched all together may still fit batch by batch.
        count = len(held) if have < size else size
        while True:
            rows = held if count == len(held) else held.slice(0, count)
            rest = held.slice(count, len(held)).shared() if count < len(held) else None
            try:
                return self.combine(rows, _splits(count, size)), rest
            except InvalidArgumentError as error:
                if count <= size:
                    return error, rest
                count = size


def _splits(count: int, size: int) -> Array:
    if count <= _FEW_BATCHES * size:  # `arange` lets go of the GIL, which is slow to get back
        return np.array([*range(0, count, size), count])
    return np.minimum(np.arange(0, count + size, size), count)
