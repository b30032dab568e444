"""Tables: elements that can be fetched by number, in any order."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import numpy as np

from ingest.engine.transform import Outcome
from ingest.values.columns import Column, Objects, gather
from ingest.values.composite import splits_of
from ingest.values.dtypes import Array


class Table(ABC):
    """It has `size` elements of about `row_bytes` each. Any thread may `take`."""

    size: int
    row_bytes: float

    @abstractmethod
    def take(self, indices: Array) -> Outcome:
        """The elements at one or more `indices`, up to the first that is damaged."""

    def close(self) -> None:  # noqa: B027
        """Let go of open files."""


class Computed(Table):
    def __init__(self, size: int, compute: Callable[[Array], Column]) -> None:
        self.size, self._compute = size, compute
        self.row_bytes = compute(np.zeros(1, np.int64)).nbytes if size else 0

    def take(self, indices: Array) -> Outcome:
        return Outcome(self._compute(indices), len(indices))


class Held(Table):
    """The rows of columns that are in memory, or mapped into it."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self._columns, self.size = columns, sum(map(len, columns))
        self.row_bytes = columns[0].nbytes / max(len(columns[0]), 1) if columns else 0

    def take(self, indices: Array) -> Outcome:
        return Outcome(gather(self._columns, indices), len(indices))


class Composed(Table):
    def __init__(self, parts: Sequence[Table]) -> None:
        self._parts = parts

    def close(self) -> None:
        for part in self._parts:
            part.close()


class Sliced(Composed):
    def __init__(self, whole: Table, part: slice) -> None:
        super().__init__([whole])
        self._rows = range(whole.size)[part]
        self.size, self.row_bytes = len(self._rows), whole.row_bytes

    def take(self, indices: Array) -> Outcome:
        return self._parts[0].take(self._rows.start + indices * self._rows.step)


class Mapped(Composed):
    def __init__(self, source: Table, work: Callable[[Column], Outcome]) -> None:
        super().__init__([source])
        self._work, self.size, self.row_bytes = work, source.size, source.row_bytes

    def take(self, indices: Array) -> Outcome:
        fetched = self._parts[0].take(indices)
        done = self._work(fetched.output) if fetched.used else fetched
        return done._replace(error=done.error or fetched.error)


class Zipped(Composed):
    def __init__(self, parts: Sequence[Table], combine: Callable[[list[Column]], Column]) -> None:
        super().__init__(parts)
        self._combine = combine
        self.size = min(part.size for part in parts)
        self.row_bytes = sum(part.row_bytes for part in parts)

    def take(self, indices: Array) -> Outcome:
        outcomes = [part.take(indices) for part in self._parts]
        _, used, error = min(outcomes, key=lambda outcome: outcome.used)
        return Outcome(self._combine([it.output.slice(0, used) for it in outcomes]), used, error)


class Chained(Composed):
    def __init__(self, parts: Sequence[Table]) -> None:
        super().__init__(parts)
        self._splits = splits_of([part.size for part in parts])
        self.size = int(self._splits[-1])
        self.row_bytes = sum(part.size * part.row_bytes for part in parts) / max(self.size, 1)

    def take(self, indices: Array) -> Outcome:
        owners = np.searchsorted(self._splits, indices, "right") - 1
        columns, places = [], np.empty(len(indices), np.int64)
        used, error, held = len(indices), None, 0
        for owner in np.unique(owners).tolist():
            rows = np.flatnonzero(owners == owner)
            outcome = self._parts[owner].take(indices[rows] - self._splits[owner])
            if outcome.error and rows[outcome.used] < used:
                used, error = int(rows[outcome.used]), outcome.error
            places[rows] = held + np.arange(len(rows))
            columns.append(outcome.output)
            held += outcome.used
        return Outcome(gather(columns, places[:used]) if used else Objects([]), used, error)
