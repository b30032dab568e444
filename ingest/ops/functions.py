"""Operators that call a user's function on each element."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ingest.engine.context import AUTOTUNE, Context
from ingest.engine.damage import blame_element
from ingest.engine.node import TUNING, Learn, Node, Reader, Unary
from ingest.engine.transform import Outcome, Transform
from ingest.errors import InvalidArgumentError
from ingest.ops.parse import ParseInMap
from ingest.ops.parse_functions import recognise
from ingest.ops.tuning import TunedMap
from ingest.ops.visiting import Visit
from ingest.values.columns import Column, Objects, Struct
from ingest.values.elements import IMMUTABLE, copy_element, next_state, to_element


def call_each(
    function: Callable[..., Any], chunk: Column, finish: Callable[[Any, Any], Any]
) -> tuple[list[Any], Exception | None]:
    """`finish(result, element)` for each element before the first error, and that error."""
    results: list[Any] = []
    try:
        with Visit(chunk) as elements:
            for element in elements:
                result = function(*element) if type(element) is tuple else function(element)
                results.append(finish(result, element))
    except Exception as error:
        return results, as_failure(error)
    return results, None


def as_failure(error: Exception) -> Exception:
    """The error to raise for one from a user's function."""
    if not isinstance(error, StopIteration):
        blame_element(error)
        return error
    failure = RuntimeError("a dataset's function raised StopIteration")  # it would pass for the end
    failure.__cause__ = error
    return failure


def as_verdict(result: Any, _: Any = None) -> bool:
    if type(result) not in (bool, np.bool_) and not (
        isinstance(result, np.ndarray) and result.shape == () and result.dtype == bool
    ):
        raise InvalidArgumentError(f"a predicate must return one bool, not {result!r:.60}")
    return bool(result)


def _as_result(result: Any, element: Any) -> Any:
    if result is None:
        raise TypeError("the map function returned None; it must return an element")
    return result if type(result) in IMMUTABLE else to_element(result, element)


def map_chunk(function: Callable[..., Any], chunk: Column) -> Outcome:
    results, error = call_each(function, chunk, _as_result)
    return Outcome(Objects(results), len(results), error)


@dataclass(frozen=True, eq=False, repr=False)
class Map(Unary):
    function: Callable[..., Any]
    num_parallel_calls: int | None = field(default=None, metadata=TUNING)
    executor: str | None = field(default=None, metadata=TUNING)

    def spec(self, learn: Learn) -> Any:
        parsing = recognise(self.function)
        return (parsing and parsing.spec(self.input.spec(learn))) or learn(self)

    def cardinality(self) -> int:
        return self.input.cardinality()

    def simplify(self) -> Node | None:
        return ParseInMap.of(self.input, self.function, functools.partial(map_chunk, self.function))

    def open(self, context: Context, state: Any) -> Reader:
        calls = 1 if context.probing else self.num_parallel_calls or 1
        cores, work = context.settings.cores, functools.partial(map_chunk, self.function)
        if self.executor == "process":
            from ingest.ops.process_map import ProcessTransform  # its imports are slow

            return ProcessTransform(
                self.input, context, state, work, cores if calls == AUTOTUNE else calls
            )
        if calls == AUTOTUNE:
            return TunedMap(self.input, context, state, work)
        return Transform(self.input, context, state, work, threads=calls, user_code=True)


@dataclass(frozen=True, eq=False, repr=False)
class Filter(Unary):
    predicate: Callable[..., Any]

    def open(self, context: Context, state: Any) -> Reader:
        return Transform(self.input, context, state, self._apply, threads=1, user_code=True)

    def _apply(self, chunk: Column) -> Outcome:
        verdicts, error = call_each(self.predicate, chunk.shared(), as_verdict)
        return Outcome(chunk.take(np.flatnonzero(verdicts)), len(verdicts), error)


class _Stop(Exception):
    """Stands in the stream at the first element that take_while refuses."""


def _go_on(result: Any, _: Any) -> None:
    if not as_verdict(result):
        raise _Stop


@dataclass(frozen=True, eq=False, repr=False)
class TakeWhile(Unary):
    predicate: Callable[..., Any]

    def open(self, context: Context, state: Any) -> Reader:
        return _TakeWhileReader(self.input, context, state, self._apply, threads=1, user_code=True)

    def _apply(self, chunk: Column) -> Outcome:
        passed, error = call_each(self.predicate, chunk.shared(), _go_on)
        return Outcome(chunk.slice(0, len(passed)), len(passed), error)


class _TakeWhileReader(Transform):
    def read(self, demand: int) -> Column | None:
        try:
            return super().read(demand)
        except _Stop:
            return None


@dataclass(frozen=True, eq=False, repr=False)
class Scan(Unary):
    first_state: Any
    function: Callable[[Any, Any], Any]

    def spec(self, learn: Learn) -> Any:
        return learn(self)

    def cardinality(self) -> int:
        return self.input.cardinality()

    def open(self, context: Context, state: Any) -> Reader:
        return _ScanReader(self, context, state)


class _ScanReader(Transform):
    def __init__(self, node: Scan, context: Context, state: Any) -> None:
        position, self._carried = state or (None, node.first_state)
        self._function = node.function
        super().__init__(node.input, context, position, self._apply, threads=1, user_code=True)

    def _apply(self, chunk: Column) -> Outcome:
        # The function gets a tuple whole, and a copy of the state, which snapshots still hold.
        results, error = call_each(self._call, Struct((None,), [chunk], len(chunk)), self._finish)
        return Outcome(Objects(results), len(results), error)

    def _call(self, element: Any) -> Any:
        carried = self._carried
        return self._function(
            carried if type(carried) in IMMUTABLE else copy_element(carried), element
        )

    def _finish(self, result: Any, element: Any) -> Any:
        if not isinstance(result, (tuple, list)) or len(result) != 2:
            raise TypeError(f"scan_func must return (state, output), not {result!r:.60}")
        carried, output = result
        output = to_element((output,), element)[0]
        self._carried = next_state(carried, self._carried, element)
        return output

    def state(self) -> Any:
        return super().state(), self._carried
