"""The methods that keep elements for later passes."""

from __future__ import annotations

from ingest.dataset.base import DatasetBase


class Caching(DatasetBase):
    pass
