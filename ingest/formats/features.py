"""What to take from an Example. These are checked when a parser is made from them."""

from __future__ import annotations

from collections.abc import Mapping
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


class RaggedFeature(NamedTuple):
    """Any number of values: an array for one record, a RaggedTensor for a batch."""

    dtype: Any
    value_key: str | None = None
    partitions: Any = ()
    row_splits_dtype: Any = np.int32
    validate: bool = False


Features: TypeAlias = Mapping[str, Any]
