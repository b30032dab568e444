"""`tf.io`."""

from ingest import FixedLenFeature as FixedLenFeature
from ingest import FixedLenSequenceFeature as FixedLenSequenceFeature
from ingest import RaggedFeature as RaggedFeature
from ingest import SparseFeature as SparseFeature
from ingest import TFRecordCompressionType as TFRecordCompressionType
from ingest import TFRecordOptions as TFRecordOptions
from ingest import TFRecordWriter as TFRecordWriter
from ingest import VarLenFeature as VarLenFeature
from ingest import decode_csv as decode_csv
from ingest import decode_image as decode_image
from ingest import decode_jpeg as decode_jpeg
from ingest import decode_png as decode_png
from ingest import decode_raw as decode_raw
from ingest import parse_example as parse_example
from ingest import parse_sequence_example as parse_sequence_example
from ingest import parse_single_example as parse_single_example
from ingest import parse_single_sequence_example as parse_single_sequence_example
from ingest import parse_tensor as parse_tensor
from ingest import read_file as read_file
from ingest import serialize_tensor as serialize_tensor
from ingest.tf.missing import missing_names

__getattr__ = missing_names(__name__)
