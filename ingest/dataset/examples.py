"""The method that parses Examples."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ingest.dataset.base import DatasetBase, dataset_of
from ingest.formats.example import ExampleParser, SequenceParser
from ingest.formats.features import Features
from ingest.ops.inference import Inference
from ingest.ops.parse import Parse

if TYPE_CHECKING:
    from ingest.dataset import Dataset


class Examples(DatasetBase):
    def parse(
        self, features: Features | None = None, sequence_features: Features | None = None
    ) -> Dataset:
        """Parse serialized Examples into dicts, on all cores. It works before or after `batch`.

        With `sequence_features`, the records are SequenceExamples and each element is
        (context, feature lists, lengths). With no arguments, features are inferred from the first
        10,000 records, and a later record that they do not cover in full is an error.
        """
        if sequence_features is not None:
            return dataset_of(Parse(self._plan, SequenceParser(features, sequence_features)))
        parser = Inference(self._plan) if features is None else ExampleParser(features)
        return dataset_of(Parse(self._plan, parser))
