"""TensorFlow programs that run on `ingest.tf` with only the import changed."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from tools.benchmark import corpora
from tools.benchmark.workloads import Spelling, Workload
from tools.benchmark.workloads.reading import (
    IMAGES,
    NUMERIC,
    STRINGS,
    TOKENS,
    Shapes,
    features,
    tf_spellings,
)

Program = Callable[[Any, list[str]], Any]


def on(library: str, program: Program) -> Spelling:
    def run(folder: Path) -> Iterable[Any]:
        return program(importlib.import_module(library), corpora.files(folder)).as_numpy_iterator()

    return run


def batch_then_parse(
    name: str, data: Any, shapes: Shapes, batch: int, compression: str = "", shuffle: int = 0
) -> Workload:
    """The plain program on ours, against the fastest program on TensorFlow."""

    def program(tf: Any, files: list[str]) -> Any:
        spec = features(shapes, tf.io)
        dataset = tf.data.TFRecordDataset(files, compression)
        dataset = dataset.shuffle(shuffle, seed=0) if shuffle else dataset
        return dataset.batch(batch).map(lambda records: tf.io.parse_example(records, spec))

    peers = tf_spellings(shapes, batch, compression=compression, shuffle=shuffle)
    return Workload(f"batch-{name}", data, on("ingest.tf", program), peers, 2)


def same_program(name: str, data: Any, program: Program) -> Workload:
    peers = {"the same program": on("tensorflow", program)}
    return Workload(name, data, on("ingest.tf", program), peers, 2)


def parse_then_batch(name: str, data: Any, shapes: Shapes, batch: int, count: int) -> Workload:
    def program(tf: Any, files: list[str]) -> Any:
        spec = features(shapes, tf.io)
        dataset = tf.data.TFRecordDataset(files).take(count)
        return dataset.map(lambda record: tf.io.parse_single_example(record, spec)).batch(batch)

    return same_program(f"single-{name}", data, program)


def tutorial(tf: Any, files: list[str], shapes: Shapes) -> Any:
    """The function builds its features on each call, and splits off and scales a label."""

    def decode(record: Any) -> Any:
        parsed = tf.io.parse_single_example(record, features(shapes, tf.io))
        label = parsed.pop(corpora.FLOAT_NAMES[0])
        return parsed, label * np.float32(2)

    dataset = tf.data.TFRecordDataset(files).take(50_000).map(decode, tf.data.AUTOTUNE)
    return dataset.batch(256).prefetch(tf.data.AUTOTUNE)


def batched_tutorial(tf: Any, files: list[str], batch: int = 1024, count: int = -1) -> Any:
    spec = features(NUMERIC, tf.io)

    def decode(records: Any) -> Any:
        parsed = tf.io.parse_example(records, spec)
        label = parsed.pop(corpora.FLOAT_NAMES[0])
        return parsed, label * np.float32(2)

    dataset = tf.data.TFRecordDataset(files).take(count).batch(batch)
    return dataset.map(decode, tf.data.AUTOTUNE).prefetch(tf.data.AUTOTUNE)


def csv_table(tf: Any, files: list[str]) -> Any:
    defaults = [tf.int64] * 4 + [tf.float32] * 4 + [tf.string] * 2
    return tf.data.experimental.CsvDataset(files, defaults).batch(1024).prefetch(tf.data.AUTOTUNE)


@corpora.corpus
def csv_rows(folder: Path, rng: np.random.Generator) -> None:
    for shard in range(4):
        ints, floats = rng.integers(10**6, size=(50_000, 4)), rng.normal(size=(50_000, 4))
        lines = [
            ",".join([*map(str, whole), *map("{:.6f}".format, parts), f'w{row},"a, {row % 97}"\n'])
            for row, (whole, parts) in enumerate(zip(ints.tolist(), floats.tolist(), strict=True))
        ]
        (folder / f"part-{shard:05}").write_text("".join(lines), encoding="ascii")


_FEW = {name: NUMERIC[name] for name in corpora.INT_NAMES[:2] + corpora.FLOAT_NAMES[:2]}

WORKLOADS = [
    batch_then_parse("numeric", corpora.numeric, NUMERIC, 1024),
    batch_then_parse("strings", corpora.strings, STRINGS, 1024),
    batch_then_parse("tokens", corpora.tokens, TOKENS, 256),
    batch_then_parse("images", corpora.images, IMAGES, 64),
    batch_then_parse("gzip", corpora.numeric_gzip, NUMERIC, 1024, "GZIP"),
    batch_then_parse("shuffled-32", corpora.numeric, NUMERIC, 32, shuffle=10_000),
    parse_then_batch("numeric", corpora.numeric, NUMERIC, 1024, 50_000),
    parse_then_batch("strings", corpora.strings, STRINGS, 1024, 50_000),
    parse_then_batch("tokens", corpora.tokens, TOKENS, 256, 50_000),
    parse_then_batch("images", corpora.images, IMAGES, 64, -1),
    same_program("tutorial-4", corpora.numeric, functools.partial(tutorial, shapes=_FEW)),
    same_program("tutorial-40", corpora.numeric, functools.partial(tutorial, shapes=NUMERIC)),
    same_program("tutorial-batched", corpora.numeric, batched_tutorial),
    same_program(
        "tutorial-batched-32",
        corpora.numeric,
        functools.partial(batched_tutorial, batch=32, count=100_000),
    ),
    same_program("csv", csv_rows, csv_table),
]
