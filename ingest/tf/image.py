"""`tf.image`, of which there is decoding."""

from ingest import decode_image as decode_image
from ingest import decode_jpeg as decode_jpeg
from ingest import decode_png as decode_png
from ingest.tf.missing import missing_names

__getattr__ = missing_names(__name__)
