"""Datasets as PyTorch tensors, for one process or the ranks of a job."""

from ingest.extras import require

require("torch", "torch")

from ingest.torch.loader import DataLoader  # noqa: E402
from ingest.torch.tensors import Ragged  # noqa: E402

__all__ = ["DataLoader", "Ragged"]
