"""The methods that make one dataset of several."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from ingest.dataset.base import DatasetBase, dataset_of
from ingest.engine.node import Node, Planned, check_count, plan_of
from ingest.engine.probing import known_spec
from ingest.engine.randomness import RandomStream
from ingest.errors import InvalidArgumentError
from ingest.ops.choosing import Choose, Sample
from ingest.ops.combining import Concatenate, Zip
from ingest.ops.sources import Counter, Random
from ingest.values.dtypes import Array
from ingest.values.specs import common_spec
from ingest.values.structure import flatten, map_structure

if TYPE_CHECKING:
    from ingest.dataset import Dataset


class Combining(DatasetBase):
    @staticmethod
    def zip(*args: Any, datasets: Any = None, name: str | None = None) -> Dataset:
        """An element of each dataset at a time, until the shortest ends.

        The datasets come as arguments, or in one tuple or dict, whose structure the elements get.
        """
        if bool(args) == (datasets is not None):
            raise TypeError("zip takes datasets either as arguments or as `datasets`")
        given = args[0] if len(args) == 1 else args or datasets
        plans = tuple(plan_of(leaf, "each input of zip") for leaf in flatten(given))
        if not plans:
            raise TypeError("zip needs at least one dataset")
        numbers = itertools.count()
        return dataset_of(Zip(plans, map_structure(lambda _: next(numbers), given)))

    def enumerate(self, start: int = 0, name: str | None = None) -> Dataset:
        """Pairs of an int64 count, from `start` on, and an element."""
        numbers = Counter(check_count("start", start, None), 1, np.dtype(np.int64))
        return dataset_of(Zip((numbers, self._plan), (0, 1)))

    def concatenate(self, dataset: Dataset, name: str | None = None) -> Dataset:
        """These elements, and then those of `dataset`, which has the same structure and dtypes."""
        # Kept flat, so that concatenating in a loop makes no deep plan.
        ours, theirs = (
            plan.parts if isinstance(plan, Concatenate) else (plan,)
            for plan in (self._plan, plan_of(dataset, "dataset"))
        )
        _alike([dataset_of(ours[0]), dataset_of(theirs[0])])
        return dataset_of(Concatenate(ours + theirs))

    @staticmethod
    def choose_from_datasets(
        datasets: Iterable[Dataset], choice_dataset: Dataset, stop_on_empty_dataset: bool = True
    ) -> Dataset:
        """For each integer in `choice_dataset`, the next element of the dataset at that index.

        Choosing a dataset that has ended ends this one, or with `stop_on_empty_dataset=False`
        is skipped.
        """
        selector = plan_of(choice_dataset, "choice_dataset")
        return dataset_of(Choose(selector, _alike(datasets), bool(stop_on_empty_dataset)))

    @staticmethod
    def sample_from_datasets(
        datasets: Iterable[Dataset],
        weights: Any = None,
        seed: int | None = None,
        stop_on_empty_dataset: bool = False,
        rerandomize_each_iteration: bool | None = None,
    ) -> Dataset:
        """Each element from a dataset drawn at random, by `weights`: a list, or a dataset of lists.

        It goes on until all have ended, and draws alike on each pass, unless told otherwise.
        """
        plans, stops = _alike(datasets), bool(stop_on_empty_dataset)
        words = Random(RandomStream.of(seed, bool(rerandomize_each_iteration)))
        if isinstance(weights, Planned):
            return dataset_of(Sample(Zip((words, weights._plan), (0, 1)), plans, stops, None))
        shares = as_weights("weights", [1] * len(plans) if weights is None else weights, len(plans))
        plans = tuple(itertools.compress(plans, shares))
        return dataset_of(Sample(words, plans, stops, shares[shares > 0]))


def as_weights(name: str, weights: Any, count: int) -> Array:
    shares = np.array(weights, float)
    if shares.shape != (count,) or not ((shares >= 0).all() and 0 < shares.sum() < np.inf):
        raise InvalidArgumentError(
            f"{name} must be {count} numbers, none negative and not all 0, but is {weights!r:.100}"
        )
    return shares


def _alike(datasets: Iterable[Dataset]) -> tuple[Node, ...]:
    """Their plans, once the specs that are known without reading are seen to agree."""
    plans = tuple(plan_of(dataset, "each input") for dataset in datasets)
    if not plans:
        raise InvalidArgumentError("at least one dataset is needed")
    if specs := [spec for spec in map(known_spec, plans) if spec is not None]:
        common_spec(*specs)
    return plans
