"""What every family of Dataset methods builds on."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ingest.engine.describe import explain
from ingest.engine.iterator import DatasetIterator
from ingest.engine.node import Node, Planned
from ingest.engine.optimiser import optimise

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

    def explain(self) -> str:
        """The optimised plan, as text. Nothing is read."""
        return explain(optimise(self._plan))


def dataset_of(plan: Node) -> Dataset:
    from ingest.dataset import Dataset  # it is made of the classes that call this

    return Dataset(plan)


def check_callable(name: str, function: Any) -> Any:
    if not callable(function):
        raise TypeError(f"{name} must be callable, not {type(function).__name__}")
    return function
