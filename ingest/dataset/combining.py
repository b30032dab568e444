"""The methods that make one dataset of several."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from ingest.dataset.base import DatasetBase, dataset_of
from ingest.engine.node import Node, check_count, plan_of
from ingest.engine.probing import known_spec
from ingest.ops.combining import Concatenate, Zip
from ingest.ops.sources import Counter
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
        ours = self._plan.parts if isinstance(self._plan, Concatenate) else (self._plan,)
        _, added = _alike([dataset_of(ours[0]), dataset])
        return dataset_of(Concatenate((*ours, added)))


def _alike(datasets: Iterable[Dataset]) -> tuple[Node, ...]:
    """Their plans, once the specs that are known without reading are seen to agree."""
    plans = tuple(plan_of(dataset, "each input") for dataset in datasets)
    if specs := [spec for spec in map(known_spec, plans) if spec is not None]:
        common_spec(*specs)
    return plans
