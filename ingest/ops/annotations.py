"""Operators that pass every element on, and only say something about their input."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

from ingest.engine.context import Context
from ingest.engine.cursor import Cursor
from ingest.engine.node import HIDDEN, INFINITE, TUNING, UNLIMITED, Reader
from ingest.engine.stepping import Step, Stepped
from ingest.errors import FailedPreconditionError


@dataclass(frozen=True, eq=False, repr=False)
class WithOptions(Stepped):
    options: Any = field(metadata=HIDDEN)
    cores: int | None = field(metadata=TUNING)

    def cardinality(self) -> int:
        return self.input.cardinality()

    def open(self, context: Context, state: Any) -> Reader:
        cores = min(context.settings.cores, self.cores or UNLIMITED)
        return super().open(
            replace(context, settings=replace(context.settings, cores=cores)), state
        )

    def step(self, source: Cursor, state: None, demand: int) -> Step:
        return source.read(demand), None


@dataclass(frozen=True, eq=False, repr=False)
class AssertCardinality(Stepped):
    """Its state is the number of elements so far, or None once it has complained."""

    count: int
    initial_state = 0

    def cardinality(self) -> int:
        return self.count

    def step(self, source: Cursor, seen: int | None, demand: int) -> Step:
        if seen is None:
            return None, None
        left = UNLIMITED if self.count == INFINITE else self.count - seen
        chunk = source.read(demand, at_most=max(left, 1))
        if (chunk is None) == (left == 0):
            return chunk, seen + len(chunk or ())
        stated = "no end" if self.count == INFINITE else f"{self.count} elements"
        found = seen if chunk is None else "more"
        return FailedPreconditionError(f"the dataset should have {stated}, but has {found}"), None
