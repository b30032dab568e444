"""`tf.ragged`."""

from ingest.tf.constants import ragged_constant
from ingest.tf.missing import missing_names

constant = ragged_constant

__getattr__ = missing_names(__name__)
