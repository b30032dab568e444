"""What a node is opened with."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ingest.engine.seeding import INNER, SeedPath
from ingest.engine.statistics import Meter
from ingest.storage.blocks import BLOCK_BYTES
from ingest.storage.urls import StorageOptions

AUTOTUNE = -1
Action = Callable[[], object]


def usable_cores() -> int:
    """The cores that this process may use, by its affinity and its container's quota."""
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    return min(cores, _cpu_quota() or cores)


@functools.cache
def _cpu_quota() -> int | None:
    for names in ["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]:
        try:
            text = " ".join(Path("/sys/fs/cgroup", name).read_text("ascii") for name in names)
            quota, period = map(int, text.split())
        except (OSError, ValueError):  # no such file, or no limit
            continue
        if quota > 0:
            return -(-quota // period)
    return None


@dataclass(frozen=True)
class Settings:
    """How a plan is run. No result depends on these."""

    chunk_rows: int = 1 << 15
    chunk_bytes: int = 4 << 20
    block_bytes: int = BLOCK_BYTES
    optimise: bool = True
    cores: int = field(default_factory=usable_cores)


class Cancelled(BaseException):
    """Unwinds a background thread whose consumer has gone."""


@dataclass(frozen=True)
class Bounded:
    """An action that waits only until what was read has reached `scope`, if there is one."""

    action: Action
    scope: Scope | None

    def __call__(self) -> object:
        return self.action()


class Scope:
    """The part of a pipeline that one reader runs ahead of its consumer."""

    def __init__(self, parent: Scope | None = None) -> None:
        self._parent = parent
        self._cancelled = False
        self._held: list[Action] = []
        self.failures: list[Exception] = []

    def cancel(self) -> None:
        self._cancelled = True
        self._held = []  # they may keep a temporary file alive

    @property
    def cancelled(self) -> bool:
        return self._cancelled or (self._parent is not None and self._parent.cancelled)

    def on_delivery(self, action: Action) -> None:
        if self.cancelled:
            return
        if self._parent is not None and not (type(action) is Bounded and action.scope is self):
            self._held.append(action)
            return
        try:
            action()
        except Exception as error:  # raised by the iterator, so that no reader is left halfway
            self.failures.append(error)

    def take_held(self) -> list[Action]:
        """The actions that belong to what was read since the last call."""
        held, self._held = self._held, []
        return held


@dataclass(frozen=True)
class Context:
    """`pass_index` counts the passes that enclosing repeats have made.

    `probing` marks a look at one element, which must leave no trace. `skip_damage` asks file
    readers to pass over damage and report it. `shared` is one dict for the whole iterator, in
    which readers keep what they have in common.
    """

    settings: Settings = field(default_factory=Settings)
    scope: Scope = field(default_factory=Scope)
    storage_options: StorageOptions = None
    pass_index: int = 0
    seed_path: SeedPath = ()
    # That of the operator which opened this inner dataset, and may open it again at once.
    opener_scope: Scope | None = None
    probing: bool = False
    skip_damage: bool = False
    # How many threads work on this node's output further down.
    workers: int = 0
    # How many threads further down copy all of that output into a file.
    writers: int = 0
    # Told of each node that is opened with this context, or with one derived from it.
    watchers: tuple[Callable[[Any, Context], None], ...] = ()
    meter: Meter = field(default_factory=Meter)
    shared: dict[str, Any] = field(default_factory=lambda: {"damage": []})

    def on_delivery(self, *actions: Action) -> None:
        """Run `actions` when the user's iterator gets this far. Reading ahead does not count."""
        if not self.probing:
            for action in actions:
                self.scope.on_delivery(action)

    def metered(self, meter: Meter) -> Context:
        return self._with(meter=meter)

    def branch(self, *steps: int) -> Context:
        """The context for one of several inputs, whose seeds must differ from the others'."""
        return self._with(seed_path=self.seed_path + steps) if self.seed_path else self

    def inner(self, ordinal: int) -> Context:
        """The context for the dataset that an operator makes of one input element."""
        path = self.seed_path and (*self.seed_path, INNER, self.pass_index, ordinal)
        return self._with(seed_path=path, opener_scope=self.scope)

    def _with(self, **changes: Any) -> Context:
        # Every cursor does this, and `replace` would double the cost of a small inner dataset.
        context = object.__new__(Context)
        context.__dict__.update(self.__dict__, **changes)
        return context

    def ahead(self, workers: int = 0) -> Context:
        """The context for an input that is read ahead, for that many `workers`."""
        return replace(self, scope=Scope(self.scope), workers=self.workers + workers)
