"""What `tf.io` offers a user's function: parsing Examples, tensors, raw bytes and images."""

from ingest.formats.features import FixedLenSequenceFeature, SparseFeature
from ingest.parsing.examples import (
    parse_example,
    parse_sequence_example,
    parse_single_example,
    parse_single_sequence_example,
)

__all__ = [
    "FixedLenSequenceFeature",
    "SparseFeature",
    "parse_example",
    "parse_sequence_example",
    "parse_single_example",
    "parse_single_sequence_example",
]
