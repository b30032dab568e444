"""The methods that change, choose and reorder elements."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, cast

from ingest.dataset.base import DatasetBase, check_callable, dataset_of
from ingest.dataset.binding import bound_function
from ingest.dataset.options import Options
from ingest.engine.context import AUTOTUNE
from ingest.engine.node import INFINITE, UNKNOWN, check_count, plan_of
from ingest.engine.randomness import RandomStream, reshuffles
from ingest.errors import InvalidArgumentError
from ingest.ops.annotations import AssertCardinality, WithOptions
from ingest.ops.flattening import FlatMap
from ingest.ops.functions import Filter, Map, Scan, TakeWhile
from ingest.ops.ignoring import IgnoreErrors
from ingest.ops.interleave import DEFAULT_CYCLE_LENGTH, Interleave
from ingest.ops.selecting import Shard, Unique
from ingest.ops.sequence import Prefetch, Repeat, Skip, Take
from ingest.ops.shuffle import Shuffle
from ingest.ops.sources import Constant
from ingest.values.elements import source_value
from ingest.values.structure import map_structure

if TYPE_CHECKING:
    from ingest.dataset import Dataset


class Transformations(DatasetBase):
    _splits: frozenset[tuple[str, int]] = frozenset()

    def map(
        self,
        map_func: Callable[..., Any],
        num_parallel_calls: int | None = None,
        deterministic: bool | None = None,
        synchronous: bool | None = None,
        use_unbounded_threadpool: bool = False,
        name: str | None = None,
        *,
        executor: Literal["thread", "process"] = "thread",
    ) -> Dataset:
        """`map_func` of each element, in order. A plain tuple arrives as separate arguments.

        `num_parallel_calls` runs it on that many threads. AUTOTUNE uses one for each usable core,
        or none while a call takes under 0.1 ms, since threads would slow that down.
        For a function that holds the GIL, `executor="process"` starts worker processes
        instead (by default, one for each core), and sends each a copy of the function.
        """
        calls = check_count("num_parallel_calls", num_parallel_calls, also=(None, AUTOTUNE))
        map_func = bound_function("map_func", map_func)
        if executor == "process":
            return dataset_of(Map(self._plan, map_func, calls or AUTOTUNE, executor))
        if executor != "thread":
            raise InvalidArgumentError(f"executor must be 'thread' or 'process', not {executor!r}")
        return dataset_of(Map(self._plan, map_func, calls))

    def flat_map(self, map_func: Callable[..., Dataset], name: str | None = None) -> Dataset:
        """Map each element to a dataset, and give the elements of one after another."""
        return dataset_of(FlatMap(self._plan, bound_function("map_func", map_func)))

    def scan(
        self, initial_state: Any, scan_func: Callable[[Any, Any], Any], name: str | None = None
    ) -> Dataset:
        """The outputs of `scan_func(state, element)`, which returns `(next state, output)`."""
        state = map_structure(source_value, initial_state)
        return dataset_of(Scan(self._plan, state, bound_function("scan_func", scan_func)))

    def take_while(self, predicate: Callable[..., Any], name: str | None = None) -> Dataset:
        """The elements before the first for which `predicate` returns False."""
        return dataset_of(TakeWhile(self._plan, bound_function("predicate", predicate)))

    def unique(self, name: str | None = None) -> Dataset:
        """The first occurrence of each element. All of those are kept in memory."""
        return dataset_of(Unique(self._plan))

    def apply(self, transformation_func: Callable[[Any], Dataset]) -> Dataset:
        """`transformation_func(dataset)`, so that a function can stand in a chain of methods."""
        result = check_callable("transformation_func", transformation_func)(self)
        plan_of(result, "the function's result")
        return cast("Dataset", result)

    def with_options(self, options: Options, name: str | None = None) -> Dataset:
        """The same elements, with a copy of `options` laid over the earlier ones."""
        if not isinstance(options, Options):
            raise TypeError(f"options must be an Options, not {type(options).__name__}")
        caps = options.threading.private_threadpool_size, options.autotune.cpu_budget
        cores = [check_count("a number of threads", cap) for cap in caps if cap]
        return dataset_of(
            WithOptions(self._plan, Options().merge(options), min(cores, default=None))
        )

    def options(self) -> Options:
        """A copy of the options that `with_options` has set on this dataset and its inputs."""
        given = [node.options for node in self._plan.walk() if isinstance(node, WithOptions)]
        return functools.reduce(Options.merge, given, Options())

    def filter(self, predicate: Callable[..., Any], name: str | None = None) -> Dataset:
        """The elements for which `predicate` returns True."""
        return dataset_of(Filter(self._plan, bound_function("predicate", predicate)))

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
            Interleave(self._plan, cycle, block, bound_function("map_func", map_func))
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


def assert_cardinality(expected_cardinality: int) -> Callable[[Dataset], Dataset]:
    """A function for `apply` that gives a dataset a length, which is checked as it is read."""
    count = check_count("expected_cardinality", expected_cardinality, INFINITE)
    return lambda dataset: dataset_of(AssertCardinality(dataset._plan, count))
