"""Reading several datasets side by side, or one after another."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

from ingest.engine.context import Context
from ingest.engine.cursor import Cursor
from ingest.engine.damage import is_ignorable
from ingest.engine.node import HIDDEN, INFINITE, UNKNOWN, Learn, Node, Reader
from ingest.ops.sources import Counter, Random
from ingest.values.columns import Column, Struct
from ingest.values.specs import common_spec
from ingest.values.structure import map_structure


@dataclass(frozen=True, eq=False, repr=False)
class Zip(Node):
    """`layout` is the structure of an element, with the number of an input at each leaf."""

    parts: tuple[Node, ...]
    layout: Any

    def spec(self, learn: Learn) -> Any:
        return map_structure(lambda index: self.parts[index].spec(learn), self.layout)

    def cardinality(self) -> int:
        counts = {part.cardinality() for part in self.parts}
        return UNKNOWN if UNKNOWN in counts else min(counts - {INFINITE}, default=INFINITE)

    def open(self, context: Context, state: Any) -> Reader:
        return _ZipReader(self, context, state)

    def combine(self, columns: list[Column]) -> Column:
        return Struct.of(map_structure(columns.__getitem__, self.layout), len(columns[0]))


class _ZipReader(Reader):
    """An error in one input uses up a row of each other, so that they stay in step."""

    def __init__(self, node: Zip, context: Context, state: Any) -> None:
        self._node = node
        if sum(not isinstance(part, (Counter, Random)) for part in node.parts) > 1:
            # Records that were passed over in one input would shift it against the others.
            context = replace(context, skip_damage=False)
        positions = zip(node.parts, state or [None] * len(node.parts), strict=True)
        self._sources = [
            Cursor(part, context.branch(index), position)
            for index, (part, position) in enumerate(positions)
        ]

    def read(self, demand: int) -> Column | None:
        failing = False
        for source in self._sources:
            if not source.fill(1, demand):
                if not source.failing and not failing:
                    return None
                failing = True
        if failing:
            raise self._drop_row()
        count = min(source.in_hand for source in self._sources)
        return self._node.combine([source.take(count) for source in self._sources])

    def _drop_row(self) -> Exception:
        heads = [
            source.take(1) if source.in_hand else source.take_error() for source in self._sources
        ]
        errors = [head for head in heads if isinstance(head, Exception)]
        return min(errors, key=is_ignorable)

    def state(self) -> Any:
        return [source.position() for source in self._sources]

    def close(self) -> None:
        for source in self._sources:
            source.close()


@dataclass(frozen=True, eq=False, repr=False)
class Concatenate(Node):
    parts: tuple[Node, ...]
    known_spec: Any = field(default=None, metadata=HIDDEN)

    def spec(self, learn: Learn) -> Any:
        if self.known_spec is not None:
            return self.known_spec
        return common_spec(*[part.spec(learn) for part in self.parts])

    def cardinality(self) -> int:
        counts = [part.cardinality() for part in self.parts]
        return next((count for count in (INFINITE, UNKNOWN) if count in counts), sum(counts))

    def open(self, context: Context, state: Any) -> Reader:
        return _ConcatenateReader(self.parts, context, state)


class _ConcatenateReader(Reader):
    _index: int

    def __init__(self, parts: tuple[Node, ...], context: Context, state: Any) -> None:
        self._parts, self._context = parts, context
        self._index, position = state or (0, None)
        self._source = Cursor(parts[self._index], context.branch(self._index), position)

    def read(self, demand: int) -> Column | None:
        while (chunk := self._source.read(demand)) is None and self._index + 1 < len(self._parts):
            self._index += 1
            self._source = Cursor(self._parts[self._index], self._context.branch(self._index))
        return chunk

    def state(self) -> Any:
        return self._index, self._source.position()

    def close(self) -> None:
        self._source.close()
