"""What every family of Dataset methods builds on."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

import numpy as np

from ingest.engine.describe import explain
from ingest.engine.iterator import DatasetIterator
from ingest.engine.node import INFINITE, UNKNOWN, Node, Planned
from ingest.engine.optimiser import optimise
from ingest.engine.probing import known_spec, learn_spec
from ingest.values.structure import map_structure

if TYPE_CHECKING:
    from ingest.dataset import Dataset


class DatasetBase(Planned):
    def __init__(self, plan: Node) -> None:
        self._plan = plan

    def __iter__(self) -> DatasetIterator:
        return DatasetIterator(self._plan)

    def as_numpy_iterator(self) -> DatasetIterator:
        """The same as `iter(dataset)`: elements are NumPy values already."""
        return iter(self)

    @property
    def element_spec(self) -> Any:
        """The specs of an element's leaves, in its structure.

        Behind a Python function that does more than parse, they are learned from one element, and
        claim ranks but no sizes.
        """
        return self._plan.spec(learn_spec)

    @property
    def output_types(self) -> Any:
        """The dtypes of `element_spec`."""
        return map_structure(lambda spec: spec.dtype, self.element_spec)

    @property
    def output_shapes(self) -> Any:
        """The shapes of `element_spec`."""
        return map_structure(lambda spec: spec.shape, self.element_spec)

    def cardinality(self) -> np.int64:
        """The number of elements, or INFINITE_CARDINALITY (-1) or UNKNOWN_CARDINALITY (-2)."""
        count = self._plan.cardinality()
        return np.int64(count if count < 2**63 else UNKNOWN)

    def __len__(self) -> int:
        count = int(self.cardinality())
        if count == INFINITE:
            raise TypeError("the dataset is infinite, so it has no length")
        if count == UNKNOWN:
            raise TypeError("the dataset's length is unknown; sum(1 for _ in dataset) counts it")
        return count

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        spec = known_spec(self._plan, learned=True)
        shown = "<known after reading an element>" if spec is None else repr(spec)
        return f"<{type(self._plan).__name__}Dataset element_spec={shown}>"

    def explain(self) -> str:
        """The optimised plan, as text. Nothing is read."""
        return explain(optimise(self._plan))


@functools.cache
def _dataset_class() -> type[Dataset]:
    from ingest.dataset import Dataset  # it is made of the classes that call this

    return Dataset


def dataset_of(plan: Node) -> Dataset:
    return _dataset_class()(plan)


def check_callable(name: str, function: Any) -> Any:
    if not callable(function):
        raise TypeError(f"{name} must be callable, not {type(function).__name__}")
    return function
