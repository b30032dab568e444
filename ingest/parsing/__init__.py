"""What `tf.io` offers a user's function: parsing Examples, CSV, tensors, raw bytes and images."""

from ingest.formats.features import FixedLenSequenceFeature, SparseFeature
from ingest.parsing.csv import decode_csv
from ingest.parsing.examples import (
    parse_example,
    parse_sequence_example,
    parse_single_example,
    parse_single_sequence_example,
)
from ingest.parsing.files import read_file
from ingest.parsing.images import decode_image, decode_jpeg, decode_png
from ingest.parsing.tensors import decode_raw, parse_tensor, serialize_tensor, to_dense

__all__ = [
    "FixedLenSequenceFeature",
    "SparseFeature",
    "decode_csv",
    "decode_image",
    "decode_jpeg",
    "decode_png",
    "decode_raw",
    "parse_example",
    "parse_sequence_example",
    "parse_single_example",
    "parse_single_sequence_example",
    "parse_tensor",
    "read_file",
    "serialize_tensor",
    "to_dense",
]
