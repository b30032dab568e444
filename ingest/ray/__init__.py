"""TFRecord files in Ray Data, with no TensorFlow on any node."""

from ingest import extras

extras.require("ray.data", "ray")

from ingest.ray.cluster import run_on_cluster  # noqa: E402
from ingest.ray.reading import read_tfrecords  # noqa: E402
from ingest.ray.writing import write_tfrecords  # noqa: E402

__all__ = ["read_tfrecords", "run_on_cluster", "write_tfrecords"]
