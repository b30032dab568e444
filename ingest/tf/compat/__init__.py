"""`tf.compat`."""

from ingest.tf.compat import v1 as v1
from ingest.tf.missing import missing_names

__getattr__ = missing_names(__name__)
