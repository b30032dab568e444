"""Filling a file cache, and serving from one or from memory.

In the unbatched jobs the cache holds single records, which are batched after it.
"""

from __future__ import annotations

import functools
import shutil
import tempfile
from collections import deque
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import ingest
from tools.benchmark import corpora
from tools.benchmark.workloads import Spelling, Workload
from tools.benchmark.workloads.reading import IMAGES, NUMERIC, Shapes, features


class Job(NamedTuple):
    data: Callable[[Path], Path]
    shapes: Shapes
    batch: int
    is_batched: bool
    records: int = -1


# Builds a job on a folder, with its cache under a name.
Builder = Callable[[Job, Path, str], Any]


def ours(job: Job, folder: Path, name: str) -> Any:
    records = ingest.TFRecordDataset(folder / "part-*").take(job.records)
    parsed = records.parse(features(job.shapes))
    if job.is_batched:
        return parsed.batch(job.batch).cache(name)
    return parsed.cache(name).batch(job.batch)


def peer(job: Job, folder: Path, name: str, *, prefetch: bool) -> Any:
    import tensorflow as tf

    records = tf.data.TFRecordDataset(corpora.files(folder), buffer_size=1 << 20).take(job.records)
    parse = functools.partial(tf.io.parse_example, features=features(job.shapes, tf.io))
    parsed = records.batch(job.batch).map(parse, num_parallel_calls=tf.data.AUTOTUNE)
    if job.is_batched:
        dataset = parsed.cache(name)
    else:
        dataset = parsed.unbatch().cache(name).batch(job.batch)
    return dataset.prefetch(tf.data.AUTOTUNE) if prefetch else dataset


@functools.cache
def scratch(folder: Path) -> tempfile.TemporaryDirectory[str]:
    """On the data's disk, and removed when the process ends."""
    return tempfile.TemporaryDirectory(dir=folder.parent, prefix=".caches-")


def filling(build: Builder, job: Job) -> Spelling:
    def run(folder: Path) -> Iterable[Any]:
        place = Path(scratch(folder).name, "filled")
        shutil.rmtree(place, ignore_errors=True)
        place.mkdir()
        return build(job, folder, str(place / "cache")).as_numpy_iterator()

    return run


def serving(build: Builder, job: Job, *, in_memory: bool = False) -> Spelling:
    @functools.cache
    def filled(folder: Path) -> Any:
        dataset = build(job, folder, "" if in_memory else f"{scratch(folder).name}/cache")
        deque(dataset.as_numpy_iterator(), maxlen=0)
        return dataset

    return lambda folder: filled(folder).as_numpy_iterator()


JOBS = {
    "batched": Job(corpora.numeric, NUMERIC, 1024, is_batched=True),
    "unbatched": Job(corpora.numeric, NUMERIC, 1024, is_batched=False, records=20_000),
    "images": Job(corpora.images, IMAGES, 64, is_batched=False),
}
PASSES = {
    "fill": (filling, 2),
    "serve": (serving, 3),
    "memory": (functools.partial(serving, in_memory=True), 3),
}
PEERS = {
    "plain": functools.partial(peer, prefetch=False),
    "prefetch": functools.partial(peer, prefetch=True),
}

WORKLOADS = [
    Workload(
        f"{pass_name}-{job_name}",
        job.data,
        spell(ours, job),
        {name: spell(build, job) for name, build in PEERS.items()},
        target,
    )
    for pass_name, (spell, target) in PASSES.items()
    for job_name, job in JOBS.items()
]
