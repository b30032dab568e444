"""Read, verify, parse and batch."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import ingest
from tools.benchmark import corpora
from tools.benchmark.workloads import Spelling, Workload

Shapes = dict[str, tuple[list[int], str]]

NUMERIC: Shapes = {name: ([], "int64") for name in corpora.INT_NAMES} | {
    name: ([], "float32") for name in corpora.FLOAT_NAMES
}
STRINGS: Shapes = {
    name: NUMERIC[name] for name in corpora.INT_NAMES[:7] + corpora.FLOAT_NAMES[:7]
} | {name: ([], "string") for name in corpora.STRING_NAMES}
TOKENS: Shapes = {"inputs": ([512], "int64"), "targets": ([512], "int64")}
IMAGES: Shapes = {"image": ([], "string"), "label": ([], "int64")}


def features(shapes: Shapes, io: Any = ingest) -> dict[str, Any]:
    return {name: io.FixedLenFeature(*shape) for name, shape in shapes.items()}


def tf_spellings(
    shapes: Shapes | None,
    batch: int,
    *,
    reader: str = "TFRecordDataset",
    compression: str = "",
    shuffle: int = 0,
) -> dict[str, Spelling]:
    """tf.data with batch before parse, parallel calls and prefetch, over each way to read."""

    def run(read: Callable[..., Any], folder: Path) -> Iterable[Any]:
        import tensorflow as tf

        dataset = read(tf, getattr(tf.data, reader), corpora.files(folder))
        dataset = dataset.shuffle(shuffle, seed=0) if shuffle else dataset
        # Small batches are cheapest parsed in large ones and cut up afterwards.
        dataset = dataset.batch(max(batch, 1024) if batch <= 32 else batch)
        if shapes:
            parse = functools.partial(tf.io.parse_example, features=features(shapes, tf.io))
            dataset = dataset.map(parse, num_parallel_calls=tf.data.AUTOTUNE)
        dataset = dataset.rebatch(batch) if batch <= 32 else dataset
        return dataset.prefetch(tf.data.AUTOTUNE).as_numpy_iterator()

    def in_turn(buffer_size: int) -> Callable[..., Any]:
        return lambda tf, open_files, names: open_files(names, compression, buffer_size)

    def batches_of_whole_files(folder: Path) -> Iterable[Any]:
        import tensorflow as tf

        def read(name: Any) -> Any:
            dataset = getattr(tf.data, reader)(name, compression, 1 << 20)
            dataset = (dataset.shuffle(shuffle, seed=0) if shuffle else dataset).batch(batch)
            if not shapes:
                return dataset
            return dataset.map(
                lambda records: tf.io.parse_example(records, features(shapes, tf.io))
            )

        names = tf.data.Dataset.from_tensor_slices(corpora.files(folder))
        dataset = names.interleave(read, num_parallel_calls=-1, cycle_length=4, deterministic=False)
        return dataset.prefetch(tf.data.AUTOTUNE).as_numpy_iterator()

    return {
        "256 KiB buffer": functools.partial(run, in_turn(256 << 10)),
        "8 MiB buffer": functools.partial(run, in_turn(8 << 20)),
        "whole-file interleave": batches_of_whole_files,
    }


def parsed(
    name: str, data: Any, shapes: Shapes, batch: int, target: float, compression: str = ""
) -> Workload:
    def ours(folder: Path) -> Iterable[Any]:
        return ingest.TFRecordDataset(folder / "part-*").parse(features(shapes)).batch(batch)

    return Workload(name, data, ours, tf_spellings(shapes, batch, compression=compression), target)


def whole_pipeline(folder: Path, batch: int) -> Iterable[Any]:
    return (
        ingest.Dataset.list_files(folder / "part-*", seed=0)
        .interleave(ingest.TFRecordDataset, cycle_length=8)
        .parse(features(NUMERIC))
        .shuffle(10_000, seed=0)
        .batch(batch)
        .prefetch(ingest.AUTOTUNE)
    )


WORKLOADS = [
    parsed("numeric", corpora.numeric, NUMERIC, 1024, 5),
    parsed("numeric-one-file", corpora.numeric_one_file, NUMERIC, 1024, 5),
    parsed("strings", corpora.strings, STRINGS, 1024, 4),
    parsed("tokens", corpora.tokens, TOKENS, 256, 2.5),
    parsed("images", corpora.images, IMAGES, 64, 3),
    parsed("gzip", corpora.numeric_gzip, NUMERIC, 1024, 4, "GZIP"),
    Workload(
        "raw",
        corpora.raw,
        lambda folder: ingest.TFRecordDataset(folder / "part-*").batch(1024),
        tf_spellings(None, 1024),
        8,
    ),
    Workload(
        "text",
        corpora.text,
        lambda folder: ingest.TextLineDataset(folder / "part-*").shuffle(10_000).batch(1024),
        tf_spellings(None, 1024, reader="TextLineDataset", shuffle=10_000),
        8,
    ),
    *(
        Workload(
            f"pipeline-{batch}",
            corpora.numeric,
            functools.partial(whole_pipeline, batch=batch),
            tf_spellings(NUMERIC, batch, shuffle=10_000),
            5,
        )
        for batch in (32, 1024)
    ),
    Workload(
        "pipeline-1024-ten-times",
        corpora.numeric_ten_times,
        functools.partial(whole_pipeline, batch=1024),
        {},
        0,
    ),
]
