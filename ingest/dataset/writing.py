"""The method that writes a corpus."""

from __future__ import annotations

from ingest.dataset.base import DatasetBase


class Writing(DatasetBase):
    pass
