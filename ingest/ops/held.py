"""Small plans whose whole output costs less than opening them would."""

from __future__ import annotations

import functools
from abc import abstractmethod
from collections.abc import Iterator

import numpy as np

from ingest.engine.context import Context
from ingest.engine.node import Node
from ingest.ops.batching import Batch
from ingest.ops.combining import Zip
from ingest.ops.sources import Constant, Range, Slices
from ingest.values.columns import Column, Objects

_SMALL_ROWS, _SMALL_BYTES = 4096, 1 << 18


class Joinable(Node):
    """A kind of node of which many small ones can be read as one."""

    @abstractmethod
    def read_joined(self, plans: Iterator[Node], context: Context, wanted: int) -> list[Column]:
        """The whole output of each of the first `plans`, which start with this one.

        No further plan is asked for once there may be `wanted` rows. Nothing is raised: a plan
        that would fail is left to be opened.
        """


@functools.singledispatch
def held_rows(plan: Node) -> Column | None:
    """All the elements of a small plan over memory that runs no user code and cannot fail."""
    return None


def if_small(rows: Column) -> Column | None:
    return rows if len(rows) <= _SMALL_ROWS and rows.nbytes <= _SMALL_BYTES else None


@held_rows.register
def _source_rows(plan: Slices | Range | Constant) -> Column | None:
    count = plan.cardinality()
    if not 0 <= count <= _SMALL_ROWS:
        return None
    return if_small(plan.elements(0, count) if count else Objects([]))


@held_rows.register
def _zipped_rows(plan: Zip) -> Column | None:
    columns = [rows for part in plan.parts if (rows := held_rows(part))]
    is_even = len(columns) == len(plan.parts) and len(set(map(len, columns))) == 1
    return plan.combine(columns) if is_even else None


@held_rows.register
def _batches(plan: Batch) -> Column | None:
    rows, size = held_rows(plan.input), plan.batch_size
    if not rows:
        return rows
    count = len(rows) - len(rows) % size if plan.drop_remainder else len(rows)
    if not count:
        return Objects([])
    whole = rows if count == len(rows) else rows.slice(0, count)
    try:
        return plan.combine(whole, np.array([*range(0, count, size), count]))
    except Exception:  # it comes again, in its place, when the plan is opened
        return None
