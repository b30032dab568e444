"""Records of shapes that the main workloads lack: wide, sparse, nested, long, huge and few."""

from __future__ import annotations

import functools
import json
import os
from collections import namedtuple
from collections.abc import Callable, Iterable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

import ingest
from ingest.formats.protos.example_pb2 import SequenceExample
from tools.benchmark import corpora
from tools.benchmark.digest import digest_batches
from tools.benchmark.workloads import Spelling, Workload
from tools.benchmark.workloads.reading import NUMERIC, Shapes, features

# Given TensorFlow, a dataset of records and a `num_parallel_calls`, makes the batches.
Stages = Callable[[Any, Any, int | None], Any]
# Given `ingest` or `tf.io`, makes the arguments of `parse`.
Specs = Callable[[Any], list[dict[str, Any]]]
Sparse = namedtuple("Sparse", "indices values dense_shape")
Ragged = namedtuple("Ragged", "values row_splits")

CORPUS = os.environ.get("INGEST_CORPUS")
WIDE: Shapes = {f"feature_{i}": ([], "float32" if i % 2 else "int64") for i in range(1_000)}
OPTIONAL = dict(list(WIDE.items())[:200])


def tf_peers(stages: Stages) -> dict[str, Spelling]:
    """`stages` over the records of all files, and over those of each file in parallel."""

    def run(is_per_file: bool, folder: Path) -> Iterable[Any]:
        import tensorflow as tf

        names, auto = corpora.files(folder), tf.data.AUTOTUNE
        read = functools.partial(tf.data.TFRecordDataset, buffer_size=1 << 20)
        if is_per_file:
            dataset = tf.data.Dataset.from_tensor_slices(names).interleave(
                lambda name: stages(tf, read(name), None), 4, 1, auto, deterministic=False
            )
        else:
            dataset = stages(tf, read(names), auto)
        return dataset.prefetch(auto).as_numpy_iterator()

    return {
        "parallel map": functools.partial(run, False),
        "whole-file interleave": functools.partial(run, True),
    }


def components(value: Any) -> Any:
    """`as_numpy_iterator` would go through a sparse or ragged tensor row by row."""
    if hasattr(value, "dense_shape"):
        return Sparse(value.indices, value.values, value.dense_shape)
    if hasattr(value, "row_splits"):
        return Ragged(components(value.values), value.row_splits)
    return value


def digest_uneven(batches: Iterable[Any]) -> tuple[int, int]:
    """Takes sparse values, which the digest sees as ragged ones, and empty dicts."""

    def plain(value: Any) -> Any:
        if hasattr(value, "dense_shape"):
            splits = np.searchsorted(value.indices[:, 0], np.arange(value.dense_shape[0] + 1))
            return SimpleNamespace(values=value.values, row_splits=splits)
        if hasattr(value, "row_splits"):
            return SimpleNamespace(values=plain(value.values), row_splits=value.row_splits)
        if isinstance(value, dict):
            return {name: plain(child) for name, child in value.items()}
        return tuple(plain(part) for part in value if part) if type(value) is tuple else value

    return digest_batches(map(plain, batches))


def parsed(name: str, data: Any, specs: Specs, batch: int) -> Workload:
    def ours(folder: Path) -> Iterable[Any]:
        return ingest.TFRecordDataset(folder / "part-*").parse(*specs(ingest)).batch(batch)

    def stages(tf: Any, records: Any, calls: int | None) -> Any:
        given = specs(tf.io)
        parse = tf.io.parse_example if len(given) == 1 else tf.io.parse_sequence_example
        return records.batch(batch).map(
            lambda strings: tf.nest.map_structure(components, parse(strings, *given)), calls
        )

    return Workload(name, data, ours, tf_peers(stages), 2, digest_uneven)


def fixed(shapes: Shapes) -> Specs:
    return lambda io: [features(shapes, io)]


def repeated(folder: Path, records: list[bytes], count: int, shards: int = 4) -> None:
    """Write `count` records in all, going round `records`."""
    share = range(count // shards)
    corpora.write_shards(folder, lambda: (records[i % len(records)] for i in share), shards)


def _scalars(names: Iterable[str], rng: np.random.Generator) -> bytes:
    draws = {"int64": lambda: int(rng.integers(100_000)), "float32": lambda: rng.normal()}
    return corpora.example({name: [draws[WIDE[name][1]]()] for name in names}, rng)


@corpora.corpus
def wide(folder: Path, rng: np.random.Generator) -> None:
    repeated(folder, [_scalars(WIDE, rng) for _ in range(200)], 8_192)


@corpora.corpus
def mostly_missing(folder: Path, rng: np.random.Generator) -> None:
    """Each record has 10 of 200 features."""
    chosen = (rng.choice(list(OPTIONAL), 10, replace=False).tolist() for _ in range(5_000))
    repeated(folder, [_scalars(names, rng) for names in chosen], 80_000)


@corpora.corpus
def sequences(folder: Path, rng: np.random.Generator) -> None:
    def make() -> bytes:
        message = SequenceExample()
        message.context.feature["label"].int64_list.value.append(int(rng.integers(1000)))
        lists = message.feature_lists.feature_list
        for _ in range(50):
            lists["token"].feature.add().int64_list.value.append(int(rng.integers(50_000)))
            lists["frame"].feature.add().float_list.value.extend(rng.normal(size=8).tolist())
            tags = rng.integers(100, size=rng.integers(4)).tolist()
            lists["tags"].feature.add().int64_list.value.extend(tags)
        return message.SerializeToString()

    repeated(folder, [make() for _ in range(1_000)], 60_000)


def sequence_specs(io: Any) -> list[dict[str, Any]]:
    lists = {
        "token": io.FixedLenSequenceFeature([], "int64"),
        "frame": io.FixedLenSequenceFeature([8], "float32"),
        "tags": io.RaggedFeature("int64"),
    }
    return [{"label": io.FixedLenFeature([], "int64")}, lists]


@corpora.corpus
def long_floats(folder: Path, rng: np.random.Generator) -> None:
    lists = (rng.normal(size=16_000).tolist() for _ in range(100))
    repeated(folder, [corpora.example({"audio": values}, rng) for values in lists], 10_000)


@corpora.corpus
def negative(folder: Path, rng: np.random.Generator) -> None:
    """A negative integer takes ten bytes. Here half of them are, in no pattern."""
    lists = rng.integers(-1000, 1000, (2_000, 256)).tolist()
    repeated(folder, [corpora.example({"deltas": values}, rng) for values in lists], 160_000)


@corpora.corpus
def huge(folder: Path, rng: np.random.Generator) -> None:
    repeated(folder, [corpora.example({"volume": [rng.bytes(100_000_000)]}, rng)], 4, shards=2)


@corpora.corpus
def few(folder: Path, rng: np.random.Generator) -> None:
    records = ingest.TFRecordDataset(corpora.files(corpora.numeric(folder.parent)))
    repeated(folder, list(records.take(100)), 100, shards=1)


def real_workloads(source: Path) -> list[Workload]:
    """Files that other projects wrote, repeated. The folder is the one that the tests take."""

    def data(name: str, paths: list[str], size: float) -> Callable[[Path], Path]:
        def fill(folder: Path, _: Any) -> None:
            records = list(ingest.TFRecordDataset([source / path for path in paths]))
            repeated(folder, records, int(size * len(records) / sum(map(len, records))))

        fill.__name__ = f"real_{name}"
        return corpora.corpus(fill)

    def inferred(name: str, path: str, size: float, batch: int) -> Workload:
        schema = functools.cache(lambda: ingest.infer_schema(source / path))

        def declared(io: Any, feature: Any) -> Any:
            if isinstance(feature, ingest.FixedLenFeature):
                return io.FixedLenFeature(feature.shape, feature.dtype)
            return io.RaggedFeature(feature.dtype)

        def specs(io: Any) -> list[dict[str, Any]]:
            return [{key: declared(io, feature) for key, feature in schema().items()}]

        return parsed(f"real-{name}", data(name, [path], size), specs, batch)

    manifest = json.loads((source / "manifest.json").read_text("utf-8"))
    episodes = "octo-models-octo/bridge_dataset/1.0.0/bridge_dataset-train.tfrecord-00000-of-00001"
    return [
        Workload(
            "real-all-1GB",
            data("all", [entry["file"] for entry in manifest], 1e9),
            lambda folder: ingest.TFRecordDataset(folder / "part-*").batch(1024),
            tf_peers(lambda tf, records, calls: records.batch(1024)),
            2,
        ),
        inferred("taxi", "tensorflow-tfx/data_tfrecord-00000-of-00012.gz", 1e8, 1024),
        inferred("vectors", "linkedin-gdmix/test.tfrecord", 2e8, 1024),
        inferred("poses", "google-research-tensor2robot/pose_env_test_data.tfrecord", 4e8, 256),
        inferred("episodes", episodes, 5e8, 8),
    ]


WORKLOADS = [
    parsed("1000-features", wide, fixed(WIDE), 1024),
    parsed("3-of-1000-features", wide, fixed(dict(list(WIDE.items())[::400])), 256),
    parsed(
        "missing-with-defaults",
        mostly_missing,
        lambda io: [{name: io.FixedLenFeature(*shape, 0) for name, shape in OPTIONAL.items()}],
        1024,
    ),
    parsed(
        "missing-as-sparse",
        mostly_missing,
        lambda io: [{name: io.VarLenFeature(dtype) for name, (_, dtype) in OPTIONAL.items()}],
        1024,
    ),
    parsed("sequence-examples", sequences, sequence_specs, 256),
    parsed("long-floats", long_floats, fixed({"audio": ([16_000], "float32")}), 32),
    parsed("negative-integers", negative, fixed({"deltas": ([256], "int64")}), 256),
    parsed("100MB-records", huge, fixed({"volume": ([], "string")}), 1),
    parsed("100-records", few, fixed(NUMERIC), 32),
    *(real_workloads(Path(CORPUS)) if CORPUS else []),
]
