"""Seeds and epochs, by TensorFlow's rules."""

from __future__ import annotations

import os
import random
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ingest import kernels
from ingest.engine.context import Bounded, Context
from ingest.engine.node import Node, check_count
from ingest.engine.seeding import SeedPath, current_path, seed_from_path
from ingest.values.dtypes import Array

_MODULUS = 2**31 - 1
_NO_GLOBAL_SEED = 87654321
Seed = tuple[int, int]

_global: tuple[int, random.Random] | None = None


def set_seed(seed: int | None) -> None:
    """Set the global seed, which fixes the order of every shuffle that is built afterwards."""
    global _global
    seed = check_count("seed", seed, None, also=(None,))
    _global = None if seed is None else (seed, random.Random(seed))


def random_words(seed: Seed, start: int, count: int) -> Array:
    """`count` uint32 words of the stream for `seed`, from word `start` on."""
    blocks = np.empty(((start % 4 + count + 3) // 4, 4), np.uint32)
    kernels.shuffling.philox(*seed, start // 4, blocks)
    return blocks.reshape(-1)[start % 4 : start % 4 + count]


class EpochCounter:
    """The first epoch that no traversal has used. Datasets that share a shuffle share this."""

    def __init__(self) -> None:
        self.unused = 0

    def use(self, epoch: int) -> None:
        self.unused = max(self.unused, epoch + 1)


@dataclass(frozen=True)
class RandomStream:
    """A node's randomness. `drawn` means that the user gave no seed.

    A traversal fixes `first_epoch`, and `lanes`: how often the node occurs in its plan.
    """

    seed: Seed
    drawn: bool
    reshuffle: bool
    counter: EpochCounter = field(default_factory=EpochCounter)
    first_epoch: int = 0
    lanes: int = 1
    made_at: SeedPath = field(default_factory=current_path)

    @classmethod
    def of(cls, seed: int | None, reshuffle: bool) -> RandomStream:
        seed = check_count("seed", seed, None, also=(None,))
        if seed is None and ((drawn := seed_from_path()) or _global is None):
            first, second = np.frombuffer(drawn or os.urandom(8), np.uint32).tolist()
            return cls((first, second), True, reshuffle)
        if _global is not None and seed is None:
            seed = _global[1].randint(0, _MODULUS)
        assert seed is not None
        pair = (_NO_GLOBAL_SEED if _global is None else _global[0]) % _MODULUS, seed % _MODULUS
        return cls(pair if any(pair) else (0, _MODULUS), False, reshuffle)

    def spend_epoch(self, context: Context) -> int:
        epoch = self.first_epoch + self.lanes * context.pass_index
        context.on_delivery(Bounded(lambda: self.counter.use(epoch), context.opener_scope))
        return epoch

    def open(self, context: Context) -> Seed:
        """The seed for the pass that `context` belongs to."""
        epoch = self.spend_epoch(context)
        if not self.reshuffle:
            return self.seed
        first, second = random_words(self.seed, 2 * epoch % 2**62, 2).tolist()
        return first, second

    def __str__(self) -> str:
        seed = "random" if self.drawn else f"{self.seed[0]}:{self.seed[1]}"
        return seed if self.reshuffle else f"{seed} (fixed)"


def stream_of(node: Node) -> RandomStream | None:
    """A node is random if it has a field `seed` that holds a RandomStream."""
    stream = getattr(node, "seed", None)
    return stream if isinstance(stream, RandomStream) else None


def streams_in(plan: Node) -> list[RandomStream]:
    return [stream for node in plan.walk() if (stream := stream_of(node))]


def reshuffles(node: Node) -> bool:
    """Whether two traversals give the elements in different orders."""
    stream = stream_of(node)
    if stream is not None and stream.reshuffle:
        return True
    return not node.freezes_order and any(map(reshuffles, node.inputs))


def draw_epochs(plan: Node, epoch: int | None = None) -> list[Any]:
    """The seed, first epoch and lanes of each random node, for the next traversal or `epoch`."""
    streams = streams_in(plan)
    if not streams:
        return []
    lanes = Counter(stream.counter for stream in streams)
    seen: Counter[EpochCounter] = Counter()
    draws = []
    for stream in streams:
        counter = stream.counter
        first = counter.unused if epoch is None else epoch * lanes[counter]
        draws.append((stream.seed, first + seen[counter], lanes[counter]))
        seen[counter] += 1
    return draws


_traversals: WeakKeyDictionary[Node, EpochCounter] = WeakKeyDictionary()


def draw_seed_path(plan: Node, epoch: int | None = None) -> SeedPath:
    """The start of the seed paths of the next traversal, or of `epoch`."""
    if _global is None:
        return int.from_bytes(os.urandom(8)), 0
    return _global[0], _traversal_counter(plan).unused if epoch is None else epoch


def use_seed_path(plan: Node, path: SeedPath) -> None:
    if path:
        _traversal_counter(plan).use(path[1])


def _traversal_counter(plan: Node) -> EpochCounter:
    """It is kept with the first source, so that `dataset.batch(n)` in a loop goes on counting."""
    return _traversals.setdefault(next(plan.walk()), EpochCounter())


def bind_epochs(plan: Node, draws: list[Any], context: Context) -> Node:
    """`plan` with `draws` fixed in its random nodes. This uses up their first epochs."""
    remaining = iter(draws)

    def bind(node: Node) -> Node:
        node = node.map_inputs(bind)
        stream = stream_of(node)
        if stream is None:
            return node
        seed, first_epoch, lanes = next(remaining)
        if not context.probing:
            stream.counter.use(first_epoch)
        bound = replace(stream, seed=seed, first_epoch=first_epoch, lanes=lanes)
        return replace(node, seed=bound)  # type: ignore[call-arg]

    return bind(plan) if draws else plan
