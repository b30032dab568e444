"""The Dataset class: one short method for each operator, a family to a file."""

from __future__ import annotations

from ingest.dataset.batching import Batching
from ingest.dataset.caching import Caching
from ingest.dataset.combining import Combining
from ingest.dataset.consuming import Consuming
from ingest.dataset.examples import Examples
from ingest.dataset.files import Files
from ingest.dataset.grouping import Grouping
from ingest.dataset.sessions import Sessions
from ingest.dataset.sources import Sources
from ingest.dataset.training import Training
from ingest.dataset.transformations import Transformations
from ingest.dataset.writing import Writing
from ingest.engine.nested import allow_storing
from ingest.ops.batching import Batch
from ingest.ops.combining import Zip
from ingest.ops.sequence import Skip, Take
from ingest.ops.sources import Constant, Slices


class Dataset(
    Sources,
    Files,
    Examples,
    Transformations,
    Batching,
    Grouping,
    Combining,
    Consuming,
    Sessions,
    Caching,
    Writing,
    Training,
):
    """A recipe for a sequence of elements. Building one reads nothing, and changes no other."""


allow_storing(Dataset, Slices, Constant, Batch, Zip, Take, Skip)
