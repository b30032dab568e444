"""Measure Ray Data on one warm cluster, and the rates of one core that size a large job.

python -m tools.isolated -m tools.benchmark.cluster
"""

from __future__ import annotations

import argparse
import functools
import itertools
import os
import statistics
import tempfile
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ingest
from ingest.engine.context import usable_cores
from tools.benchmark import corpora
from tools.benchmark.digest import digest_batches
from tools.benchmark.workloads.reading import IMAGES, NUMERIC, features
from tools.isolated import ray_cluster


@corpora.corpus
def numeric_sample(folder: Path, rng: Any) -> None:
    """As much as Ray's own reader gets through in a few seconds."""
    records = iter(ingest.TFRecordDataset(corpora.files(corpora.numeric(folder.parent))))
    corpora.write_shards(folder, lambda: itertools.islice(records, 500))


def seconds_of(job: Callable[[], object], runs: int = 3) -> float:
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def count_rows(dataset: Any) -> int:
    return sum(map(len, dataset.iter_batches(batch_size=None, batch_format="pyarrow")))


def parse_here(files: list[str], shapes: Any) -> None:
    deque(ingest.TFRecordDataset(files).parse(features(shapes)).batch(1024), 0)


def on_a_cluster(root: Path) -> None:
    sample = corpora.files(numeric_sample(root))
    large = corpora.files(corpora.numeric_ten_times(root))
    with ray_cluster(usable_cores()):
        import ray.data

        from ingest.ray import read_tfrecords

        ray.data.DataContext.get_current().enable_progress_bars = False
        ours = functools.partial(read_tfrecords, features=features(NUMERIC))
        theirs = ray.data.read_tfrecords
        few, digest = digest_batches(ours(sample).iter_batches())  # this also warms the workers
        if (few, digest) != digest_batches(theirs(sample).iter_batches()):
            raise SystemExit("ray.data.read_tfrecords gave other data than ingest")
        many = count_rows(ours(large))
        jobs = [
            ("ray.data.read_tfrecords", few, lambda: count_rows(theirs(sample)), 1),
            ("ingest.ray.read_tfrecords", few, lambda: count_rows(ours(sample)), 3),
            ("ingest.ray.read_tfrecords", many, lambda: count_rows(ours(large)), 3),
            ("ingest, in one process", many, lambda: parse_here(large, NUMERIC), 3),
        ]
        rates = [count / seconds_of(job, runs) for _, count, job, runs in jobs]
    print("| Reader | Records | Records/s | Against Ray's | Against one process |")
    print("|---|--:|--:|--:|--:|")
    for (name, count, *_), rate in zip(jobs, rates, strict=True):
        ratios = f"{rate / rates[0]:,.1f}x | {rate / rates[-1]:.2f}x"
        print(f"| {name} | {count:,} | {rate:,.0f} | {ratios} |")


def on_one_core(root: Path) -> None:
    from ingest.convert import convert

    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    numeric, packed, images = (
        corpora.files(data(root))
        for data in (corpora.numeric, corpora.numeric_gzip, corpora.images)
    )
    with tempfile.TemporaryDirectory() as scratch:
        table = f"{scratch}/table.parquet"
        convert(numeric, table)
        write = functools.partial(convert, table, f"{scratch}/out", overwrite=True)
        jobs = [
            ("Verify, numeric", numeric, lambda: ingest.verify(numeric)),
            ("Parse, images", images, lambda: parse_here(images, IMAGES)),
            ("Parse, numeric", numeric, lambda: parse_here(numeric, NUMERIC)),
            ("Parse, numeric in gzip", numeric, lambda: parse_here(packed, NUMERIC)),
            ("Parquet to TFRecord, numeric", numeric, write),
        ]
        print("| Work on one core | MB/s of uncompressed TFRecord |\n|---|--:|")
        for name, files, job in jobs:
            print(f"| {name} | {sum(map(os.path.getsize, files)) / seconds_of(job) / 1e6:,.0f} |")


def main() -> None:
    parts = {"cluster": on_a_cluster, "core": on_one_core}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    parser.add_argument(
        "--data", type=Path, default=Path(tempfile.gettempdir(), "ingest-benchmark")
    )
    options = parser.parse_args()
    for name in [options.only] if options.only else parts:
        parts[name](options.data)


if __name__ == "__main__":
    main()
