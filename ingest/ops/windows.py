"""Sliding windows, each a dataset of its own."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ingest.engine.cursor import Cursor
from ingest.engine.node import HIDDEN, UNLIMITED, Learn, Node
from ingest.engine.stepping import Step, Stepped
from ingest.errors import InvalidArgumentError
from ingest.ops.sources import Slices
from ingest.values.columns import Column, Objects, Struct, concat
from ingest.values.padding import leaf_columns
from ingest.values.specs import DatasetSpec
from ingest.values.structure import map_structure

# Python's collector slows down with the number of datasets that are alive at once.
_MAX_WINDOWS = 256
_MAX_COPIED_ROWS = 1 << 14


@dataclass(frozen=True, eq=False, repr=False)
class Window(Stepped):
    """Its state is the rows from the next window's start on, or how many to drop to get there.

    `declared` is the input's spec if that is known, and `wrap` makes a Dataset of a plan.
    """

    size: int
    shift: int
    stride: int
    drop_remainder: bool
    declared: Any = field(metadata=HIDDEN)
    wrap: Callable[[Node], Any] = field(metadata=HIDDEN)
    initial_state = (None, 0)

    @property
    def span(self) -> int:
        return (self.size - 1) * self.stride + 1

    def spec(self, learn: Learn) -> Any:
        return map_structure(DatasetSpec, self.input.spec(learn))

    def cardinality(self) -> int:
        total = self.input.cardinality()
        return total if total < 0 else self._count(total, whole=self.drop_remainder)

    def _count(self, rows: int, *, whole: bool) -> int:
        return max(0, (rows - (self.span if whole else 1)) // self.shift + 1)

    def step(self, source: Cursor, state: tuple[Column | None, int], demand: int) -> Step:
        held, gap = state
        if gap:
            dropped = source.read(min(gap + demand, UNLIMITED), at_most=gap)
            return None if dropped is None else Objects([]), (None, gap - len(dropped or ()))
        have = len(held or ())
        missing = max(self.span - have, 0)
        found = source.fill(missing, min(missing + (demand - 1) * self.shift, UNLIMITED))
        is_last = found < missing and not source.failing
        count = self._count(have + found, whole=self.drop_remainder or not is_last)
        most = _MAX_WINDOWS if self.stride == 1 else _MAX_COPIED_ROWS // self.size + 1
        count = min(count, most, _MAX_WINDOWS)
        if needed := min(found, missing + max(count - 1, 0) * self.shift):
            taken = source.take(needed)
            held = concat([held, taken]) if held else taken.detach()
        if not count or held is None:
            return source.take_error(), (held, 0)
        start = count * self.shift
        after = (
            (held.slice(start, len(held)), 0) if start < len(held) else (None, start - len(held))
        )
        try:
            return self._windows(held.shared(), count), after
        except InvalidArgumentError as error:
            return error, after

    def _windows(self, rows: Column, count: int) -> Column:
        starts = range(0, count * self.shift, self.shift)
        bounds = [(start, min(start + self.span, len(rows))) for start in starts]

        def leaf_windows(column: Column, spec: Any = None) -> Column:
            if self.stride == 1:
                parts = [column.slice(*pair) for pair in bounds]
            else:
                parts = [column.take(np.arange(*pair, self.stride)).shared() for pair in bounds]
            return Objects([self.wrap(Slices(part, spec)) for part in parts])

        declared = () if self.declared is None else (self.declared,)
        return Struct.of(map_structure(leaf_windows, leaf_columns(rows), *declared), count)
