"""`tf.experimental`."""

from ingest import Optional as Optional
from ingest.tf.missing import missing_names

__getattr__ = missing_names(__name__)
