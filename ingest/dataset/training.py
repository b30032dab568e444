"""The methods for training: global shuffling and splitting over ranks."""

from __future__ import annotations

from ingest.dataset.base import DatasetBase


class Training(DatasetBase):
    pass
