"""The elements of one inner dataset after another."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ingest.engine.context import Context
from ingest.engine.node import Learn, Reader, Unary, expanding_demand
from ingest.engine.traversal import Traversal
from ingest.ops.inner import InnerPlans, concat_filled, inner_context, open_inner, plans_from
from ingest.ops.lookahead import Lookahead, possible_names
from ingest.values.columns import Column


@dataclass(frozen=True, eq=False, repr=False)
class FlatMap(Unary):
    """Unlike an interleave, it saves a position and no element."""

    function: Callable[..., Any]

    def spec(self, learn: Learn) -> Any:
        return learn(self)

    def open(self, context: Context, state: Any) -> Reader:
        return _FlatMapReader(self, context, state)


class _FlatMapReader(Reader):
    """The element whose dataset is open stays in the source's hand until that has ended."""

    _resumed: Any

    def __init__(self, node: FlatMap, context: Context, state: Any) -> None:
        position, self._resumed, *ordinal = state or (None, None)
        make = functools.partial(plans_from, node.function)
        self._plans = InnerPlans(node.input, make, context, position, *ordinal)
        self._source = self._plans.source
        self._context, self._lookahead = inner_context(node, context), Lookahead(context)
        self._inner: Traversal | None = None

    def read(self, demand: int) -> Column | None:
        while self._inner is None or (chunk := self._inner.read(demand)) is None:
            if self._inner is not None:
                self._finish_element()
            if not self._source.fill(1, expanding_demand(demand)):
                return self._source.read(1)
            if self._resumed is None:
                self._plans.hold_more(self._context, demand)
            if held := self._plans.held:
                self._source.take(len(held))
                chunk = concat_filled(held)
                held.clear()
                return chunk
            self._open(demand)
        return chunk

    def _open(self, demand: int) -> None:
        element, ordinal = self._source.peek(1), self._plans.ordinal
        try:
            plan = self._plans.plan_for(element, ordinal)
        except Exception:
            self._finish_element()
            raise
        self._inner = open_inner(plan, self._context, ordinal, self._resumed)

        def upcoming(count: int) -> list[Any]:
            return possible_names(self._source.peek(1 + count))[1:]

        with self._lookahead.opening(possible_names(element), upcoming):
            self._inner.cursor.fill(1, demand)

    def _finish_element(self) -> None:
        self._inner = self._resumed = None
        self._source.take(1)

    def state(self) -> Any:
        inner = self._inner.state() if self._inner else self._resumed
        return self._source.position(), inner, self._plans.ordinal

    def close(self) -> None:
        if self._inner is not None:
            self._inner.close()
        self._lookahead.close()
        self._source.close()
