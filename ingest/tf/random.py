"""`tf.random`, of which there is the seed for shuffles."""

from ingest import set_seed as set_seed
from ingest.tf.missing import missing_names

__getattr__ = missing_names(__name__)
