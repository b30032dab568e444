"""TFRecord to Parquet and back. The peers are told the schema; ingest has to find it."""

from __future__ import annotations

import functools
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import ingest
from ingest.convert import convert
from ingest.formats.manifest import load_manifest
from tools.benchmark import corpora
from tools.benchmark.digest import digest_batches
from tools.benchmark.workloads import Spelling, Workload
from tools.benchmark.workloads.reading import NUMERIC, features

_BATCH = 8192


def writing(name: str, write: Callable[[Path, str], Any]) -> Spelling:
    """A spelling whose one item is its output, which is removed afterwards."""

    def run(folder: Path) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            write(folder, os.path.join(scratch, name))
            yield Path(scratch, name)

    return run


def ours(name: str, **options: Any) -> Spelling:
    return writing(name, lambda folder, out: convert(folder / "part-*", out, **options))


def parquet_digest(outputs: Iterable[Path]) -> tuple[int, int]:
    import pyarrow.parquet as pq

    return digest_batches(
        {name: batch[name].to_numpy() for name in NUMERIC}
        for path in outputs
        for batch in pq.ParquetFile(path, pre_buffer=False).iter_batches(_BATCH)
    )


def records_digest(outputs: Iterable[Path]) -> tuple[int, int]:
    return digest_batches(
        batch
        for path in outputs
        for batch in ingest.TFRecordDataset(path / "data-*").parse(features(NUMERIC)).batch(_BATCH)
    )


def tf_to_parquet(folder: Path, out: str, parallel_reads: int | None) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq
    import tensorflow as tf

    parse = functools.partial(tf.io.parse_example, features=features(NUMERIC, tf.io))
    dataset = tf.data.TFRecordDataset(corpora.files(folder), num_parallel_reads=parallel_reads)
    dataset = dataset.batch(_BATCH).map(parse, num_parallel_calls=tf.data.AUTOTUNE).prefetch(4)
    schema = pa.schema([(name, dtype) for name, (_, dtype) in NUMERIC.items()])
    with pq.ParquetWriter(out, schema, use_dictionary=False) as writer:
        for batch in dataset.as_numpy_iterator():
            writer.write_batch(pa.record_batch(batch, schema))


def _parquet_batches(folder: Path) -> Iterator[dict[str, np.ndarray]]:
    import pyarrow.parquet as pq

    for file in corpora.files(folder):
        for batch in pq.ParquetFile(file).iter_batches(_BATCH):
            yield {name: batch[name].to_numpy() for name in NUMERIC}


def _write_with_tf(out: str, records: Iterable[bytes]) -> None:
    import tensorflow as tf

    os.mkdir(out)
    with tf.io.TFRecordWriter(os.path.join(out, "data-0")) as writer:
        for record in records:
            writer.write(record)


def _by_one_message(folder: Path) -> Iterator[bytes]:
    """Refilling one Example is several times faster than building one for each row."""
    import tensorflow as tf

    message, slots = tf.train.Example(), []
    for name, (_, dtype) in NUMERIC.items():
        feature = message.features.feature[name]
        slots.append((feature.int64_list if dtype == "int64" else feature.float_list).value)
        slots[-1].append(0)
    for batch in _parquet_batches(folder):
        for row in zip(*[column.tolist() for column in batch.values()], strict=True):
            for slot, value in zip(slots, row, strict=True):
                slot[0] = value
            yield message.SerializeToString()


@functools.cache
def _graph_encoder() -> Any:
    import tensorflow as tf

    def message(kind: str, **fields: Any) -> Any:
        values = list(fields.values())
        sizes = tf.tile([[it.shape[1] for it in values]], [tf.shape(values[0])[0], 1])
        return tf.io.encode_proto(sizes, values, list(fields), f"tensorflow.{kind}")[:, None]

    @tf.function(reduce_retracing=True)
    def encode(batch: dict[str, Any]) -> Any:
        entries = []
        for name, column in batch.items():
            kind = "Int64List" if column.dtype == tf.int64 else "FloatList"
            values = {f"{kind[:-4].lower()}_list": message(kind, value=column[:, None])}
            key = tf.fill([tf.shape(column)[0], 1], name)
            entries.append(
                message("Features.FeatureEntry", key=key, value=message("Feature", **values))
            )
        return message("Example", features=message("Features", feature=tf.concat(entries, 1)))[:, 0]

    return encode


def _by_encode_proto(folder: Path) -> Iterator[bytes]:
    for batch in _parquet_batches(folder):
        yield from _graph_encoder()(batch).numpy()


@corpora.corpus
def numeric_parquet(folder: Path, rng: np.random.Generator) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    for shard in range(2):
        columns = {
            name: (10 ** rng.uniform(0, 6, 75_000)).astype(int) for name in corpora.INT_NAMES
        }
        columns |= {name: rng.standard_normal(75_000, np.float32) for name in corpora.FLOAT_NAMES}
        pq.write_table(pa.table(columns), folder / f"part-{shard:05}")


def _repeated(data: Callable[[Path], Path], gigabytes: int) -> Callable[[Path], Path]:
    """That much input, as links to the files of a smaller corpus."""

    def fill(folder: Path, rng: np.random.Generator) -> None:
        files = corpora.files(data(folder.parent))
        for index in range(-(-gigabytes * 10**9 // os.path.getsize(files[0]))):
            os.link(files[index % len(files)], folder / f"part-{index:05}")

    fill.__name__ = f"{data.__name__}_{gigabytes}gb"
    return corpora.corpus(fill)


def _counting(count: Callable[[Path], int]) -> Callable[[Iterable[Path]], tuple[int, None]]:
    """A check that reads no rows, so that the peak memory is the conversion's."""
    return lambda outputs: (sum(map(count, outputs)), None)


def _parquet_rows(path: Path) -> int:
    import pyarrow.parquet as pq

    return pq.read_metadata(path).num_rows


def _corpus_rows(path: Path) -> int:
    return load_manifest(str(path)).records


WORKLOADS = [
    Workload(
        "to_parquet",
        corpora.numeric,
        ours("out.parquet"),
        {
            name: writing("out.parquet", functools.partial(tf_to_parquet, parallel_reads=reads))
            for name, reads in [("tf.data", None), ("tf.data, parallel reads", 2)]
        },
        3,
        parquet_digest,
    ),
    Workload(
        "from_parquet",
        numeric_parquet,
        ours("out", source_format="parquet"),
        {
            "one reused Example": writing(
                "out", lambda folder, out: _write_with_tf(out, _by_one_message(folder))
            ),
            "tf.io.encode_proto": writing(
                "out", lambda folder, out: _write_with_tf(out, _by_encode_proto(folder))
            ),
        },
        3,
        records_digest,
    ),
    *(
        Workload(
            f"memory_{name}_{gigabytes}gb",
            _repeated(data, gigabytes),
            spelling,
            {},
            0,
            _counting(count),
        )
        for name, data, spelling, count in [
            ("to_parquet", corpora.numeric, ours("out.parquet"), _parquet_rows),
            ("shuffle", corpora.numeric, ours("out", shuffle=True, shards=8), _corpus_rows),
        ]
        for gigabytes in (1, 10)
    ),
]
