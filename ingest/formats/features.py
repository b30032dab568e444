"""What to take from an Example. These are checked when a parser is made from them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np


class FixedLenFeature(NamedTuple):
    """An array of one `shape`. `default_value` stands in when the feature is absent."""

    shape: Any
    dtype: Any
    default_value: Any = None


class VarLenFeature(NamedTuple):
    """Any number of values, as a SparseTensor."""

    dtype: Any


class FixedLenSequenceFeature(NamedTuple):
    """Any number of steps of one `shape`. A batch is padded with `default_value`, or 0 or b''."""

    shape: Any
    dtype: Any
    allow_missing: bool = False
    default_value: Any = None


class SparseFeature(NamedTuple):
    """A SparseTensor of shape `size`, from a feature of values and one of indices for each axis."""

    index_key: Any
    value_key: str
    dtype: Any
    size: Any
    already_sorted: bool = False


@dataclass(frozen=True)
class KeyedPartition:
    """A partition that is stored in the int64 feature `key`."""

    key: str


class RowSplits(KeyedPartition):
    """Where each row starts, and where the last one stops."""


class RowLengths(KeyedPartition):
    """The length of each row."""


class RowStarts(KeyedPartition):
    """Where each row starts."""


class RowLimits(KeyedPartition):
    """Where each row stops."""


class ValueRowIds(KeyedPartition):
    """The row of each value."""


@dataclass(frozen=True)
class UniformRowLength:
    """Rows that all have one length."""

    length: int


class RaggedFeature(NamedTuple):
    """Any number of values: an array for one record, a RaggedTensor for a batch.

    Each of `partitions`, outermost first, adds an axis. They are checked whatever `validate` says.
    """

    dtype: Any
    value_key: str | None = None
    partitions: Any = ()
    row_splits_dtype: Any = np.int32
    validate: bool = False


# As in TensorFlow, these are reached as `RaggedFeature.RowLengths`. A NamedTuple cannot nest them.
for _partition in (RowSplits, RowLengths, RowStarts, RowLimits, ValueRowIds, UniformRowLength):
    setattr(RaggedFeature, _partition.__name__, _partition)

Features: TypeAlias = Mapping[str, Any]
