"""The epochs of random datasets that a user's function returns and did not build.

Each use of one takes its next epoch, so a restored iterator could not work them out again.
"""

from __future__ import annotations

from collections import OrderedDict
from typing import Any

from ingest.engine.context import Context
from ingest.engine.node import Node
from ingest.engine.randomness import EpochCounter, Seed, draw_epochs, stream_of
from ingest.engine.seeding import SeedPath

SHARED_KEY = "captured draws"
# More than the inner datasets of the longest chunk, which is what restoring reads again.
_MOST_USES = 1 << 16


class CapturedDraws:
    """The draws of the latest uses, by seed path, and the first unused epoch of each seed."""

    def __init__(self, saved: Any = None) -> None:
        uses, unused = saved or ({}, {})
        self._uses: OrderedDict[SeedPath, list[Any]] = OrderedDict(uses)
        self._unused: dict[Seed, int] = unused
        self._counters: dict[Seed, EpochCounter] = {}

    def as_data(self) -> Any:
        unused = {seed: counter.unused for seed, counter in self._counters.copy().items()}
        return dict(self._uses), self._unused | unused

    def settle(self, plan: Node, path: SeedPath, draws: list[Any] | None) -> list[Any]:
        streams = [stream for node in plan.walk() if (stream := stream_of(node))]
        if not streams:
            return []
        captured = [it for it in streams if it.made_at != path and (it.drawn or it.reshuffle)]
        for stream in captured:
            stream.counter.use(self._unused.get(stream.seed, 0) - 1)
            self._counters[stream.seed] = stream.counter
        draws = draws or self._uses.get(path) or draw_epochs(plan)
        if captured:
            self._uses[path] = draws
            if len(self._uses) > _MOST_USES:
                self._uses.popitem(last=False)
        return draws


def inner_draws(plan: Node, context: Context, saved: list[Any] | None) -> list[Any]:
    """The draws for the plan of one input element, of which a state may have `saved` some."""
    log: CapturedDraws | None = context.shared.get(SHARED_KEY)
    if log is None or context.probing:
        return saved or draw_epochs(plan)
    return log.settle(plan, context.seed_path, saved)
