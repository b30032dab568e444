"""Operators that call a user's function on each element."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ingest.engine.context import AUTOTUNE, Context
from ingest.engine.node import TUNING, Learn, Reader, Unary
from ingest.engine.transform import Outcome, Transform
from ingest.errors import InvalidArgumentError
from ingest.values.columns import Column, Objects
from ingest.values.elements import to_element


def call_each(
    function: Callable[..., Any], chunk: Column, finish: Callable[[Any, Any], Any]
) -> tuple[list[Any], Exception | None]:
    """`finish(result, element)` for each element before the first error, and that error."""
    results: list[Any] = []
    try:
        for element in chunk.rows():
            result = function(*element) if type(element) is tuple else function(element)
            results.append(finish(result, element))
    except StopIteration as stop:  # it would pass for the end of the dataset
        error = RuntimeError("a dataset's function raised StopIteration")
        error.__cause__ = stop
        return results, error
    except Exception as error:
        return results, error
    return results, None


def as_verdict(result: Any, _: Any = None) -> bool:
    if type(result) not in (bool, np.bool_) and not (
        isinstance(result, np.ndarray) and result.shape == () and result.dtype == bool
    ):
        raise InvalidArgumentError(f"a predicate must return one bool, not {result!r:.60}")
    return bool(result)


def _as_result(result: Any, element: Any) -> Any:
    if result is None:
        raise InvalidArgumentError("the map function returned None; it must return an element")
    return to_element(result, element)


@dataclass(frozen=True, eq=False, repr=False)
class Map(Unary):
    function: Callable[..., Any]
    num_parallel_calls: int | None = field(default=None, metadata=TUNING)

    def spec(self, learn: Learn) -> Any:
        return learn(self)

    def cardinality(self) -> int:
        return self.input.cardinality()

    def open(self, context: Context, state: Any) -> Reader:
        calls = self.num_parallel_calls or 1
        threads = max(context.settings.cores, 2) if calls == AUTOTUNE else calls
        return Transform(self.input, context, state, self._apply, threads=threads, user_code=True)

    def _apply(self, chunk: Column) -> Outcome:
        results, error = call_each(self.function, chunk, _as_result)
        return Outcome(Objects(results), len(results), error)


@dataclass(frozen=True, eq=False, repr=False)
class Filter(Unary):
    predicate: Callable[..., Any]

    def open(self, context: Context, state: Any) -> Reader:
        return Transform(self.input, context, state, self._apply, threads=1, user_code=True)

    def _apply(self, chunk: Column) -> Outcome:
        verdicts, error = call_each(self.predicate, chunk.shared(), as_verdict)
        return Outcome(chunk.take(np.flatnonzero(verdicts)), len(verdicts), error)
