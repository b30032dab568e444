"""`tf.sparse`."""

from ingest import SparseTensor as SparseTensor
from ingest import to_dense as to_dense
from ingest.tf.missing import missing_names

__getattr__ = missing_names(__name__)
