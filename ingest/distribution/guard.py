"""Refusing to give the whole of a dataset to each worker of PyTorch's own DataLoader."""

from __future__ import annotations

import os
import sys
from typing import Any

from ingest.engine.node import Node
from ingest.errors import FailedPreconditionError
from ingest.ops.selecting import Shard

ADVICE = "for PyTorch, use ingest.torch.DataLoader(dataset) in place of torch's DataLoader"

# The last process in which shard or distribute was called. A forked child has another id.
_splitting_process: int | None = None


def note_split(plan: Node | None = None) -> None:
    """Record that this process splits a dataset, unless `plan` is some other operator."""
    global _splitting_process
    if plan is None or type(plan) is Shard:
        _splitting_process = os.getpid()


def check_worker() -> None:
    """Raise in one of several workers that each run an IterableDataset, if none splits it."""
    # The module may be loaded only in part, or not at all.
    loading: Any = sys.modules.get("torch.utils.data")
    worker = getattr(loading, "get_worker_info", lambda: None)()
    if not worker or worker.num_workers < 2 or _splitting_process == os.getpid():
        return
    if isinstance(worker.dataset, loading.IterableDataset):
        raise FailedPreconditionError(
            f"each of the {worker.num_workers} workers of this loader would give every element; "
            f"{ADVICE}. Or call dataset.shard(worker.num_workers, worker.id) in __iter__, before "
            "any shuffle; shard(1, 0) says that this worker has its own data already"
        )


def add_advice(error: Exception) -> None:
    if "torch.utils.data" in sys.modules:
        error.add_note(f"If PyTorch asked: {ADVICE}")
