"""Telling the user about damage that was passed over, and which errors never may be."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ingest.engine.context import Context
from ingest.errors import NoMatchError
from ingest.formats.damage import Damage


class DamageWarning(UserWarning):
    """Part of a file was passed over."""


@dataclass(frozen=True, eq=False)
class Report:
    """The action that lists `damage`: once, however many passes meet it."""

    damage: Damage
    shared: dict[str, Any]

    def __call__(self) -> None:
        listed = self.shared["damage"]
        if "damaged files" not in self.shared:  # the list outlives `shared` across set_state
            self.shared["damaged files"] = {}
            for earlier in listed:
                self.shared["damaged files"].setdefault(earlier.path, set()).add(earlier)
        known = self.shared["damaged files"].setdefault(self.damage.path, set())
        if self.damage in known:
            return
        known.add(self.damage)
        listed.append(self.damage)
        if len(known) == 1:
            message = f"{self.damage}. The iterator's `damage` lists every such place."
            warnings.warn(message, DamageWarning, stacklevel=1)


def report(context: Context, damage: Damage) -> None:
    context.on_delivery(Report(damage, context.shared))


def keep_fatal(error: Exception) -> None:
    """Mark an error that stands for more than one element, such as the rest of a file."""
    vars(error)["_fatal"] = True


@contextlib.contextmanager
def fatal_errors() -> Iterator[None]:
    """Apply `keep_fatal` to whatever the block raises."""
    try:
        yield
    except Exception as error:
        keep_fatal(error)
        raise


def is_ignorable(error: Exception) -> bool:
    """Whether `ignore_errors` may drop `error`."""
    return not (isinstance(error, (NoMatchError, DamageWarning)) or "_fatal" in vars(error))


def blame_element(error: Exception) -> None:
    """Mark an error that a user's function raised, and would raise again."""
    if isinstance(error, MemoryError):
        vars(error)["_of_element"] = True


def is_interruption(error: Exception) -> bool:
    """Whether `error` stands for no element, and may have left a reader halfway."""
    return isinstance(error, MemoryError) and "_of_element" not in vars(error)
