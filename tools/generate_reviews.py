"""Write the made-up corpus in `fixtures/reviews/`. Needs TensorFlow, so that it is TensorFlow's."""

from __future__ import annotations

import random
from pathlib import Path

import tensorflow as tf

FOLDER = Path(__file__).resolve().parent.parent / "fixtures" / "reviews"
SHARDS, RECORDS_PER_SHARD = 4, 25


def review(number: int, rng: random.Random) -> bytes:
    example = tf.train.Example()
    features = example.features.feature
    features["label"].int64_list.value.append(rng.randrange(2))
    features["score"].float_list.value.append(rng.randrange(2, 11) / 2)
    features["title"].bytes_list.value.append(b"review %d" % number)
    features["ids"].int64_list.value.extend(rng.sample(range(1000), rng.randrange(1, 6)))
    return example.SerializeToString(deterministic=True)


if __name__ == "__main__":
    rng = random.Random(0)
    for shard in range(SHARDS):
        with tf.io.TFRecordWriter(str(FOLDER / f"train-{shard:05}-of-{SHARDS:05}")) as writer:
            for index in range(RECORDS_PER_SHARD):
                writer.write(review(shard * RECORDS_PER_SHARD + index, rng))
