"""The chunk whose elements a user's function is being called on.

Library calls inside that function look here, so that they can do a whole chunk's work at once.
"""

from __future__ import annotations

import operator
import threading
from collections.abc import Iterator
from typing import Any

from ingest.formats.parser import holds_batches
from ingest.values.columns import Column, Struct
from ingest.values.spans import Spans


class _Current(threading.local):
    visit: Visit | None = None


current = _Current()


class Visit:
    """A context that gives a chunk's elements in order. `notes` lasts as long as it does."""

    def __init__(self, chunk: Column) -> None:
        self.notes: dict[Any, Any] = {}
        self._chunk, self._elements = chunk, chunk.rows()
        self._remaining = iter(self._elements)
        self._last = len(self._elements) - 1
        # The function may change a batch before it passes it on.
        self._batches = [batch.tolist() for batch in self._elements] if holds_batches(chunk) else []

    def __enter__(self) -> Iterator[Any]:
        self._outer, current.visit = current.visit, self
        return self._remaining

    def __exit__(self, *_: object) -> None:
        current.visit = self._outer

    def locate(self, strings: Any) -> tuple[Column, int] | None:
        """The column and row of `strings`, if it is the current element or an item of it."""
        row = self._last - operator.length_hint(self._remaining)
        element, chunk = self._elements[row], self._chunk
        if type(strings) is not bytes:
            is_same = (
                self._batches and element is strings and self._batches[row] == element.tolist()
            )
            return (chunk, row) if is_same else None
        if element is strings:
            return chunk, row
        # A dict, which the function may have changed, is no guide to the columns.
        if isinstance(chunk, Struct) and isinstance(element, tuple):
            for child, column in zip(element, chunk.columns, strict=True):
                if child is strings and isinstance(column, Spans):
                    return column, row
        return None
