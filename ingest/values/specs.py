"""What is known about a dataset's elements before any is read."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ingest.errors import InvalidArgumentError
from ingest.values.composite import RaggedTensor, SparseTensor
from ingest.values.dtypes import STRING, as_dtype, dtype_name, to_array
from ingest.values.structure import map_structure
from ingest.values.tensor_array import TensorArray


class TensorShape:
    """Sizes, with None for an unknown one. `TensorShape(None)` has an unknown rank."""

    __slots__ = ("dims",)

    def __init__(self, dims: Iterable[Any] | int | None) -> None:
        if isinstance(dims, TensorShape):
            dims = dims.dims
        elif isinstance(dims, (int, np.integer)):
            dims = [dims]
        self.dims: tuple[int | None, ...] | None = None
        if dims is not None:
            self.dims = tuple(None if size is None else operator.index(size) for size in dims)
            if any(size is not None and size < 0 for size in self.dims):
                raise ValueError(f"a size cannot be negative: {self.dims}")

    @property
    def rank(self) -> int | None:
        return None if self.dims is None else len(self.dims)

    ndims = rank

    def as_list(self) -> list[int | None]:
        if self.dims is None:
            raise ValueError("the rank of this shape is unknown")
        return list(self.dims)

    def is_fully_defined(self) -> bool:
        return self.dims is not None and None not in self.dims

    def is_compatible_with(self, other: Any) -> bool:
        theirs = TensorShape(other).dims
        if self.dims is None or theirs is None:
            return True
        return len(self.dims) == len(theirs) and all(
            a is None or b is None or a == b for a, b in zip(self.dims, theirs, strict=True)
        )

    def most_specific_compatible_shape(self, other: Any) -> TensorShape:
        theirs = TensorShape(other).dims
        if self.dims is None or theirs is None or len(self.dims) != len(theirs):
            return TensorShape(None)
        return TensorShape(a if a == b else None for a, b in zip(self.dims, theirs, strict=True))

    def num_elements(self) -> int | None:
        return math.prod(size or 0 for size in self) if self.is_fully_defined() else None

    def concatenate(self, other: Any) -> TensorShape:
        theirs = TensorShape(other).dims
        return TensorShape(None if self.dims is None or theirs is None else self.dims + theirs)

    __add__ = concatenate

    def __radd__(self, other: Any) -> TensorShape:
        return TensorShape(other).concatenate(self)

    def __iter__(self) -> Iterator[int | None]:
        return iter(self.as_list())

    def __len__(self) -> int:
        return len(self.as_list())

    def __bool__(self) -> bool:
        return self.dims is not None

    def __getitem__(self, index: int | slice) -> Any:
        found = None if self.dims is None else self.dims[index]
        return TensorShape(found) if isinstance(index, slice) else found

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, (TensorShape, tuple, list)):
            return NotImplemented
        return self.dims == (other.dims if isinstance(other, TensorShape) else tuple(other))

    def __hash__(self) -> int:
        return hash(self.dims)

    def __str__(self) -> str:
        return "<unknown>" if self.dims is None else str(self.dims)

    def __repr__(self) -> str:
        return f"TensorShape({None if self.dims is None else list(self.dims)})"


@dataclass(frozen=True, repr=False)
class Spec:
    """The spec of one leaf. `shape` and `dtype` take anything that describes one."""

    shape: Any = None
    dtype: Any = np.float32

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", TensorShape(self.shape))
        object.__setattr__(self, "dtype", as_dtype(self.dtype))

    def with_shape(self, shape: Any) -> Spec:
        return replace(self, shape=shape)

    def batched(self, size: int | None) -> Spec:
        return self.with_shape(TensorShape([size]).concatenate(self.shape))

    def unbatched(self) -> Spec:
        return self.with_shape(self.shape[1:])

    def without_sizes(self) -> Spec:
        rank = self.shape.rank
        return self.with_shape(None if rank is None else [None] * rank)

    def is_compatible_with(self, spec_or_value: Any) -> bool:
        """Whether a value could fit both this spec and the other, or whether this value fits."""
        other = spec_or_value if isinstance(spec_or_value, Spec) else spec_of(spec_or_value)
        is_alike = type(self) is type(other) and self.dtype == other.dtype
        return bool(is_alike and self.shape.is_compatible_with(other.shape))

    def __repr__(self) -> str:
        return f"{type(self).__name__}(shape={self.shape}, dtype={dtype_name(self.dtype)})"


@dataclass(frozen=True, repr=False)
class TensorSpec(Spec):
    """An array or a scalar."""

    name: str | None = field(default=None, compare=False)

    @classmethod
    def from_tensor(cls, tensor: Any, name: str | None = None) -> TensorSpec:
        array = to_array(tensor)
        return cls(array.shape, array.dtype, name)


@dataclass(frozen=True, repr=False)
class SparseTensorSpec(Spec):
    """A SparseTensor."""


@dataclass(frozen=True, repr=False)
class RaggedTensorSpec(Spec):
    """A RaggedTensor. With a `ragged_rank` of 0, an array whose batches are ragged."""

    ragged_rank: Any = None
    row_splits_dtype: Any = np.int64

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "row_splits_dtype", as_dtype(self.row_splits_dtype))
        if self.ragged_rank is None:
            object.__setattr__(self, "ragged_rank", len(self.shape) - 1)

    def batched(self, size: int | None) -> Spec:
        return replace(self, shape=super().batched(size).shape, ragged_rank=self.ragged_rank + 1)

    def unbatched(self) -> Spec:
        if not self.ragged_rank:
            return TensorSpec(self.shape[1:], self.dtype)
        return replace(self, shape=self.shape[1:], ragged_rank=self.ragged_rank - 1)


@dataclass(frozen=True)
class NoneTensorSpec(Spec):
    """A leaf that is None."""

    def batched(self, size: int | None) -> Spec:
        return self

    def __repr__(self) -> str:
        return "NoneTensorSpec()"


@dataclass(frozen=True, repr=False)
class TensorArraySpec(Spec):
    """A TensorArray. `shape` is that of each array in it."""

    dynamic_size: bool = False
    infer_shape: bool = True

    def batched(self, size: int | None) -> Spec:
        return TensorSpec([size], STRING)


@dataclass(frozen=True, repr=False, init=False)
class DatasetSpec(Spec):
    """A dataset that is an element of another. An `element_spec` of None is not known yet."""

    element_spec: Any = None

    def __init__(self, element_spec: Any, dataset_shape: Any = ()) -> None:
        super().__init__(dataset_shape, STRING)
        object.__setattr__(self, "element_spec", element_spec)

    def with_shape(self, shape: Any) -> Spec:
        return DatasetSpec(self.element_spec, shape)

    def without_sizes(self) -> Spec:
        return DatasetSpec(without_sizes(self.element_spec), super().without_sizes().shape)

    def __repr__(self) -> str:
        return f"DatasetSpec({self.element_spec!r}, {self.shape!r})"


def is_dataset(value: Any) -> bool:
    return hasattr(value, "_plan")


def spec_of(element: Any, learn: Any = None) -> Any:
    """The structure of specs that describes exactly this element.

    Datasets in it are asked for their specs only if a way to `learn` those is given.
    """

    def leaf_spec(leaf: Any) -> Spec:
        if leaf is None:
            return NoneTensorSpec()
        if isinstance(leaf, RaggedTensor):
            return RaggedTensorSpec(leaf.shape, leaf.dtype, leaf.ragged_rank, leaf.row_splits.dtype)
        if isinstance(leaf, SparseTensor):
            return SparseTensorSpec(leaf.shape, leaf.dtype)
        if isinstance(leaf, TensorArray):
            return TensorArraySpec(None, leaf.dtype, leaf.dynamic_size)
        if isinstance(leaf, np.ndarray) and leaf.size and is_dataset(leaf.flat[0]):
            return leaf_spec(leaf.flat[0]).with_shape(leaf.shape)
        if isinstance(leaf, (np.ndarray, np.generic)):
            return TensorSpec(leaf.shape, leaf.dtype)
        if is_dataset(leaf):
            return DatasetSpec(leaf._plan.spec(learn) if learn else None)
        return TensorSpec((), STRING)

    return map_structure(leaf_spec, element)


def without_sizes(specs: Any) -> Any:
    return map_structure(lambda spec: spec and spec.without_sizes(), specs)


def common_spec(first: Any, *others: Any, of: str = "datasets") -> Any:
    """The specs that describe the elements of all these. Only their shapes may differ."""

    def merge(ours: Any, theirs: Any) -> Any:
        if type(ours) is not type(theirs) and {type(ours), type(theirs)} <= _ARRAY_SPECS:
            ours, theirs = as_array_spec(ours), as_array_spec(theirs)
        if type(ours) is not type(theirs) or ours.dtype != theirs.dtype:
            raise InvalidArgumentError(f"{ours} is not {theirs}")
        shape = ours.shape.most_specific_compatible_shape(theirs.shape)
        if isinstance(ours, DatasetSpec):
            if ours.element_spec is None or theirs.element_spec is None:
                return DatasetSpec(None, shape)
            return DatasetSpec(common_spec(ours.element_spec, theirs.element_spec), shape)
        return ours.with_shape(shape)

    for other in others:
        try:
            first = map_structure(merge, first, other)
        except InvalidArgumentError as error:
            raise TypeError(
                f"the {of} must have the same structure and dtypes, but {error}"
            ) from None
    return first


_ARRAY_SPECS = {TensorSpec, RaggedTensorSpec}


def as_array_spec(spec: Any) -> Any:
    """A ragged spec with no ragged axis as that of the array which it describes."""
    is_array = isinstance(spec, RaggedTensorSpec) and not spec.ragged_rank
    return TensorSpec(spec.shape, spec.dtype) if is_array else spec
