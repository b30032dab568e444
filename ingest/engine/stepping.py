"""The short way to write an operator: one function from a state to a chunk and the next state."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

from ingest.engine.context import Context, Settings
from ingest.engine.cursor import Cursor
from ingest.engine.node import Node, Reader, Unary
from ingest.values.columns import Column

# A chunk, an error to raise, or None at the end; and the state after it.
Step: TypeAlias = tuple[Column | Exception | None, Any]


@dataclass(frozen=True, eq=False, repr=False)
class Stepped(Unary):
    """An operator on one input, whose own state is an immutable value."""

    initial_state: ClassVar[Any] = None

    @abstractmethod
    def step(self, source: Cursor, state: Any, demand: int) -> Step:
        """Do as `Reader.read` does. If it raises, the state stays as it was."""

    def open(self, context: Context, state: Any) -> Reader:
        position, own = state or (None, self.initial_state)
        return _StepReader(self, Cursor(self.input, context, position), own)


class _StepReader(Reader):
    def __init__(self, node: Stepped, source: Cursor, own: Any) -> None:
        self._node, self._source, self._own = node, source, own

    def read(self, demand: int) -> Column | None:
        result, self._own = self._node.step(self._source, self._own, demand)
        if isinstance(result, Exception):
            try:
                raise result
            finally:
                del result  # a cycle through the traceback would keep a dropped iterator open
        return result

    def state(self) -> Any:
        return self._source.position(), self._own

    def close(self) -> None:
        self._source.close()


@dataclass(frozen=True, eq=False, repr=False)
class Indexed(Node):
    """A source that can make any run of its elements."""

    @abstractmethod
    def cardinality(self) -> int:
        """The number of elements, or INFINITE."""

    @abstractmethod
    def elements(self, start: int, stop: int) -> Column: ...

    def open(self, context: Context, state: Any) -> Reader:
        return _IndexReader(self, context.settings, state or 0)


class _IndexReader(Reader):
    def __init__(self, node: Indexed, settings: Settings, index: int) -> None:
        self._node, self._settings, self._index = node, settings, index
        self._count = node.cardinality()
        self._rows = min(256, settings.chunk_rows)

    def read(self, demand: int) -> Column | None:
        start, stop = self._index, self._index + self._rows
        self._index = stop = stop if self._count < 0 else min(stop, self._count)
        if stop <= start:
            return None
        chunk = self._node.elements(start, stop)
        if stop != self._count:
            fitting = self._settings.chunk_bytes * (stop - start) // max(chunk.nbytes, 1)
            self._rows = max(1, min(8 * self._rows, fitting, self._settings.chunk_rows))
        return chunk

    def state(self) -> Any:
        return self._index

    def close(self) -> None:
        pass
