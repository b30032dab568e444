"""Converting between TFRecord files and other formats.

A conversion has phases: survey each file, scatter rows if they are to be shuffled, write shards,
and commit. Each phase but the last is a list of picklable units, which a `Runner` carries out.
"""

from ingest.convert.conversion import Result, convert
from ingest.engine.runners import Runner

__all__ = ["Result", "Runner", "convert"]
