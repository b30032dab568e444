"""Keeping the ranks to the same number of steps."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, cast

from ingest.distribution.counting import count_after, count_of, follows_counts
from ingest.distribution.shares import Share
from ingest.engine.context import Context
from ingest.engine.cursor import Cursor
from ingest.engine.damage import fatal_errors
from ingest.engine.node import INFINITE, TUNING, UNKNOWN, UNLIMITED, Node, Reader, Unary
from ingest.errors import FailedPreconditionError
from ingest.ops.batching import Batch
from ingest.ops.files import ReadFile, ReadFiles
from ingest.ops.unbatching import Unbatch
from ingest.values.columns import Column

_PAD_OR_DROP = (
    'pass remainder="pad" to repeat a few elements, or remainder="drop" to leave a few out'
)


def shares_in(plan: Node) -> list[Share]:
    return [node for node in plan.walk() if isinstance(node, Share)]


def is_in_step(plan: Node) -> bool:
    """Whether all ranks get equally many elements, whatever the data holds."""
    if isinstance(plan, Share):
        return plan.seat.remainder != "balance"
    if isinstance(plan, InStep) or not shares_in(plan):
        return True
    is_by_count = follows_counts(plan) and not isinstance(plan, Unbatch)
    return is_by_count and all(map(is_in_step, plan.inputs))


def count_on(plan: Node, rank: int, context: Context) -> int:
    """How many elements the same pipeline gives on `rank`."""
    if isinstance(plan, Share):
        return plan.size(rank, context)
    if isinstance(plan, InStep):
        return count_on(plan.input, rank if plan.is_lenient else 0, context)
    if not shares_in(plan):
        return count_of(plan, context)
    if not follows_counts(plan):
        return UNKNOWN
    return count_after(plan, [count_on(source, rank, context) for source in plan.inputs])


class _Counts(NamedTuple):
    """The elements of the first rank, of this one and of the last."""

    most: int
    own: int
    fewest: int

    @classmethod
    def of(cls, plan: Node, context: Context) -> _Counts:
        ranks, rank, _ = shares_in(plan)[0].seat
        return cls(*(count_on(plan, each, context) for each in (0, rank, ranks - 1)))


@dataclass(frozen=True, eq=False, repr=False)
class InStep(Unary):
    """Gives as many elements on every rank, or fails before the first on every rank.

    Over a batch, it cuts the last batches smaller where that helps. `is_lenient` is for an input
    that is repeated without end, so that no rank is left waiting whatever one pass gives.
    """

    is_lenient: bool = field(default=False, metadata=TUNING)

    def cardinality(self) -> int:
        return count_on(self.input, 0, Context(probing=True))

    def open(self, context: Context, state: Any) -> Reader:
        if context.probing:
            return self.input.open(context, state)
        with fatal_errors():
            plan = self._even_plan(replace(context, skip_damage=False))
        return plan.open(context, state)

    def _even_plan(self, context: Context) -> Node:
        batch = self.input if isinstance(self.input, Batch) else None
        rows = batch.input if batch else self.input
        counts = _Counts.of(rows, context)
        fault = _fault(rows, counts, batch, context)
        if fault and (not self.is_lenient or counts.fewest == 0):
            raise FailedPreconditionError(fault)
        if fault or not batch or counts.most == counts.fewest:
            return self.input
        return EvenBatches(batch, counts.own, -(-counts.most // batch.batch_size))


def _fault(rows: Node, counts: _Counts, batch: Batch | None, context: Context) -> str | None:
    """Why the ranks cannot take the same number of steps, if they cannot."""
    most, _, fewest = counts
    if UNKNOWN in counts:
        return _uncountable(rows, context)
    if most == fewest == INFINITE:
        return None
    size = batch.batch_size if batch else 1
    if fewest == 0 and most:
        return f"there are fewer elements than ranks, so some rank takes no step; {_PAD_OR_DROP}"
    spread = f"{fewest:,} or {most:,}" if fewest != most else f"{most:,}"
    if batch and batch.drop_remainder and (most != fewest or most % size):
        return (
            f"each rank has {spread} elements, so with drop_remainder=True and batches of "
            f"{size:,} not every element can be used once in equally many steps; {_PAD_OR_DROP}"
        )
    if fewest < -(-most // size):
        return f"the ranks would take {spread} steps, and some would wait for ever; {_PAD_OR_DROP}"
    return None


def _uncountable(rows: Node, context: Context) -> str:
    def culprit(node: Node) -> Node:
        below = (it for it in node.inputs if count_on(it, 0, context) == UNKNOWN)
        return node if (first := next(below, None)) is None else culprit(first)

    node = culprit(rows)
    skips = isinstance(node, (ReadFile, ReadFiles)) and node.format.skips_damage()
    name = 'a reader with on_corrupt="skip"' if skips else type(node).__name__
    advice = (
        'call distribute after it, with remainder="pad" or "drop"'
        if shares_in(node)
        else _PAD_OR_DROP
    )
    return (
        f"the number of elements from {name} is not known in advance, so "
        f"the ranks could take different numbers of steps; {advice} (every rank then runs the "
        "pipeline up to there), or repeat() without end and count the steps yourself"
    )


@dataclass(frozen=True, eq=False, repr=False)
class EvenBatches(Unary):
    """Its input is a batch of `rows` elements in all, which it makes give `steps` batches."""

    rows: int
    steps: int

    def open(self, context: Context, state: Any) -> Reader:
        return _EvenReader(self, context, state)


class _EvenReader(Reader):
    """`_rows` and `_steps` are what is still to come, and `_held` is the batch's own state."""

    _held: Column | None
    _rows: int
    _steps: int

    def __init__(self, node: EvenBatches, context: Context, state: Any) -> None:
        position, self._held, self._rows, self._steps = state or (None, None, node.rows, node.steps)
        self._batch = cast(Batch, node.input)
        self._source = Cursor(self._batch.input, context, position)

    def read(self, demand: int) -> Column | None:
        result = self._step(demand)
        if not isinstance(result, Exception):
            return result
        try:
            raise result
        finally:
            del result  # a cycle through the traceback would keep a dropped iterator open

    def _step(self, demand: int) -> Column | Exception | None:
        held, size = len(self._held or ()), self._batch.batch_size
        # Each later batch needs one row, and those beyond that are spent as early as possible.
        spare = self._rows + held - self._steps
        if self._steps <= 0 or spare < 0:
            allowed = UNLIMITED
        elif spare >= size - 1:
            allowed = size * (spare // max(size - 1, 1) or 1)
        else:
            allowed = size = spare + 1
        source = _Rationed(self._source, allowed - held)
        batch = (
            self._batch if size == self._batch.batch_size else replace(self._batch, batch_size=size)
        )
        result, self._held = batch.step(cast(Cursor, source), self._held, demand)
        self._rows -= source.taken
        if isinstance(result, Column):
            self._steps -= len(result)
        elif result is None and self._steps:
            self._steps = 0
            return FailedPreconditionError(
                "this rank got another number of elements than were counted, so the ranks are out "
                "of step; files have changed, a cache is stale, or elements were lost to errors"
            )
        return result

    def state(self) -> Any:
        return self._source.position(), self._held, self._rows, self._steps

    def close(self) -> None:
        self._source.close()


class _Rationed:
    """What a batch uses of a cursor, showing it no more than `allowed` rows."""

    def __init__(self, source: Cursor, allowed: int) -> None:
        self._source, self._allowed, self.taken = source, allowed, 0

    @property
    def failing(self) -> bool:
        return self._source.failing

    @property
    def in_hand(self) -> int:
        return min(self._source.in_hand, self._allowed)

    def fill(self, count: int, demand: int) -> int:
        return min(self._source.fill(count, demand), self._allowed)

    def take(self, count: int) -> Column:
        self.taken += count
        return self._source.take(count)

    def take_error(self) -> Exception | None:
        error = self._source.take_error()
        self.taken += error is not None
        return error
