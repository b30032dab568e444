"""Write 40 numeric features from arrays."""

from __future__ import annotations

import functools
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import ingest
from tools.benchmark import corpora
from tools.benchmark.digest import digest_batches
from tools.benchmark.workloads import Spelling, Workload
from tools.benchmark.workloads.reading import NUMERIC, features

ROWS = 50_000
Arrays = dict[str, np.ndarray]


@corpora.corpus
def numeric_arrays(folder: Path, rng: np.random.Generator) -> None:
    ints = {name: (10 ** rng.uniform(0, 6, ROWS)).astype(np.int64) for name in corpora.INT_NAMES}
    floats = {name: rng.normal(size=ROWS).astype(np.float32) for name in corpora.FLOAT_NAMES}
    np.savez(folder / "arrays.npz", **ints, **floats)


@functools.cache
def load(folder: Path) -> Arrays:
    with np.load(folder / "arrays.npz") as arrays:
        return dict(arrays)


def writing(write: Callable[[Arrays, Path], object]) -> Spelling:
    """A job that yields the folder that it wrote, and then removes it."""

    def run(folder: Path) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(dir=folder) as target:
            write(load(folder), Path(target))
            yield Path(target)

    return run


def read_back(folders: Iterable[Path]) -> tuple[int, Any]:
    return digest_batches(
        batch
        for folder in folders
        for batch in ingest.TFRecordDataset(folder / "data-*").parse(features(NUMERIC)).batch(1024)
    )


def ours(arrays: Arrays, target: Path) -> None:
    ingest.Dataset.from_tensor_slices(arrays).write(target)


def example_loop(arrays: Arrays, target: Path) -> None:
    import tensorflow as tf

    train = tf.train

    def feature(value: float) -> Any:
        if isinstance(value, int):
            return train.Feature(int64_list=train.Int64List(value=[value]))
        return train.Feature(float_list=train.FloatList(value=[value]))

    with tf.io.TFRecordWriter(str(target / "data-0")) as writer:
        for row in zip(*(array.tolist() for array in arrays.values()), strict=True):
            values = dict(zip(arrays, map(feature, row), strict=True))
            writer.write(train.Example(features=train.Features(feature=values)).SerializeToString())


def one_message_refilled(arrays: Arrays, target: Path) -> None:
    """Far from usual, but the fastest that protobuf allows: no message is made in the loop."""
    import tensorflow as tf

    example, lists = tf.train.Example(), []
    for name, array in arrays.items():
        feature = example.features.feature[name]
        lists.append((feature.int64_list if array.dtype == np.int64 else feature.float_list).value)
        lists[-1].append(0)
    with tf.io.TFRecordWriter(str(target / "data-0")) as writer:
        for row in zip(*(array.tolist() for array in arrays.values()), strict=True):
            for values, value in zip(lists, row, strict=True):
                values[0] = value
            writer.write(example.SerializeToString())


WORKLOADS = [
    Workload(name, numeric_arrays, writing(ours), {spelling: writing(peer)}, target, read_back)
    for name, spelling, peer, target in [
        ("numeric", "Example loop", example_loop, 30),
        ("numeric-tuned-peer", "one message refilled", one_message_refilled, 1),
    ]
]
