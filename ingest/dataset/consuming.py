"""The methods that read a dataset to get one value."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ingest.dataset.base import DatasetBase, check_callable, dataset_of
from ingest.errors import InvalidArgumentError
from ingest.ops.sequence import Take
from ingest.values.elements import next_state, source_value
from ingest.values.structure import map_structure


class Consuming(DatasetBase):
    def reduce(
        self, initial_state: Any, reduce_func: Callable[[Any, Any], Any], name: str | None = None
    ) -> Any:
        """The last state, where each is `reduce_func(state, element)`."""
        check_callable("reduce_func", reduce_func)
        state = map_structure(source_value, initial_state)
        with iter(self) as elements:
            for element in elements:
                state = next_state(reduce_func(state, element), state, element)
        return state

    def get_single_element(self, name: str | None = None) -> Any:
        """The only element. It is an error if there is none, or more than one."""
        with iter(dataset_of(Take(self._plan, 2))) as iterator:
            elements = list(iterator)
        if len(elements) != 1:
            found = "more than one element" if elements else "no element"
            raise InvalidArgumentError(f"the dataset has {found}, but should have exactly one")
        return elements[0]
