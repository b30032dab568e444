"""Where a pipeline's time goes."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

Result = TypeVar("Result")
CONSUMER = "your code"


class _Clock(threading.local):
    # How long the innermost timed call on this thread has spent waiting for others.
    waited = 0.0
    # How long this thread has been blocked on others in all.
    blocked = 0.0


_clock = _Clock()


def waiting(function: Callable[..., Result], *arguments: Any) -> Result:
    """Call `function`, which blocks on another thread, as waiting time."""
    start = time.perf_counter()
    try:
        return function(*arguments)
    finally:
        elapsed = time.perf_counter() - start
        _clock.waited += elapsed
        _clock.blocked += elapsed


def blocked_seconds() -> float:
    """How long this thread has spent in `waiting`."""
    return _clock.blocked


class Meter:
    """The counts for one node. The inner datasets of an interleave share theirs."""

    def __init__(self, name: str = "", inputs: Sequence[Any] = ()) -> None:
        self.name = name
        self.elements = self.bytes = 0
        self.busy = self.waiting = 0.0
        self.threads = 1
        self.below: dict[tuple[str, int], Meter] = {}
        self._inputs = inputs

    def for_input(self, node: Any) -> Meter:
        key = type(node).__name__, self._inputs.index(node) if node in self._inputs else -1
        return self.below.get(key) or self.below.setdefault(key, Meter(key[0], node.inputs))

    def timed(self, function: Callable[..., Result], *arguments: Any) -> Result:
        outer, _clock.waited = _clock.waited, 0.0
        start = time.perf_counter()
        try:
            return function(*arguments)
        finally:
            elapsed = time.perf_counter() - start
            self.busy += elapsed - _clock.waited
            self.waiting += _clock.waited
            _clock.waited = outer + elapsed


@dataclass(frozen=True)
class Stage:
    """`busy` is the seconds of a stage's own work, over all its threads. `bytes` is approximate."""

    name: str
    depth: int
    elements: int
    bytes: int
    busy: float
    waiting: float
    threads: int = 1


@dataclass(frozen=True, repr=False)
class Statistics:
    """The stages of a pipeline, the consumer first. It prints as a table."""

    stages: tuple[Stage, ...]

    @classmethod
    def of(cls, top: Meter, seconds: float) -> Statistics:
        """For an iterator with the meter `top`, whose consumer has run for `seconds`."""
        inside = top.busy + top.waiting
        size = sum(meter.bytes for meter in top.below.values())
        consumer = Stage(CONSUMER, 0, top.elements, size, max(seconds - inside, 0), inside)
        return cls((consumer, *_stages(top, 1)))

    @property
    def bottleneck(self) -> Stage:
        return max(self.stages, key=lambda stage: stage.busy / stage.threads)

    def __repr__(self) -> str:
        names = ["  " * stage.depth + stage.name for stage in self.stages]
        width = max(map(len, names))
        lines = [f"{'stage':{width}} {'elements':>13} {'MB':>10} {'busy s':>9} {'waiting s':>9}"]
        lines += [
            f"{name:{width}} {stage.elements:13,} {stage.bytes / 1e6:10,.1f} "
            f"{stage.busy:9.3f} {stage.waiting:9.3f}"
            for name, stage in zip(names, self.stages, strict=True)
        ]
        return "\n".join([*lines, f"bottleneck: {self.bottleneck.name}"])


def _stages(meter: Meter, depth: int) -> Iterator[Stage]:
    # A private node is part of the stage above it.
    inner = [*meter.below.values()]
    private = [part for part in inner if part.name.startswith("_")]
    if meter.name and not meter.name.startswith("_"):
        extra = sum(part.busy for part in private)
        counts = meter.elements, meter.bytes, meter.busy + extra, max(meter.waiting - extra, 0)
        yield Stage(meter.name, depth, *counts, meter.threads)
        depth += 1
    for part in inner:
        yield from _stages(part, depth)
