"""`tf.compat`."""

from ingest.tf.compat import v1 as v1
from ingest.tf.missing import missing_names


def as_bytes(bytes_or_text: bytes | str, encoding: str = "utf-8") -> bytes:
    return bytes_or_text.encode(encoding) if isinstance(bytes_or_text, str) else bytes_or_text


def as_str(bytes_or_text: bytes | str, encoding: str = "utf-8") -> str:
    return bytes_or_text if isinstance(bytes_or_text, str) else bytes_or_text.decode(encoding)


as_text = as_str

__getattr__ = missing_names(__name__)
