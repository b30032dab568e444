"""`tf.data`."""

from ingest import AUTOTUNE as AUTOTUNE
from ingest import Dataset as Dataset
from ingest import FixedLengthRecordDataset as FixedLengthRecordDataset
from ingest import Options as Options
from ingest import TextLineDataset as TextLineDataset
from ingest import TFRecordDataset as TFRecordDataset
from ingest.dataset.options import ThreadingOptions as ThreadingOptions
from ingest.engine.iterator import DatasetIterator
from ingest.tf.data import experimental as experimental
from ingest.tf.data.experimental import INFINITE_CARDINALITY as INFINITE_CARDINALITY
from ingest.tf.data.experimental import UNKNOWN_CARDINALITY as UNKNOWN_CARDINALITY
from ingest.tf.missing import missing_names
from ingest.values.specs import DatasetSpec as DatasetSpec

Iterator = NumpyIterator = DatasetIterator

__getattr__ = missing_names(__name__)
