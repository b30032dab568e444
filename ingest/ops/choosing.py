"""Mixing datasets: each element comes from the input that a selector picks."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from ingest.engine.context import Context
from ingest.engine.cursor import Cursor, advanced
from ingest.engine.node import UNLIMITED, Learn, Node, Reader, is_unlimited
from ingest.errors import InvalidArgumentError
from ingest.values.columns import Column, Dense, Objects, Struct, concat
from ingest.values.dtypes import Array
from ingest.values.specs import common_spec

_SKIP, _INVALID = -1, -2


@dataclass(frozen=True, eq=False, repr=False)
class Mixing(Node):
    selector: Node
    parts: tuple[Node, ...]
    stop_on_empty: bool

    @abstractmethod
    def route(self, selectors: Column, live: Array) -> Array:
        """For each selector, the number of a live input, or _SKIP or _INVALID."""

    @abstractmethod
    def complaint(self, selector: Any) -> str: ...

    def spec(self, learn: Learn) -> Any:
        return common_spec(*[part.spec(learn) for part in self.parts])

    def open(self, context: Context, state: Any) -> Reader:
        return _MixReader(self, context, state)


def _numbers(column: Column, shape: tuple[int, ...], kinds: str) -> Array:
    """The elements as floats, with NaN for those that are not numbers of this shape."""

    def fits(value: Any, lead: tuple[int, ...] = ()) -> bool:
        is_array = isinstance(value, (np.ndarray, np.generic))
        return is_array and value.shape == lead + shape and value.dtype.kind in kinds

    if isinstance(column, Dense) and fits(column.array, (len(column),)):
        return column.array.astype(float)
    return np.array([row if fits(row) else np.full(shape, np.nan) for row in column.rows()], float)


@dataclass(frozen=True, eq=False, repr=False)
class Choose(Mixing):
    def route(self, selectors: Column, live: Array) -> Array:
        numbers = _numbers(selectors, (), "iu")
        is_valid = (numbers >= 0) & (numbers < len(live))
        picks = np.where(is_valid, numbers, 0).astype(np.int64)
        return np.where(is_valid, np.where(live[picks], picks, _SKIP), _INVALID)

    def complaint(self, selector: Any) -> str:
        return f"a choice must be one integer below {len(self.parts)}, not {selector!r:.60}"


@dataclass(frozen=True, eq=False, repr=False)
class Sample(Mixing):
    """The selectors are random words, zipped with the weights if there are no fixed ones."""

    weights: Array | None

    def route(self, selectors: Column, live: Array) -> Array:
        if self.weights is not None:
            ends = np.cumsum(self.weights * live)
            draws: Array = selectors.stack() / 2**32
            return ends.searchsorted(draws * ends[-1], "right")  # type: ignore[no-any-return]
        assert isinstance(selectors, Struct)
        words, given = selectors.columns
        weights = _numbers(given, live.shape, "iuf")
        is_valid: Any = (np.isfinite(weights) & (weights >= 0)).all(axis=1) & weights.any(axis=1)
        ends = np.cumsum(np.where(is_valid[:, None], weights, 0) * live, axis=1)
        picks = (ends <= (words.stack() / 2**32 * ends[:, -1])[:, None]).sum(axis=1)
        return np.where(is_valid, np.where(ends[:, -1] > 0, picks, _SKIP), _INVALID)

    def complaint(self, selector: Any) -> str:
        return (
            f"weights must be {len(self.parts)} numbers, none negative and not all 0, "
            f"but are {selector[1]!r:.60}"
        )


class _MixReader(Reader):
    """`_selectors` were taken at `_start`. An input is live until it is picked and found empty."""

    _start: Any
    _live: Array

    def __init__(self, node: Mixing, context: Context, state: Any) -> None:
        count = len(node.parts)
        self._start, positions, self._live = state or (None, [None] * count, np.ones(count, bool))
        self._node, self._source = node, Cursor(node.selector, context, self._start)
        saved = zip(node.parts, positions, strict=True)
        self._inputs = [
            Cursor(part, context.branch(index), position)
            for index, (part, position) in enumerate(saved)
        ]
        self._selectors: Column = Objects([])
        self._reach = 1

    def read(self, demand: int) -> Column | None:
        if not self._live.any():
            return None
        if not self._selectors:
            self._source.fill(min(self._reach, demand), demand)
            self._start, self._selectors = self._source.position(), Objects([])
            if (selectors := self._source.read(demand)) is None:
                return None
            self._selectors = selectors
        head = self._selectors.slice(0, min(len(self._selectors), self._reach, demand))
        picks = self._node.route(head, self._live)
        count = self._servable(picks, is_limited=not is_unlimited(demand))
        self._reach = 2 * count + 8
        used = max(count, 1)
        self._selectors = self._selectors.slice(used, len(self._selectors))
        self._start = advanced(self._start, used)
        if count:
            return self._serve(picks[:count])
        if picks[0] == _INVALID:
            raise InvalidArgumentError(self._node.complaint(head.rows()[0]))
        self._inputs[picks[0]].read(1)  # raises, unless that input has ended
        self._live = self._live & (np.arange(len(self._live)) != picks[0])
        if self._node.stop_on_empty:
            self._live[:] = False
        return Objects([])

    def _servable(self, picks: Array, is_limited: bool) -> int:
        """How many of `picks`, from the first on, the rows in hand can serve."""
        stop = int(np.append(picks == _INVALID, True).argmax())
        numbers, firsts = np.unique(picks[:stop], return_index=True)
        for first, number in sorted(zip(firsts.tolist(), numbers.tolist(), strict=True)):
            if number != _SKIP and first < stop:
                places = np.flatnonzero(picks[:stop] == number)
                have = self._inputs[number].fill(1, len(places) if is_limited else UNLIMITED)
                stop = int(places[have]) if have < len(places) else stop
        return stop

    def _serve(self, picks: Array) -> Column:
        picks = picks[picks != _SKIP]
        if not len(picks):
            return Objects([])
        counts = np.bincount(picks).tolist()
        rows = concat([self._inputs[number].take(n) for number, n in enumerate(counts) if n])
        places = np.empty(len(picks), np.int64)
        narrow = picks.astype(np.min_scalar_type(len(counts)))  # sorted by radix
        places[np.argsort(narrow, kind="stable")] = np.arange(len(picks))
        return rows.take(places)

    def state(self) -> Any:
        position = self._start if self._selectors else self._source.position()
        return position, [source.position() for source in self._inputs], self._live

    def close(self) -> None:
        for source in self._source, *self._inputs:
            source.close()
