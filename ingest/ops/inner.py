"""The datasets that an operator opens inside itself, one for each element of its input."""

from __future__ import annotations

import itertools
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

from ingest.engine.captured import inner_draws
from ingest.engine.context import Context
from ingest.engine.cursor import Cursor, Position
from ingest.engine.damage import blame_element
from ingest.engine.node import Node, plan_of
from ingest.engine.seeding import INNER, INPUT, next_seeded
from ingest.engine.transform import CHUNK_SECONDS
from ingest.engine.traversal import Traversal
from ingest.ops.functions import as_failure
from ingest.ops.held import Joinable, held_rows
from ingest.values.columns import Column, Objects, concat
from ingest.values.structure import call_with

_LONGEST_RUN = 512
_LONGEST_PAUSE = 32


def inner_context(node: Node, context: Context) -> Context:
    """File names carry no storage options, so those of their listing follow them in."""
    given = [getattr(part, "storage_options", None) for part in node.walk()]
    options = next(filter(None, reversed(given)), context.storage_options)
    return replace(context, storage_options=options)


def open_inner(plan: Node, context: Context, ordinal: int, state: Any) -> Traversal:
    """Start on the plan of one input element, with the `inner_context` of them all."""
    context = context.inner(ordinal)
    draws, position = state or (None, None)
    return Traversal(plan, context, (inner_draws(plan, context, draws), position))


def plans_from(function: Callable[..., Any], elements: Column) -> Iterator[Node]:
    """The plan of the dataset that a user's function returns for each element, made on demand."""

    def plan(element: Any) -> Node:
        try:
            return plan_of(call_with(function, element), "the function's result")
        except MemoryError as error:
            blame_element(error)
            raise
        except StopIteration as error:
            raise as_failure(error) from error

    return map(plan, elements.rows())


def concat_filled(parts: Iterable[Column]) -> Column:
    """An empty part may be of another kind, which would turn all the rows into objects."""
    return concat([part for part in parts if part] or [Objects([])])


class InnerPlans:
    """Looks ahead at the elements that `source` has in hand, to read small plans many at a time.

    `held` has the whole output for each of the first elements. Whoever takes an element from
    `source` also takes its output from there or, if there is none, calls `plan_for`.
    `source` reads `node` from `position`, where the element has the ordinal `first`.
    """

    def __init__(
        self,
        node: Node,
        make: Callable[[Column], Iterator[Node]],
        context: Context,
        position: Position | None,
        first: int = 0,
    ) -> None:
        self.source = Cursor(node, context.branch(INPUT), position)
        self._make, self._first = make, first
        self._seed_path = context.branch(INNER, context.pass_index).seed_path
        self.held: deque[Column] = deque()
        self._made: deque[Node | Exception] = deque()  # for the elements behind those
        self._run_length, self._misses, self._pause = 1, 0, 0

    @property
    def ordinal(self) -> int:
        """That of the next element in `source`."""
        return self._first + self.source.taken

    def hold_more(self, context: Context, wanted: int) -> None:
        """With nothing held, read the small plans that come next, until `wanted` rows are."""
        if not context.settings.optimise:
            return
        if self._pause:
            self._pause -= 1
            return
        plans, room = self._upcoming(), context.settings.chunk_bytes
        for plan in plans:
            if isinstance(plan, Joinable):
                if not self.held:
                    self.held += plan.read_joined(itertools.chain([plan], plans), context, wanted)
                break
            if (rows := held_rows(plan)) is None:
                break
            self.held.append(rows)
            wanted, room = wanted - len(rows), room - rows.nbytes
            if wanted <= 0 or room <= 0:
                break
        for _ in self.held:
            self._made.popleft()
        self._run_length = min(4 * len(self.held) + 1, _LONGEST_RUN)
        self._misses = 0 if self.held else self._misses + 1
        self._pause = min(self._misses // 2, _LONGEST_PAUSE)

    def _upcoming(self) -> Iterator[Node]:
        """The plans that are made already, and then new ones, up to the first failure."""
        for made in list(itertools.islice(self._made, self._run_length)):
            if isinstance(made, Exception):
                return
            yield made
        elements = self.source.peek(self._run_length)
        if len(self._made) >= len(elements):
            return
        deadline = time.perf_counter() + CHUNK_SECONDS
        try:
            plans = self._make(elements.slice(len(self._made), len(elements)))
            for ordinal in range(self.ordinal + len(self._made), self.ordinal + len(elements)):
                self._made.append(plan := self._next(plans, ordinal))
                yield plan
                if time.perf_counter() > deadline:
                    return
        except Exception as error:
            self._made.append(error)

    def _next(self, plans: Iterator[Node], ordinal: int) -> Node:
        return next_seeded(plans, self._seed_path and (*self._seed_path, ordinal))

    def make(self, element: Column, ordinal: int) -> Node:
        """The plan for the element in this one-row column."""
        return self._next(self._make(element), ordinal)

    def plan_for(self, element: Column, ordinal: int) -> Node:
        """As `make`, for the next element, whose plan may be made already."""
        if not self._made:
            return self.make(element, ordinal)
        made = self._made.popleft()
        if isinstance(made, Node):
            return made
        try:
            raise made
        finally:
            del made  # a cycle through the traceback would keep a dropped iterator open
