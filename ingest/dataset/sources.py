"""The static methods that start a dataset from values."""

from __future__ import annotations

import builtins
from typing import TYPE_CHECKING, Any

import numpy as np

from ingest.dataset.base import DatasetBase, dataset_of
from ingest.engine.node import check_count
from ingest.errors import InvalidArgumentError
from ingest.ops.sources import Range, Slices
from ingest.values.dtypes import as_dtype

if TYPE_CHECKING:
    from ingest.dataset import Dataset


class Sources(DatasetBase):
    @staticmethod
    def from_tensor_slices(tensors: Any, name: str | None = None) -> Dataset:
        """The slices along the first axis of an array, or of a tuple or dict of arrays.

        A list is one array: Python ints become int32, floats float32, and text bytes.
        """
        return dataset_of(Slices.of(tensors))

    @staticmethod
    def range(*args: int, output_type: Any = np.int64, name: str | None = None) -> Dataset:
        """The numbers of Python's `range(*args)`."""
        bounds = [check_count("a range's bound", bound, None) for bound in args]
        if not 1 <= len(bounds) <= 3 or bounds[2:] == [0]:
            raise InvalidArgumentError(
                "range takes a stop, or a start, a stop and a step other than 0"
            )
        return dataset_of(Range(builtins.range(*bounds), as_dtype(output_type)))
