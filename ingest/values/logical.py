"""Columns for what tables have and tensors lack: `str` and None."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from ingest.errors import InvalidArgumentError
from ingest.values.columns import Column, Objects, concat, cut
from ingest.values.composite import splits_of
from ingest.values.dtypes import Array, object_array
from ingest.values.spans import Spans


class Text(Column):
    """Elements of `str`, held as `spans` of UTF-8 until they are handed out."""

    __slots__ = ("spans",)

    def __init__(self, spans: Spans) -> None:
        self.spans = spans

    def __len__(self) -> int:
        return len(self.spans)

    @property
    def nbytes(self) -> int:
        return self.spans.nbytes

    def slice(self, start: int, stop: int) -> Text:
        return Text(self.spans.slice(start, stop))

    def take(self, indices: Array) -> Text:
        return Text(self.spans.take(indices))

    def join(self, parts: Sequence[Text]) -> Text:
        return Text(self.spans.join([part.spans for part in parts]))

    def detach(self) -> Text:
        return Text(self.spans.detach())

    def shared(self) -> Text:
        return self

    def rows(self) -> list[Any]:
        return list(map(bytes.decode, self.spans.rows()))

    def batches(self, splits: Array) -> list[Any]:
        return cut(object_array(self.rows()), splits)

    def handout_bytes(self, pieces: int) -> int:
        return self.spans.handout_bytes(pieces)


class Nullable(Column):
    """None where `valid` is false. `values` holds the other elements, and only those.

    As the values of a `Lists`, it gives an object array for each list that holds a None.
    """

    __slots__ = ("_ranks", "valid", "values")

    def __init__(self, values: Column, valid: Array) -> None:
        self.values, self.valid = values, valid
        self._ranks: Array | None = None

    @property
    def ranks(self) -> Array:
        """For each row, and for the end, how many values come before it."""
        if self._ranks is None:
            self._ranks = splits_of(self.valid)
        return self._ranks

    def __len__(self) -> int:
        return len(self.valid)

    @property
    def nbytes(self) -> int:
        return self.values.nbytes + self.valid.nbytes

    def slice(self, start: int, stop: int) -> Nullable:
        values = self.values.slice(int(self.ranks[start]), int(self.ranks[stop]))
        return Nullable(values, self.valid[start:stop])

    def take(self, indices: Array) -> Nullable:
        valid = self.valid.take(indices)
        return Nullable(self.values.take(self.ranks.take(indices[valid])), valid)

    def join(self, parts: Sequence[Nullable]) -> Nullable:
        values = concat([part.values for part in parts if len(part.values)] or [self.values])
        return Nullable(values, np.concatenate([part.valid for part in parts]))

    def detach(self) -> Nullable:
        return Nullable(self.values.detach(), self.valid.copy())

    def shared(self) -> Nullable:
        return Nullable(self.values.shared(), self.valid)

    def stackable(self) -> Column:
        if len(self.values) == len(self):
            return self.values.stackable()
        if len(self.values):
            raise InvalidArgumentError(
                "cannot batch None with other values; replace it in a map, or filter it out"
            )
        return Objects([None] * len(self))

    def rows(self) -> list[Any]:
        return self._objects().tolist()  # type: ignore[no-any-return]

    def batches(self, splits: Array) -> list[Any]:
        objects = self._objects()
        if not len(self.values) and isinstance(self.values, Objects):
            return cut(objects, splits)
        typed = self.values.batches(self.ranks[splits])
        return [
            batch if len(batch) == stop - start else objects[start:stop]
            for batch, (start, stop) in zip(typed, pairwise(splits.tolist()), strict=True)
        ]

    def handout_bytes(self, pieces: int) -> int:
        return self.values.handout_bytes(pieces)

    def _objects(self) -> Array:
        objects = np.empty(len(self), object)
        objects[self.valid] = object_array(self.values.rows())
        return objects
