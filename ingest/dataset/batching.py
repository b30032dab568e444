"""The methods that group elements."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ingest.dataset.base import DatasetBase, dataset_of
from ingest.engine.node import check_count
from ingest.engine.probing import known_spec
from ingest.errors import InvalidArgumentError
from ingest.ops.batching import Batch
from ingest.ops.unbatching import Rebatch, Unbatch
from ingest.ops.uneven import PaddedBatch, RaggedBatch, SparseBatch
from ingest.values.dtypes import as_dtype
from ingest.values.padding import Padding, as_padded_shape
from ingest.values.structure import is_nested

if TYPE_CHECKING:
    from ingest.dataset import Dataset


class Batching(DatasetBase):
    def batch(
        self,
        batch_size: int,
        drop_remainder: bool = False,
        num_parallel_calls: int | None = None,
        deterministic: bool | None = None,
        name: str | None = None,
    ) -> Dataset:
        """Stack each `batch_size` elements along a new first axis. The last batch may be short."""
        size = check_count("batch_size", batch_size)
        return dataset_of(Batch(self._plan, size, bool(drop_remainder)))

    def padded_batch(
        self,
        batch_size: int,
        padded_shapes: Any = None,
        padding_values: Any = None,
        drop_remainder: bool = False,
        name: str | None = None,
    ) -> Dataset:
        """Batch arrays of uneven shapes, padding each axis at its end.

        `padded_shapes` has the element's structure. A size of None or -1, the default, is the
        longest in the batch; an element longer than a given size is an error. `padding_values`
        is one scalar or one for each leaf, and defaults to 0, False or b''.
        """
        size = check_count("batch_size", batch_size)
        padding = Padding(padded_shapes, padding_values).checked(known_spec(self._plan))
        return dataset_of(PaddedBatch(self._plan, size, bool(drop_remainder), padding))

    def ragged_batch(
        self,
        batch_size: int,
        drop_remainder: bool = False,
        row_splits_dtype: Any = np.int64,
        name: str | None = None,
    ) -> Dataset:
        """Batch arrays of uneven shapes into RaggedTensors.

        A leaf whose sizes are all declared stays dense. Behind a Python function, none are.
        """
        size, dtype = check_count("batch_size", batch_size), as_dtype(row_splits_dtype)
        if dtype not in (np.int32, np.int64):
            raise InvalidArgumentError(f"row_splits_dtype must be int32 or int64, not {dtype}")
        specs = known_spec(self._plan)
        return dataset_of(RaggedBatch(self._plan, size, bool(drop_remainder), dtype, specs))

    def sparse_batch(self, batch_size: int, row_shape: Any, name: str | None = None) -> Dataset:
        """Batch arrays of uneven shapes into a SparseTensor whose rows have `row_shape`.

        A size of None or -1 is the longest in the batch.
        """
        if is_nested(known_spec(self._plan)):
            raise TypeError("sparse_batch takes elements that are one array each")
        size = check_count("batch_size", batch_size)
        return dataset_of(SparseBatch(self._plan, size, False, as_padded_shape(row_shape)))

    def unbatch(self, name: str | None = None) -> Dataset:
        """The slices of each element along its first axis."""
        return dataset_of(Unbatch.of(self._plan))

    def rebatch(
        self,
        batch_size: int | Sequence[int],
        drop_remainder: bool = False,
        name: str | None = None,
    ) -> Dataset:
        """Regroup batches into batches of another size, or of a list of sizes taken in turn."""
        sizes = tuple(check_count("batch_size", size) for size in np.ravel(batch_size))
        check_count("the number of batch sizes", len(sizes))
        return dataset_of(Rebatch(Unbatch.of(self._plan), sizes, bool(drop_remainder)))
