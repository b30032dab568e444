"""Sources that are computed or held in memory."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ingest.engine.node import HIDDEN, Learn
from ingest.engine.stepping import Indexed
from ingest.errors import InvalidArgumentError
from ingest.values.columns import Column, Dense, unstack
from ingest.values.composite import RaggedTensor, SparseTensor
from ingest.values.dtypes import to_array
from ingest.values.specs import TensorSpec, spec_of
from ingest.values.structure import map_structure


def source_value(value: Any) -> Any:
    """A leaf as a source keeps it: a copy, so that later changes to the original do not show."""
    if value is None:
        return None
    if isinstance(value, (RaggedTensor, SparseTensor)):
        return value.copy()
    array = to_array(value)
    is_fixed = isinstance(value, (np.memmap, list))
    return array if is_fixed else array.copy()


@dataclass(frozen=True, eq=False, repr=False)
class Slices(Indexed):
    """The rows of a column."""

    column: Column
    element_spec: Any = field(metadata=HIDDEN)

    def __post_init__(self) -> None:
        object.__setattr__(self, "column", self.column.shared())

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self.__post_init__()  # pickle makes read-only arrays writable again

    @classmethod
    def of(cls, tensors: Any) -> Slices:
        values = map_structure(source_value, tensors)
        return cls(unstack(values), map_structure(lambda spec: spec.unbatched(), spec_of(values)))

    def spec(self, learn: Learn) -> Any:
        return self.element_spec

    def cardinality(self) -> int:
        return len(self.column)

    def elements(self, start: int, stop: int) -> Column:
        return self.column.slice(start, stop)


@dataclass(frozen=True, eq=False, repr=False)
class Range(Indexed):
    numbers: range
    dtype: np.dtype[Any]

    def __post_init__(self) -> None:
        for end in (*self.numbers[:1], *self.numbers[-1:]):
            limits = np.iinfo(self.dtype if self.dtype.kind in "iu" else np.int64)
            if not max(limits.min, -(2**63)) <= end <= min(limits.max, 2**63 - 1):
                raise InvalidArgumentError(
                    f"the range reaches {end}, which does not fit {self.dtype}"
                )

    def spec(self, learn: Learn) -> Any:
        return TensorSpec((), self.dtype)

    def cardinality(self) -> int:
        return len(self.numbers)

    def elements(self, start: int, stop: int) -> Column:
        values = np.arange(stop - start) * self.numbers.step + self.numbers[start]
        return Dense(values.astype(self.dtype, copy=False))
