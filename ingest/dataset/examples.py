"""The method that parses Examples."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ingest.dataset.base import DatasetBase, dataset_of
from ingest.formats.example import ExampleParser
from ingest.formats.features import Features
from ingest.ops.parse import Parse

if TYPE_CHECKING:
    from ingest.dataset import Dataset


class Examples(DatasetBase):
    def parse(self, features: Features) -> Dataset:
        """Parse serialized Examples into dicts, on all cores. It works before or after `batch`."""
        return dataset_of(Parse(self._plan, ExampleParser(features)))
