"""The ways in which tutorials spell a parse function, as the same program on both sides.

Each function builds its features on every call. Its maths is TensorFlow's there and NumPy's here.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

import ingest
from tools.benchmark import corpora
from tools.benchmark.workloads import Workload
from tools.benchmark.workloads.migrated import csv_rows, same_program

_RECORDS = 40_000
_NUMPY = SimpleNamespace(
    cast=lambda value, dtype: value.astype(dtype), reshape=np.reshape, stack=np.stack
)


def picked(tf: Any, maths: Any, record: Any) -> Any:
    description = {
        "label": tf.io.FixedLenFeature([], tf.int64, default_value=0),
        "pixels": tf.io.FixedLenFeature([], tf.string),
    }
    example = tf.io.parse_single_example(record, description)
    return example["pixels"], maths.cast(example["label"], tf.int32)


def raw_image(tf: Any, maths: Any, record: Any) -> Any:
    example = tf.io.parse_single_example(
        record,
        features={
            "pixels": tf.io.FixedLenFeature([], tf.string),
            "label": tf.io.FixedLenFeature([], tf.int64),
        },
    )
    image = maths.reshape(tf.io.decode_raw(example["pixels"], tf.uint8), [28, 28, 1])
    return maths.cast(image, tf.float32) / 256 - 0.5, maths.cast(example["label"], tf.int32)


def sized_image(tf: Any, maths: Any, record: Any) -> Any:
    description = {name: tf.io.FixedLenFeature([], tf.int64) for name in ("height", "width")}
    description["pixels"] = tf.io.FixedLenFeature([], tf.string)
    example = tf.io.parse_single_example(record, description)
    image = tf.io.decode_raw(example["pixels"], tf.uint8)
    return maths.reshape(image, (example["height"], example["width"]))


def tensor(tf: Any, maths: Any, record: Any) -> Any:
    description = {
        "tensor": tf.io.FixedLenFeature([], tf.string),
        "label": tf.io.FixedLenFeature([], tf.int64),
    }
    example = tf.io.parse_single_example(record, description)
    return tf.io.parse_tensor(example["tensor"], tf.float32), example["label"]


def densified(tf: Any, maths: Any, record: Any) -> Any:
    description = {
        "ids": tf.io.VarLenFeature(tf.int64),
        "label": tf.io.FixedLenFeature([], tf.int64),
    }
    example = tf.io.parse_single_example(record, description)
    return tf.sparse.to_dense(example["ids"]), example["label"]


def narrowed(tf: Any, maths: Any, record: Any) -> Any:
    description = {name: tf.io.FixedLenFeature([], tf.int64) for name in corpora.INT_NAMES}
    example = tf.io.parse_single_example(record, description)
    for name in list(example.keys()):
        if example[name].dtype == tf.int64:
            example[name] = maths.cast(example[name], tf.int32)
    return example


def stacked(tf: Any, maths: Any, record: Any) -> Any:
    description = {name: tf.io.FixedLenFeature([], tf.float32) for name in corpora.FLOAT_NAMES}
    example = tf.io.parse_single_example(record, description)
    label = example.pop(corpora.FLOAT_NAMES[0])
    return maths.stack([example[name] for name in corpora.FLOAT_NAMES[1:]]), label


def sequence(tf: Any, maths: Any, record: Any) -> Any:
    context, lists = tf.io.parse_single_sequence_example(
        record,
        context_features={"length": tf.io.FixedLenFeature([], tf.int64)},
        sequence_features={
            "tokens": tf.io.FixedLenSequenceFeature([], tf.int64),
            "labels": tf.io.FixedLenSequenceFeature([], tf.int64),
        },
    )
    return {"tokens": lists["tokens"], "length": context["length"]}, lists["labels"]


def csv_line(tf: Any, maths: Any, line: Any) -> Any:
    fields = tf.io.decode_csv(line, record_defaults=[[0]] * 4 + [[0.0]] * 4 + [[""]] * 2)
    return {"numbers": maths.stack(fields[4:8]), "word": fields[8]}, fields[0]


@corpora.corpus
def digits(folder: Path, rng: np.random.Generator) -> None:
    def record() -> bytes:
        values: dict[str, list[Any]] = {
            "pixels": [rng.bytes(784)],
            "height": [28],
            "width": [28],
            "label": [int(rng.integers(10))],
            "ids": rng.integers(30_000, size=rng.integers(5, 60)).tolist(),
            "tensor": [ingest.serialize_tensor(rng.random((8, 8), np.float32))],
        }
        return corpora.example(values, rng)

    records = [record() for _ in range(_RECORDS // 4)]
    corpora.write_shards(folder, lambda: records, 4)


@corpora.corpus
def tagged_tokens(folder: Path, rng: np.random.Generator) -> None:
    def record() -> bytes:
        message, length = ingest.SequenceExample(), int(rng.integers(5, 40))
        message.context.feature["length"].int64_list.value.append(length)
        for name in "tokens", "labels":
            for value in rng.integers(30_000, size=length).tolist():
                message.feature_lists.feature_list[name].feature.add().int64_list.value.append(
                    value
                )
        serialized: bytes = message.SerializeToString()
        return serialized

    records = [record() for _ in range(_RECORDS // 4)]
    corpora.write_shards(folder, lambda: records, 4)


def workload(
    decode: Callable[..., Any], data: Any, batching: str = "batch", reader: str = "TFRecordDataset"
) -> Workload:
    def program(tf: Any, files: list[str]) -> Any:
        dataset = getattr(tf.data, reader)(files).take(_RECORDS)
        function = functools.partial(decode, tf, _NUMPY if tf is ingest.tf else tf)
        dataset = dataset.map(function, tf.data.AUTOTUNE)
        return getattr(dataset, batching)(256).prefetch(tf.data.AUTOTUNE)

    return same_program(decode.__name__.replace("_", "-"), data, program)


WORKLOADS = [
    workload(picked, digits),
    workload(raw_image, digits),
    workload(sized_image, digits),
    workload(tensor, digits),
    workload(densified, digits, "padded_batch"),
    workload(narrowed, corpora.numeric),
    workload(stacked, corpora.numeric),
    workload(sequence, tagged_tokens, "padded_batch"),
    workload(csv_line, csv_rows, reader="TextLineDataset"),
]
