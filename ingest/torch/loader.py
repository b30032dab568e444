"""The DataLoader: epochs, ranks and saved state around a dataset's iterator."""

from __future__ import annotations

import os
import warnings
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self

import torch

from ingest.dataset import Dataset
from ingest.distribution.dealing import Remainder
from ingest.distribution.splitting import in_step
from ingest.distribution.steps import count_on, shares_in
from ingest.engine.context import AUTOTUNE, Context
from ingest.engine.iterator import DatasetIterator
from ingest.engine.node import INFINITE, Node, check_count, plan_of
from ingest.engine.statistics import Statistics
from ingest.errors import FailedPreconditionError, InvalidArgumentError
from ingest.ops.selecting import Shard
from ingest.ops.sequence import Prefetch, Repeat
from ingest.torch.tensors import pinned, to_tensors
from ingest.torch.workers import Workers

_STATE_VERSION = 1
# A repeat uses up one of a shuffle's epochs for each pass, so the loader's lie this far apart.
_EPOCHS_FOR_REPEATS = 1 << 32


class DataLoader:
    """Iterates over `dataset` as tensors, one epoch at a time. Batch in the dataset.

    `world_size` and `rank` come from torch.distributed unless they are given or the dataset is
    distributed already. `num_workers` processes run the dataset's map functions, which is of use
    only for those that hold the GIL; the batches and the saved state are the same without them.
    """

    def __init__(
        self,
        dataset: Dataset,
        num_workers: int = 0,
        *,
        remainder: Remainder = "balance",
        world_size: int | None = None,
        rank: int | None = None,
        pin_memory: bool = False,
        multiprocessing_context: Any = None,
        worker_init_fn: Callable[[int], object] | None = None,
        persistent_workers: bool = False,
    ) -> None:
        self.dataset, self.num_workers = dataset, check_count("num_workers", num_workers, 0)
        plan = _own_plan(dataset, world_size, rank, remainder)
        shares = shares_in(plan)
        self.world_size, self.rank = shares[0].seat[:2] if shares else (1, 0)
        self.pin_memory = pin_memory and _can_pin()
        self._plan = plan if isinstance(plan, Prefetch) else Prefetch(plan, AUTOTUNE)
        self._worker_options = self.num_workers, multiprocessing_context, worker_init_fn
        self._persistent = self._new_workers() if persistent_workers else None
        if self._persistent:
            weakref.finalize(self, self._persistent[0].stop)
        self._next_epoch = 0
        self._restored: bytes | None = None  # where the next epoch starts, if not at its beginning
        self._under_way: tuple[int, DatasetIterator] | None = None

    @property
    def epoch(self) -> int:
        """The epoch that is under way, or else the one that comes next."""
        return self._under_way[0] if self._under_way else self._next_epoch

    def set_epoch(self, epoch: int) -> None:
        """Choose the next epoch. A state that was loaded is kept if it is of that epoch."""
        epoch = check_count("epoch", epoch, 0)
        if epoch != self._next_epoch:
            self._restored = None
        self._next_epoch, self._under_way = epoch, None

    def __len__(self) -> int:
        """The steps in an epoch. Files are counted for it once, and their indexes kept."""
        count = count_on(self._plan, self.rank, Context(probing=True))
        if count < 0:
            reason = "has no end" if count == INFINITE else "cannot be counted without running it"
            raise TypeError(f"the loader has no length, since its dataset {reason}")
        return count

    def __iter__(self) -> Epoch:
        epoch = self._next_epoch
        workers, plan = self._persistent or self._new_workers()
        iterator = _open(plan, epoch, self._restored)
        workers.start([torch.initial_seed(), self.rank, epoch])
        self._next_epoch, self._restored, self._under_way = epoch + 1, None, (epoch, iterator)
        return Epoch(self, iterator, None if self._persistent else workers)

    def _new_workers(self) -> tuple[Workers, Node]:
        workers = Workers(*self._worker_options)
        return workers, workers.adopt(self._plan) if workers.count else self._plan

    def _finish(self, iterator: DatasetIterator) -> None:
        if self._under_way and self._under_way[1] is iterator:
            self._under_way = None

    def state_dict(self) -> dict[str, Any]:
        """Plain data from which this rank goes on with the very next batch."""
        if self._under_way:
            state = self._under_way[1].get_state()
        else:
            state = self._restored or _open(self._plan, self._next_epoch, None).get_state()
        place = {"world_size": self.world_size, "rank": self.rank, "epoch": self.epoch}
        return {"version": _STATE_VERSION, **place, "iterator": state}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next iteration go on from `state`, saved by this rank from the same pipeline."""
        if not isinstance(state, Mapping) or not {"version", "iterator"} <= state.keys():
            raise InvalidArgumentError("this is not a state from ingest's DataLoader.state_dict()")
        if state["version"] != _STATE_VERSION:
            raise FailedPreconditionError(
                f"this state has format version {state['version']}; upgrade ingest"
            )
        if (state["world_size"], state["rank"]) != (self.world_size, self.rank):
            raise FailedPreconditionError(
                f"this state is of rank {state['rank']} of {state['world_size']}, but this is "
                f"rank {self.rank} of {self.world_size}; save a state for each rank, or start the "
                f"epoch again with set_epoch({state['epoch']})"
            )
        _open(self._plan, state["epoch"], state["iterator"]).close()
        self._next_epoch, self._restored, self._under_way = state["epoch"], state["iterator"], None


class Epoch(Iterator[Any]):
    """One epoch of a loader. Its threads and workers end when it does, or when it is dropped."""

    def __init__(self, loader: DataLoader, iterator: DatasetIterator, workers: Workers | None):
        self._loader, self._iterator, self.damage = loader, iterator, iterator.damage
        self._release = weakref.finalize(self, _release, iterator, workers, os.getpid())

    def __next__(self) -> Any:
        for element in self._iterator:
            tensors = to_tensors(element)
            return pinned(tensors) if self._loader.pin_memory else tensors
        if self._release.alive:
            self._loader._finish(self._iterator)
            self._release()
        raise StopIteration

    def stats(self) -> Statistics:
        """Each stage's elements, bytes, busy and waiting time so far, and the bottleneck."""
        return self._iterator.stats()

    def close(self) -> None:
        self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _release(iterator: DatasetIterator, workers: Workers | None, process: int) -> None:
    if process == os.getpid():
        iterator.close()
        if workers:
            workers.stop()


def _open(plan: Node, epoch: int, state: bytes | None) -> DatasetIterator:
    repeats = any(isinstance(node, Repeat) for node in plan.walk())
    iterator = DatasetIterator(plan, None, epoch * _EPOCHS_FOR_REPEATS if repeats else epoch)
    if state is not None:
        iterator.set_state(state)
    return iterator


def _own_plan(
    dataset: Dataset, world_size: int | None, rank: int | None, remainder: Remainder
) -> Node:
    plan = plan_of(dataset, "the loader's dataset")
    if (world_size is None) != (rank is None) and world_size != 1:
        raise InvalidArgumentError("pass both world_size and rank, or neither")
    if world_size is None and shares_in(plan):
        return in_step(plan)
    if world_size is None:
        world_size, rank = _job()
        sizes = {node.num_shards for node in plan.walk() if isinstance(node, Shard)}
        if world_size > 1 and world_size in sizes:
            raise InvalidArgumentError(
                f"the dataset has shard({world_size}, ...), and the loader would split that again "
                f"over the {world_size} ranks; leave shard out, or pass world_size=1 to keep your "
                "own split, or pass world_size and rank to have both"
            )
    return in_step(dataset.distribute(world_size, rank or 0, remainder=remainder)._plan)


def _job() -> tuple[int, int]:
    """The world size and rank of this process."""
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.distributed.get_world_size(), torch.distributed.get_rank()
    # A launcher sets these, so a loader that is built before init_process_group splits too.
    if "WORLD_SIZE" in os.environ and "RANK" in os.environ:
        return int(os.environ["WORLD_SIZE"]), int(os.environ["RANK"])
    return 1, 0


def _can_pin() -> bool:
    accelerators = getattr(torch, "accelerator", torch.cuda)
    if not accelerators.is_available():
        warnings.warn("pin_memory=True has no effect without an accelerator", stacklevel=3)
        return False
    return True
