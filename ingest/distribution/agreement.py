"""Making the part of a pipeline that every rank runs give the same elements on each."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary

from ingest.distribution.dealing import Seat
from ingest.engine.node import Node, Planned, plan_of
from ingest.engine.randomness import EpochCounter, RandomStream, stream_of, streams_in
from ingest.errors import InvalidArgumentError
from ingest.ops.caching.nodes import Cache
from ingest.ops.caching.stores import MemoryStore
from ingest.ops.flattening import FlatMap
from ingest.ops.interleave import Interleave
from ingest.ops.selecting import Shard
from ingest.ops.sequence import Skip, Take

_COMMON_SEED = 0x5EED
_rank_counters: WeakKeyDictionary[EpochCounter, dict[Seat, EpochCounter]] = WeakKeyDictionary()


def change_streams(plan: Node, change: Callable[[RandomStream], RandomStream]) -> Node:
    plan = plan.map_inputs(lambda source: change_streams(source, change))
    stream = stream_of(plan)
    return replace(plan, seed=change(stream)) if stream else plan  # type: ignore[call-arg]


def with_common_seeds(plan: Node) -> Node:
    """`plan` with constants for the seeds that were drawn for the user."""
    numbers: dict[EpochCounter, int] = {}

    def common(stream: RandomStream) -> RandomStream:
        seed = _COMMON_SEED, numbers.setdefault(stream.counter, len(numbers))
        return replace(stream, seed=seed) if stream.drawn else stream

    return _with_new_memory(change_streams(plan, common)) if _has_drawn_seed(plan) else plan


def _has_drawn_seed(plan: Node) -> bool:
    return any(stream.drawn for stream in streams_in(plan))


def _with_new_memory(plan: Node) -> Node:
    """A cache in memory may already hold the order of this process's own seed."""
    plan = plan.map_inputs(_with_new_memory)
    if isinstance(plan, Cache) and isinstance(plan.store, MemoryStore) and _has_drawn_seed(plan):
        return replace(plan, store=MemoryStore(plan.input))
    return plan


def with_own_epochs(plan: Node, seat: Seat) -> Node:
    """`plan` with epochs that only this rank's passes use up, and no pass over the whole."""

    def own(stream: RandomStream) -> RandomStream:
        counters = _rank_counters.setdefault(stream.counter, {})
        return replace(stream, counter=counters.setdefault(seat, EpochCounter()))

    return change_streams(plan, own)


def with_common_inner_seeds(plan: Node) -> Node:
    """`plan` with common seeds in the datasets that its functions return."""
    plan = plan.map_inputs(with_common_inner_seeds)
    if isinstance(plan, (Interleave, FlatMap)):
        return replace(plan, function=_Agreeing(plan.function))
    return plan


@dataclass(frozen=True)
class _Agreeing:
    function: Callable[..., Any]

    def __call__(self, *element: Any) -> Planned:
        inner = plan_of(self.function(*element), "the function's result")
        result = Planned()
        result._plan = with_common_inner_seeds(with_common_seeds(inner))
        return result


def check_fixed_choices(plan: Node, is_cut: bool = False, is_frozen: bool = False) -> None:
    """Refuse a lasting choice of elements by a drawn seed: its other side would keep that seed."""
    stream = stream_of(plan)
    if stream and plan.inputs and stream.drawn and is_cut and (is_frozen or not stream.reshuffle):
        raise InvalidArgumentError(
            "take, skip or shard chooses elements here in the order of a shuffle without a seed, "
            "so each rank would choose others; pass seed= to shuffle and to list_files"
        )
    for source in plan.inputs:
        cuts = is_cut or isinstance(plan, (Take, Skip, Shard))
        check_fixed_choices(source, cuts, is_frozen or (is_cut and plan.freezes_order))
