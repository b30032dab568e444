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
def numeric_excerpt(folder: Path, rng: Any) -> None:
    """As much as Ray's own reader gets through in ten seconds. Our time is mostly start-up."""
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


def read_on_ray(files: list[str]) -> Any:
    from ingest.ray import read_tfrecords

    return read_tfrecords(files, features(NUMERIC))


def compare(count: int, ours: float, peer: str, theirs: float) -> None:
    print(
        f"{count:,} records: ingest.ray {count / ours:,.0f}/s, {peer} {count / theirs:,.0f}/s, "
        f"{theirs / ours:.2f}x"
    )


def against_ray(root: Path) -> None:
    from ray.data import read_tfrecords

    files = corpora.files(numeric_excerpt(root))
    count, digest = digest_batches(read_on_ray(files).iter_batches())  # this also warms up
    if (count, digest) != digest_batches(read_tfrecords(files).iter_batches()):
        raise SystemExit("ray.data.read_tfrecords gave other data than ingest")
    ours = seconds_of(lambda: read_on_ray(files).materialize())
    theirs = seconds_of(lambda: read_tfrecords(files).materialize(), runs=1)
    compare(count, ours, "ray.data.read_tfrecords", theirs)


def against_one_process(root: Path) -> None:
    files = corpora.files(corpora.numeric_ten_times(root))
    parse_here(files[:1], NUMERIC)
    theirs = seconds_of(lambda: parse_here(files, NUMERIC))
    count = count_rows(read_on_ray(files))
    compare(count, seconds_of(lambda: count_rows(read_on_ray(files))), "one process", theirs)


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
    parts = {"ray": against_ray, "process": against_one_process, "core": on_one_core}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    parser.add_argument(
        "--data", type=Path, default=Path(tempfile.gettempdir(), "ingest-benchmark")
    )
    options = parser.parse_args()
    names = [options.only] if options.only else list(parts)
    if on_ray := [name for name in names if name != "core"]:
        with ray_cluster(usable_cores()):
            from ray.data import DataContext

            DataContext.get_current().enable_progress_bars = False
            for name in on_ray:
                parts[name](options.data)
    if "core" in names:
        on_one_core(options.data)


if __name__ == "__main__":
    main()
