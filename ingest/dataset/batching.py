"""The methods that group elements."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ingest.dataset.base import DatasetBase, dataset_of
from ingest.engine.node import check_count
from ingest.ops.batching import Batch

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
