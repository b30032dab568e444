"""`tf.train`, of which there are the messages."""

from ingest.formats.protos.example_pb2 import BytesList as BytesList
from ingest.formats.protos.example_pb2 import Example as Example
from ingest.formats.protos.example_pb2 import Feature as Feature
from ingest.formats.protos.example_pb2 import FeatureList as FeatureList
from ingest.formats.protos.example_pb2 import FeatureLists as FeatureLists
from ingest.formats.protos.example_pb2 import Features as Features
from ingest.formats.protos.example_pb2 import FloatList as FloatList
from ingest.formats.protos.example_pb2 import Int64List as Int64List
from ingest.formats.protos.example_pb2 import SequenceExample as SequenceExample
from ingest.tf.missing import missing_names

__getattr__ = missing_names(__name__)
