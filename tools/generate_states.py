"""Write the sample saved states that every later version must be able to go on from.

Run it from the root of the checkout. It adds the missing samples, and replaces none.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from pathlib import Path

import numpy as np

import ingest
from ingest import Dataset

FOLDER = Path("fixtures/states-v1")
TAKEN = 3
SHARDS = "fixtures/reviews/train-*"


def numbers() -> Dataset:
    return Dataset.range(23)


def ratings(records: Dataset) -> Dataset:
    return records.parse({"label": ingest.FixedLenFeature([], "int64")})


PIPELINES: dict[str, Callable[[], Dataset]] = {
    "slices": lambda: Dataset.from_tensor_slices({"x": np.arange(9), "y": list("abcdefghi")}),
    "generator": lambda: Dataset.from_generator(lambda: range(9), "int64"),
    "map-filter": lambda: numbers().map(lambda i: i * i, 2).filter(lambda i: i % 3 > 0),
    "take-skip-shard": lambda: numbers().skip(2).take(19).shard(2, 1),
    "shuffle-repeat": lambda: numbers().shuffle(8, seed=1).repeat(2).batch(9).prefetch(2),
    "interleave": lambda: Dataset.range(5).interleave(Dataset.range, 3, 2),
    "flat-map": lambda: Dataset.range(6).flat_map(Dataset.range),
    "padded": lambda: numbers().map(lambda i: np.arange(i % 4)).padded_batch(3),
    "unbatch": lambda: numbers().batch(5).unbatch().enumerate(),
    "rebatch": lambda: numbers().batch(5).rebatch(2),
    "window": lambda: numbers().window(3, 2).flat_map(lambda window: window.batch(3)),
    "scan-unique": lambda: numbers().scan(0, lambda total, i: (total + i, total % 7)).unique(),
    "concatenate": lambda: Dataset.range(2).concatenate(numbers()).ignore_errors(),
    "sample": lambda: Dataset.sample_from_datasets([numbers(), Dataset.range(50, 60)], seed=2),
    "buckets": lambda: (
        numbers().map(lambda i: np.arange(i % 5)).bucket_by_sequence_length(len, [3], [2, 3])
    ),
    "cache": lambda: numbers().shuffle(5, seed=3).cache().repeat(2),
    "global-shuffle": lambda: numbers().global_shuffle(4),
    "distribute": lambda: Dataset.range(25).shuffle(5, seed=5).batch(3).distribute(2, 1),
    "records": lambda: ratings(ingest.TFRecordDataset(SHARDS)).batch(20),
    "training": lambda: (
        ratings(Dataset.list_files(SHARDS, seed=0).interleave(ingest.TFRecordDataset, 2))
        .shuffle(20, seed=0)
        .batch(4)
        .distribute(3, 2)
    ),
}


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    for name, build in PIPELINES.items():
        if (path := FOLDER / f"{name}.state").exists():
            continue
        with iter(build()) as iterator:
            list(itertools.islice(iterator, TAKEN))
            path.write_bytes(iterator.get_state())


if __name__ == "__main__":
    main()
