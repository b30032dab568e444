"""Operators over files, at the sizes that strain them."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

import ingest
from tools.benchmark import corpora
from tools.benchmark.digest import digest_batches
from tools.benchmark.workloads import Spelling, Workload
from tools.benchmark.workloads.reading import NUMERIC, features, tf_spellings
from tools.benchmark.workloads.shapes import repeated, tf_peers
from tools.benchmark.workloads.storage import TF_TINY_FILES, tf_tiny_files, tiny_files

LABEL, VALUE = corpora.INT_NAMES[0], corpora.FLOAT_NAMES[0]
FEW = {name: NUMERIC[name] for name in corpora.INT_NAMES[:2] + corpora.FLOAT_NAMES[:2]}
BUCKETS = [32, 64, 128], [256, 128, 64, 32]
CSV_TYPES = ["int64"] * 40 + ["float32"] * 40 + ["string"] * 20


def numeric_part(count: int, shards: int) -> Callable[[Path], Path]:
    def fill(folder: Path, _: Any) -> None:
        records = ingest.TFRecordDataset(corpora.files(corpora.numeric(folder.parent)))
        repeated(folder, list(records.take(20_000)), count, shards)

    fill.__name__ = f"numeric_{count}_in_{shards}"
    return corpora.corpus(fill)


@corpora.corpus
def short_records(folder: Path, rng: np.random.Generator) -> None:
    repeated(folder, [rng.bytes(40) for _ in range(100_000)], 1_200_000)


@corpora.corpus
def sentences(folder: Path, rng: np.random.Generator) -> None:
    lists = (rng.integers(1, 50_000, length).tolist() for length in rng.integers(8, 256, 5_000))
    repeated(folder, [corpora.example({"ids": ids}, rng) for ids in lists], 40_000)


@corpora.corpus
def wide_csv(folder: Path, rng: np.random.Generator) -> None:
    def line() -> str:
        numbers = [*map(str, rng.integers(-999, 10**5, 40)), *map("{:.5g}".format, rng.random(40))]
        return ",".join([*numbers, *map("w{:x}".format, rng.integers(4096, size=20))]) + "\n"

    text = "".join(line() for _ in range(2_000))
    for shard in range(4):
        (folder / f"part-{shard:05}").write_text(text * 8, encoding="ascii")


def records(folder: Path) -> ingest.Dataset:
    return ingest.TFRecordDataset(folder / "part-*")


def rows(folder: Path) -> ingest.Dataset:
    return records(folder).parse(features(FEW))


def tf_batches(tf: Any, source: Any, calls: int | None, spec: Any = None) -> Any:
    parse = functools.partial(tf.io.parse_example, features=spec or features(FEW, tf.io))
    return source.batch(1024).map(parse, calls)


def in_order(stages: Callable[[Any, Any], Any], spec: Any = None) -> dict[str, Spelling]:
    """For `stages` over parsed rows whose result depends on the order of the files."""

    def whole(tf: Any, source: Any, calls: int | None) -> Any:
        return stages(tf, tf_batches(tf, source, calls, spec and spec(tf.io)).unbatch())

    return {"parallel map": tf_peers(whole)["parallel map"]}


def on_tensorflow(build: Callable[[Any, list[str]], Any]) -> Spelling:
    def run(folder: Path) -> Iterable[Any]:
        import tensorflow as tf

        return build(tf, corpora.files(folder)).prefetch(tf.data.AUTOTUNE).as_numpy_iterator()

    return run


def many_at_once(calls: int | None, tf: Any, names: list[str]) -> Any:
    source = tf.data.Dataset.from_tensor_slices(names)
    mixed = source.interleave(tf.data.TFRecordDataset, 64, num_parallel_calls=calls)
    return tf_batches(tf, mixed, tf.data.AUTOTUNE, features(NUMERIC, tf.io))


def zipped(tf: Any, names: list[str]) -> Any:
    halves = (tf.data.TFRecordDataset(half, buffer_size=1 << 20) for half in (names[:2], names[2:]))
    return tf.data.Dataset.zip(*(tf_batches(tf, half, tf.data.AUTOTUNE) for half in halves))


def our_zipped(folder: Path) -> Iterable[Any]:
    names = corpora.files(folder)
    halves = (ingest.TFRecordDataset(half).parse(features(FEW)) for half in (names[:2], names[2:]))
    return ingest.Dataset.zip(*halves).batch(1024)


def scaled(row: dict[str, Any]) -> tuple[Any, Any]:
    return row[VALUE] * np.float32(0.5), row[LABEL]


def is_even(row: dict[str, Any]) -> Any:
    return row[LABEL] % 2 == 0


def windows(dataset: Any, zip_all: Any) -> Any:
    nested = dataset.window(16, 4, drop_remainder=True)
    return nested.flat_map(lambda columns: zip_all(columns).batch(16)).batch(64)


def ids(io: Any) -> dict[str, Any]:
    return {"ids": io.RaggedFeature("int64")}


def tf_buckets(tf: Any, source: Any) -> Any:
    # TensorFlow pads the slices of a ragged tensor only once a map has made them dense.
    dense = source.map(lambda row: row)
    return dense.bucket_by_sequence_length(lambda row: tf.size(row["ids"]), *BUCKETS)


def tf_csv(tf: Any, names: list[str]) -> Any:
    def read(name: Any) -> Any:
        return tf.data.experimental.CsvDataset(name, list(map(tf.as_dtype, CSV_TYPES))).batch(1024)

    return tf.data.Dataset.from_tensor_slices(names).interleave(read, 4, 1, tf.data.AUTOTUNE)


def decoded_lines(tf: Any, names: list[str]) -> Any:
    defaults = [{"int64": np.int64(0), "float32": 0.0, "string": ""}[kind] for kind in CSV_TYPES]
    lines = tf.data.TextLineDataset(names).batch(1024)
    return lines.map(lambda batch: tuple(tf.io.decode_csv(batch, defaults)), tf.data.AUTOTUNE)


def our_decoded_lines(folder: Path) -> Iterable[Any]:
    from ingest import tf

    return decoded_lines(tf, corpora.files(folder))


def digest_small_batches(batches: Iterable[Any]) -> tuple[int, int]:
    """Joins them first, since a digest for each of many would take minutes."""
    source = iter(batches)
    groups = iter(lambda: list(itertools.islice(source, 1024)), [])
    return digest_batches(
        {name: np.concatenate([batch[name] for batch in group]) for name in group[0]}
        for group in groups
    )


NUMERIC_100K = numeric_part(100_000, 4)
TINY_PEERS = {name: functools.partial(tf_tiny_files, read) for name, read in TF_TINY_FILES.items()}
CSV_PEERS = {"CsvDataset": on_tensorflow(tf_csv), "decode_csv": on_tensorflow(decoded_lines)}

WORKLOADS = [
    *(
        Workload(
            f"batch-{size}",
            numeric_part(count, 4),
            lambda folder, size=size: records(folder).parse(features(NUMERIC)).batch(size),
            {"rebatch": tf_spellings(NUMERIC, size)["256 KiB buffer"]},
            2,
            digest_small_batches,
        )
        for size, count in [(1, 2_000), (32, 40_000)]
    ),
    Workload(
        "cycle-length-64",
        numeric_part(160_000, 128),
        lambda folder: (
            ingest.Dataset.list_files(folder / "part-*", shuffle=False)
            .interleave(ingest.TFRecordDataset, cycle_length=64)
            .parse(features(NUMERIC))
            .batch(1024)
        ),
        {
            "serial interleave": on_tensorflow(functools.partial(many_at_once, None)),
            "parallel interleave": on_tensorflow(functools.partial(many_at_once, -1)),
        },
        2,
    ),
    Workload(
        "shuffle-a-million",
        short_records,
        lambda folder: records(folder).shuffle(1_000_000, seed=0).batch(1024),
        {"in turn": tf_spellings(None, 1024, shuffle=1_000_000)["256 KiB buffer"]},
        2,
    ),
    *(
        Workload(f"tiny-files-{name}", tiny_files, ours, TINY_PEERS, 2)
        for name, ours in {
            "interleave": lambda folder: (
                ingest.Dataset.from_tensor_slices(corpora.files(folder))
                .interleave(ingest.TFRecordDataset)
                .batch(1024)
            ),
            "flat-map": lambda folder: (
                ingest.Dataset.from_tensor_slices(corpora.files(folder))
                .flat_map(ingest.TFRecordDataset)
                .batch(1024)
            ),
        }.items()
    ),
    Workload(
        "python-map",
        numeric_part(40_000, 4),
        lambda folder: rows(folder).map(scaled).batch(1024),
        tf_peers(lambda tf, *given: tf_batches(tf, *given).unbatch().map(scaled).batch(1024)),
        1,
    ),
    Workload(
        "python-filter",
        numeric_part(40_000, 4),
        lambda folder: rows(folder).filter(is_even).batch(1024),
        tf_peers(lambda tf, *given: tf_batches(tf, *given).unbatch().filter(is_even).batch(1024)),
        1,
    ),
    Workload(
        "window",
        numeric_part(40_000, 4),
        lambda folder: windows(rows(folder), ingest.Dataset.zip),
        in_order(lambda tf, source: windows(source, tf.data.Dataset.zip)),
        1,
    ),
    Workload(
        "unbatch",
        NUMERIC_100K,
        lambda folder: records(folder).batch(1024).parse(features(FEW)).unbatch().batch(100),
        tf_peers(lambda tf, *given: tf_batches(tf, *given).rebatch(100)),
        2,
    ),
    Workload("zip", NUMERIC_100K, our_zipped, {"zip of batches": on_tensorflow(zipped)}, 2),
    Workload(
        "bucket-by-length",
        sentences,
        lambda folder: (
            records(folder)
            .parse(ids(ingest))
            .bucket_by_sequence_length(lambda row: len(row["ids"]), *BUCKETS)
        ),
        in_order(tf_buckets, ids),
        1,
    ),
    Workload(
        "csv-100-columns",
        wide_csv,
        lambda folder: ingest.CsvDataset(
            folder / "part-*", [bytes if kind == "string" else np.dtype(kind) for kind in CSV_TYPES]
        ).batch(1024),
        CSV_PEERS,
        2,
    ),
    Workload("decode-csv", wide_csv, our_decoded_lines, CSV_PEERS, 1),
]
