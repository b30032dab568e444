"""The methods for training: global shuffling and splitting over ranks."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NoReturn, get_args

from ingest.access.shuffle import global_shuffle
from ingest.dataset.base import DatasetBase, dataset_of
from ingest.distribution import guard
from ingest.distribution.dealing import Remainder, Seat
from ingest.distribution.splitting import adapt, distribute
from ingest.distribution.steps import shares_in
from ingest.engine.iterator import DatasetIterator
from ingest.engine.node import Node, check_count
from ingest.engine.randomness import RandomStream
from ingest.errors import InvalidArgumentError

if TYPE_CHECKING:
    from ingest.dataset import Dataset


class Training(DatasetBase):
    def __init__(self, plan: Node) -> None:
        guard.note_split(plan)
        self._plan = adapt(plan)

    def __iter__(self) -> DatasetIterator:
        guard.check_worker()
        return super().__iter__()

    def __len__(self) -> int:
        try:
            return super().__len__()
        except TypeError as error:
            guard.add_advice(error)
            raise

    def __getitems__(self, indices: Any) -> NoReturn:
        """PyTorch's own DataLoader calls this, taking a dataset to have random access."""
        raise TypeError(f"a Dataset cannot be read by index; {guard.ADVICE}")

    def global_shuffle(self, seed: int | None = None) -> Dataset:
        """A uniform permutation of all the elements, new in each epoch, with no buffer.

        It works on TFRecord and text files, data in memory and a cache, also after `parse`, `map`
        and `filter`. Files are indexed at the first use.
        """
        if shares_in(self._plan):
            raise InvalidArgumentError("call global_shuffle before distribute, not after it")
        return dataset_of(global_shuffle(self._plan, RandomStream.of(seed, reshuffle=True)))

    def distribute(
        self, world_size: int, rank: int, *, remainder: Remainder = "balance"
    ) -> Dataset:
        """The share of `rank`, split off at the source. A batch size is that of one rank.

        Each element goes to one rank, and all ranks get equally many batches: "balance" makes the
        last ones smaller, "pad" repeats a few elements and "drop" leaves a few out.
        """
        world_size, rank = check_count("world_size", world_size), check_count("rank", rank, 0)
        if rank >= world_size:
            raise InvalidArgumentError(f"rank must be below world_size, {world_size}, not {rank}")
        if remainder not in (choices := get_args(Remainder)):
            raise InvalidArgumentError(f"remainder must be one of {choices}, not {remainder!r}")
        guard.note_split()
        if world_size == 1 and remainder != "pad":
            return dataset_of(self._plan)
        return dataset_of(distribute(self._plan, Seat(world_size, rank, remainder)))
