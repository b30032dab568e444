"""An element, or the lack of one."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ingest.errors import InvalidArgumentError
from ingest.values.elements import source_value
from ingest.values.specs import spec_of
from ingest.values.structure import map_structure


class Optional:
    """What `get_next_as_optional` gives: an element, or none after the last."""

    def __init__(self, values: list[Any], find_spec: Callable[[], Any]) -> None:
        # Finding a spec may read an element, so it waits until it is asked for.
        self._values, self._find_spec = values, find_spec

    @classmethod
    def from_value(cls, value: Any) -> Optional:
        element = map_structure(source_value, value)
        return cls([element], lambda: spec_of(element))

    @classmethod
    def empty(cls, element_spec: Any) -> Optional:
        return cls([], lambda: element_spec)

    @property
    def element_spec(self) -> Any:
        return self._find_spec()

    def has_value(self, name: str | None = None) -> bool:
        return bool(self._values)

    def get_value(self, name: str | None = None) -> Any:
        """The element. It is an error if there is none."""
        if not self._values:
            raise InvalidArgumentError("this Optional has no value; ask has_value() first")
        return self._values[0]
