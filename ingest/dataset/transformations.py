"""The methods that change, choose and reorder elements."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ingest.dataset.base import DatasetBase, check_callable, dataset_of
from ingest.engine.context import AUTOTUNE
from ingest.engine.node import UNKNOWN, check_count
from ingest.engine.randomness import RandomStream, reshuffles
from ingest.errors import InvalidArgumentError
from ingest.ops.functions import Filter, Map
from ingest.ops.ignoring import IgnoreErrors
from ingest.ops.interleave import DEFAULT_CYCLE_LENGTH, Interleave
from ingest.ops.selecting import Shard
from ingest.ops.sequence import Prefetch, Repeat, Skip, Take
from ingest.ops.shuffle import Shuffle
from ingest.ops.sources import Constant

if TYPE_CHECKING:
    from ingest.dataset import Dataset


class Transformations(DatasetBase):
    _splits: frozenset[tuple[str, int]] = frozenset()

    def map(
        self,
        map_func: Callable[..., Any],
        num_parallel_calls: int | None = None,
        deterministic: bool | None = None,
        name: str | None = None,
    ) -> Dataset:
        """`map_func` of each element, in order. A plain tuple arrives as separate arguments."""
        calls = check_count("num_parallel_calls", num_parallel_calls, also=(None, AUTOTUNE))
        return dataset_of(Map(self._plan, check_callable("map_func", map_func), calls))

    def filter(self, predicate: Callable[..., Any], name: str | None = None) -> Dataset:
        """The elements for which `predicate` returns True."""
        return dataset_of(Filter(self._plan, check_callable("predicate", predicate)))

    def interleave(
        self,
        map_func: Callable[..., Dataset],
        cycle_length: int | None = None,
        block_length: int | None = None,
        num_parallel_calls: int | None = None,
        deterministic: bool | None = None,
        name: str | None = None,
    ) -> Dataset:
        """Map each element to a dataset, and read `cycle_length` (16) of those at a time.

        Each gives `block_length` (1) elements in its turn. Files are read in parallel unasked.
        """
        cycle = check_count("cycle_length", cycle_length, also=(None, AUTOTUNE))
        block = check_count("block_length", block_length, also=(None,)) or 1
        calls = check_count("num_parallel_calls", num_parallel_calls, also=(None, AUTOTUNE))
        if cycle in (None, AUTOTUNE):
            cycle = DEFAULT_CYCLE_LENGTH
        elif (calls or 0) > cycle:
            raise InvalidArgumentError("num_parallel_calls must not be above cycle_length")
        return dataset_of(
            Interleave(self._plan, cycle, block, check_callable("map_func", map_func))
        )

    def shuffle(
        self,
        buffer_size: int,
        seed: int | None = None,
        reshuffle_each_iteration: bool | None = True,
        name: str | None = None,
    ) -> Dataset:
        """Draw elements at random from a sliding buffer, in TensorFlow's order for `seed`."""
        size = check_count("buffer_size", buffer_size, also=(UNKNOWN,))
        reshuffle = reshuffle_each_iteration is None or bool(reshuffle_each_iteration)
        return dataset_of(Shuffle(self._plan, size, RandomStream.of(seed, reshuffle)))

    def repeat(self, count: int | None = None, name: str | None = None) -> Dataset:
        """`count` passes over the elements, or passes without end."""
        passes = -1 if count is None else check_count("count", count, None)
        if isinstance(self._plan, Constant) and self._plan.count == 1:
            return dataset_of(self._plan.repeated(passes))
        return dataset_of(Repeat(self._plan, passes))

    def take(self, count: int, name: str | None = None) -> Dataset:
        """The first `count` elements, or all if it is negative."""
        return dataset_of(Take(self._plan, self._split_at("take", count)))

    def skip(self, count: int, name: str | None = None) -> Dataset:
        """The elements after the first `count`, or none if it is negative."""
        return dataset_of(Skip(self._plan, self._split_at("skip", count)))

    def _split_at(self, side: str, count: int) -> int:
        count = check_count("count", count, None)
        other = "skip" if side == "take" else "take"
        if count > 0 and (other, count) in self._splits and reshuffles(self._plan):
            raise InvalidArgumentError(
                f"take({count}) and skip({count}) of this dataset would overlap, because it is "
                "shuffled anew for each; pass reshuffle_each_iteration=False to shuffle, or "
                "shuffle=False to list_files"
            )
        self._splits |= {(side, count)}
        return int(count)

    def shard(self, num_shards: int, index: int, name: str | None = None) -> Dataset:
        """Every `num_shards`-th element, from the one at `index` on."""
        count, first = check_count("num_shards", num_shards), check_count("index", index, 0)
        if first >= count:
            raise InvalidArgumentError(f"index must be below num_shards ({count}), not {first}")
        return dataset_of(Shard(self._plan, count, first))

    def ignore_errors(self, log_warning: bool = False, name: str | None = None) -> Dataset:
        """Drop the elements that fail, and read on behind damage in a file.

        A missing or unreadable file, a dead worker, and a mistake in a function's code (NameError,
        TypeError, AttributeError, ImportError) are still raised. `log_warning` logs each drop.
        """
        return dataset_of(IgnoreErrors(self._plan, bool(log_warning)))

    def prefetch(self, buffer_size: int, name: str | None = None) -> Dataset:
        """Prepare `buffer_size` elements ahead on a thread, or 16 MiB of them with AUTOTUNE."""
        size = check_count("buffer_size", buffer_size, 0, also=(None, AUTOTUNE))
        return dataset_of(
            Prefetch(self._plan, AUTOTUNE if size is None else size) if size != 0 else self._plan
        )
