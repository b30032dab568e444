"""Datasets that are elements of another, as the data that stands for them in a saved state.

One that the plan itself lists is stored as its number there. One that is made of data alone, such
as a window, is stored whole.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from dataclasses import fields
from typing import Any

import numpy as np

from ingest.engine.describe import fingerprint
from ingest.engine.node import Node, Planned
from ingest.errors import FailedPreconditionError
from ingest.values.columns import Column
from ingest.values.specs import is_dataset
from ingest.values.structure import flatten

_storable: dict[str, tuple[type[Node], Callable[[Node], Planned]]] = {}


def allow_storing(wrap: Callable[[Node], Planned], *kinds: type[Node]) -> None:
    """Name nodes whose fields are all data, and that neither run user code nor reach storage."""
    _storable.update({kind.__name__: (kind, wrap) for kind in kinds})


class NestedDatasets:
    """Converts the datasets in the states of one plan."""

    def __init__(self, plan: Node) -> None:
        self._plan = plan

    @functools.cached_property
    def _listed(self) -> list[Planned]:
        return list(datasets_in(self._plan))

    @functools.cached_property
    def _numbers(self) -> dict[Node, int]:
        return {dataset._plan: number for number, dataset in enumerate(self._listed)}

    def to_data(self, dataset: Planned) -> Any:
        return self._stored(dataset._plan)

    def _stored(self, node: Node) -> Any:
        if node in self._numbers:
            return self._numbers[node], fingerprint(node)
        name = type(node).__name__
        if name not in _storable:
            raise TypeError(
                f"cannot save a state that holds a {name} dataset as an element; "
                "build that dataset inside the function of flat_map or interleave"
            )
        values = {field.name: getattr(node, field.name) for field in fields(node)}
        inputs = {key: self._stored_inputs(values.pop(key)) for key in node._input_fields}
        return name, (values, inputs)

    def _stored_inputs(self, inputs: Node | tuple[Node, ...]) -> Any:
        return self._stored(inputs) if isinstance(inputs, Node) else list(map(self._stored, inputs))

    def to_dataset(self, data: Any) -> Planned:
        name, content = data
        if isinstance(name, int):
            if name >= len(self._listed) or fingerprint(self._listed[name]._plan) != content:
                raise FailedPreconditionError(
                    "this state was saved from a pipeline that lists other datasets"
                )
            return self._listed[name]
        (kind, wrap), (values, inputs) = _storable[name], content
        given = {
            key: value.shared() if isinstance(value, Column) else value
            for key, value in values.items()
        }
        return wrap(kind(**given, **{key: self._inputs(item) for key, item in inputs.items()}))

    def _inputs(self, data: Any) -> Any:
        is_several = isinstance(data, list)
        return tuple(map(self._inputs, data)) if is_several else self.to_dataset(data)._plan


def datasets_in(plan: Node) -> Iterator[Planned]:
    """The datasets among the elements that the sources of `plan` hold, at any depth."""
    for node in plan.walk():
        for value in node.parameters(tuning=False).values():
            if isinstance(value, Column) and len(value) and _among(value.slice(0, 1)):
                for dataset in _among(value):
                    yield dataset
                    yield from datasets_in(dataset._plan)


def _among(column: Column) -> list[Planned]:
    leaves = flatten(tuple(column.rows()))
    groups = [
        leaf.flat if isinstance(leaf, np.ndarray) and leaf.dtype == object else [leaf]
        for leaf in leaves
    ]
    return [item for group in groups for item in group if is_dataset(item)]
