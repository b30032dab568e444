"""Dropping the elements that fail."""

from __future__ import annotations

import logging
from dataclasses import dataclass, field, replace
from typing import Any

from ingest import errors
from ingest.engine.context import Context
from ingest.engine.cursor import Cursor
from ingest.engine.damage import is_ignorable
from ingest.engine.node import INFINITE, TUNING, Learn, Reader
from ingest.engine.stepping import Step, Stepped
from ingest.values.columns import Objects

# These say nothing about one element: dropping them would lose good data without a word.
_NEVER_IGNORED = (
    FileNotFoundError,
    PermissionError,
    ConnectionError,
    errors.AlreadyExistsError,
    errors.FailedPreconditionError,
    errors.ResourceExhaustedError,
    errors.UnavailableError,
    MemoryError,
    # TensorFlow raises these when it traces a function, before ignore_errors could see them.
    AttributeError,
    ImportError,
    NameError,
    TypeError,
)
_ENDLESS_FAILURES = 100_000


@dataclass(frozen=True, eq=False, repr=False)
class IgnoreErrors(Stepped):
    """Its state is the number of errors since the last element."""

    log_warning: bool = field(metadata=TUNING)
    initial_state = 0

    def spec(self, learn: Learn) -> Any:
        return self.input.spec(lambda node: learn(replace(self, input=node)))

    def open(self, context: Context, state: Any) -> Reader:
        return super().open(replace(context, skip_damage=True), state)

    def step(self, source: Cursor, failures: int, demand: int) -> Step:
        if source.fill(1, demand):
            return source.read(demand), 0
        error = source.take_error()
        if error is None or isinstance(error, _NEVER_IGNORED) or not is_ignorable(error):
            return error, failures
        if failures + 1 == _ENDLESS_FAILURES and self.input.cardinality() == INFINITE:
            message = f"{_ENDLESS_FAILURES:,} elements in a row of an endless dataset failed"
            return errors.FailedPreconditionError(f"{message}, the last with {error!r}"), 0
        if self.log_warning:
            logging.getLogger("ingest").warning("ignore_errors dropped an element: %r", error)
        return Objects([]), failures + 1
