"""The Dataset class: one short method for each operator, a family to a file."""

from __future__ import annotations

from ingest.dataset.batching import Batching
from ingest.dataset.examples import Examples
from ingest.dataset.files import Files
from ingest.dataset.sources import Sources
from ingest.dataset.transformations import Transformations


class Dataset(Sources, Files, Examples, Transformations, Batching):
    """A recipe for a sequence of elements. Building one reads nothing, and changes no other."""
