"""A sequence of arrays as one leaf of an element."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ingest.errors import InvalidArgumentError
from ingest.values.dtypes import Array, as_dtype, cast_exactly, dtype_name, filled


class TensorArray:
    """Arrays of one dtype and any shapes, under TensorFlow's method names.

    Writing changes it and returns it. Reading never clears, and an unwritten place holds zeros.
    """

    __slots__ = ("arrays", "dtype", "dynamic_size")

    def __init__(
        self,
        dtype: Any,
        size: int | None = 0,
        dynamic_size: bool | None = False,
        clear_after_read: bool | None = None,
        *,
        infer_shape: bool = True,
        element_shape: Any = None,
        name: str | None = None,
    ) -> None:
        self.dtype, self.dynamic_size = as_dtype(dtype), bool(dynamic_size)
        self.arrays: list[Array | None] = [None] * int(size or 0)

    def write(self, index: int, value: Any) -> TensorArray:
        if self.dynamic_size:
            self.arrays += [None] * int(index + 1 - len(self))
        self.arrays[self._checked(index)] = cast_exactly(value, self.dtype)
        return self

    def unstack(self, value: Iterable[Any]) -> TensorArray:
        for index, row in enumerate(value):
            self.write(index, row)
        return self

    def read(self, index: int) -> Any:
        array = self.arrays[self._checked(index)]
        if array is None:
            shape = next((other.shape for other in self.arrays if other is not None), ())
            return filled(shape, self.dtype)[()]
        return array.copy()[()]

    def gather(self, indices: Iterable[int]) -> Array:
        arrays = [self.read(index) for index in indices]
        if len(set(map(np.shape, arrays))) > 1:
            raise InvalidArgumentError("cannot stack arrays of different shapes; use concat()")
        return np.array(arrays, self.dtype)

    def stack(self) -> Array:
        return self.gather(range(len(self)))

    def concat(self) -> Array:
        return np.concatenate(list(self) or [np.empty(0, self.dtype)])

    def size(self) -> np.int32:
        return np.int32(len(self))

    def copy(self) -> TensorArray:
        twin = TensorArray(self.dtype, 0, self.dynamic_size)
        twin.arrays = list(self.arrays)  # they are replaced, never changed
        return twin

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.arrays if array is not None)

    def _checked(self, index: int) -> int:
        if not 0 <= index < len(self):
            raise InvalidArgumentError(f"index {index} is outside a TensorArray of {len(self)}")
        return index

    def __len__(self) -> int:
        return len(self.arrays)

    def __iter__(self) -> Iterator[Any]:
        return map(self.read, range(len(self)))

    def __repr__(self) -> str:
        return f"<TensorArray size={len(self)} dtype={dtype_name(self.dtype)}>"
