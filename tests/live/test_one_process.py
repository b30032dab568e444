"""TensorFlow and ingest share a process, though each brings Example messages and an LLVM."""

import pytest
from support import FIXTURES, python

PROGRAM = """
import sys


def with_ingest():
    import ingest

    records = ingest.TFRecordDataset(sys.argv[1])
    (batch,) = records.parse({"label": ingest.FixedLenFeature([], "int64")}).batch(100)
    return batch["label"].tolist(), ingest.Example.FromString(next(iter(records)))


def with_tensorflow():
    import tensorflow as tf

    (records,) = tf.data.TFRecordDataset(sys.argv[1]).batch(100)
    batch = tf.io.parse_example(records, {"label": tf.io.FixedLenFeature([], tf.int64)})
    labels = tf.function(tf.abs, jit_compile=True)(batch["label"])
    return labels.numpy().tolist(), tf.train.Example.FromString(records[0].numpy())


results = [globals()[f"with_{library}"]() for library in sys.argv[2:]]
for labels, message in results:
    print(labels, message.SerializeToString(deterministic=True).hex())
"""


@pytest.mark.parametrize("order", ["ingest tensorflow ingest", "tensorflow ingest tensorflow"])
def test_either_may_come_first(tensorflow, order, tmp_path):
    path = FIXTURES / "reviews/train-00000-of-00004"
    done = python("-c", PROGRAM, path, *order.split(), env={"NUMBA_CACHE_DIR": str(tmp_path)})
    assert done.returncode == 0, done.stderr
    first, second, third = done.stdout.splitlines()
    assert first == second == third
