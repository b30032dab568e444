"""The epochs of random datasets that a user's function returns and did not build.

Each use of one takes its next epoch, so a restored iterator could not work them out again.
"""

from __future__ import annotations

from collections import OrderedDict
from typing import Any
from weakref import WeakKeyDictionary

from ingest.engine.context import Context
from ingest.engine.nested import datasets_in
from ingest.engine.node import Node
from ingest.engine.randomness import EpochCounter, RandomStream, Seed, draw_epochs, streams_in
from ingest.engine.seeding import SeedPath

SHARED_KEY = "captured draws"
# Restoring reads about a chunk again, and far fewer inner datasets are opened for one.
_MOST_USES = 4096


class CapturedDraws:
    """The draws of the latest uses, by seed path.

    A dataset that `plan` lists is known by its place there. Any other is known again only when a
    saved use is repeated. Each then goes on from its saved epoch, with its saved seed.
    """

    def __init__(self, plan: Node, saved: Any = None) -> None:
        self._plan = plan
        self._restored: dict[SeedPath, tuple[list[Any], list[Any]]] = saved[0] if saved else {}
        self._uses: OrderedDict[SeedPath, tuple[list[Any], list[RandomStream]]] = OrderedDict()
        self._seeds: WeakKeyDictionary[EpochCounter, Seed] = WeakKeyDictionary()
        if saved:
            self._go_on(self._listed(), saved[1])

    def as_data(self) -> Any:
        live = list(self._uses.items())
        uses = self._restored | {path: (draws, self._progress(it)) for path, (draws, it) in live}
        return dict(list(uses.items())[-_MOST_USES:]), self._progress(self._listed())

    def _listed(self) -> list[RandomStream]:
        return [it for dataset in datasets_in(self._plan) for it in streams_in(dataset._plan)]

    def _seed_of(self, stream: RandomStream) -> Seed:
        return self._seeds.get(stream.counter, stream.seed)

    def _progress(self, streams: list[RandomStream]) -> list[Any]:
        return [(self._seed_of(stream), stream.counter.unused) for stream in streams]

    def _go_on(self, streams: list[RandomStream], progress: list[Any]) -> None:
        for stream, (seed, unused) in zip(streams, progress, strict=False):
            stream.counter.use(unused - 1)
            if stream.drawn:
                self._seeds[stream.counter] = seed

    def settle(self, plan: Node, path: SeedPath, draws: list[Any] | None) -> list[Any]:
        streams = streams_in(plan)
        if all(it.made_at == path or not (it.drawn or it.reshuffle) for it in streams):
            return draws or (draw_epochs(plan) if streams else [])
        if path in self._restored:
            draws, progress = self._restored[path]
            self._go_on(streams, progress)
        draws = draws or [
            (self._seed_of(stream), *epochs)
            for stream, (_, *epochs) in zip(streams, draw_epochs(plan), strict=True)
        ]
        self._uses[path] = draws, streams
        if len(self._uses) > _MOST_USES:
            self._uses.popitem(last=False)
        return draws


def inner_draws(plan: Node, context: Context, saved: list[Any] | None) -> list[Any]:
    """The draws for the plan of one input element, of which a state may have `saved` some."""
    log: CapturedDraws | None = context.shared.get(SHARED_KEY)
    if log is None or context.probing or not context.seed_path:
        return saved or draw_epochs(plan)
    return log.settle(plan, context.seed_path, saved)
