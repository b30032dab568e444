"""Remote files, from a server with 30 ms to first byte and 50 MB/s a connection; tiny files."""

from __future__ import annotations

import functools
import subprocess
import sys
import urllib.request
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import ingest
from tools.benchmark import corpora
from tools.benchmark.workloads import Workload

BATCH = 64


@corpora.corpus
def one_gigabyte(folder: Path, rng: np.random.Generator) -> None:
    records = [rng.bytes(100_000 - 16) for _ in range(100)]
    corpora.write_shards(folder, lambda: (records[i] for i in rng.integers(100, size=10_000)), 1)


@corpora.corpus
def small_files(folder: Path, rng: np.random.Generator) -> None:
    corpora.write_shards(folder, lambda: (rng.bytes(10_000 - 16) for _ in range(10)), 2_000)


@corpora.corpus
def tiny_files(folder: Path, rng: np.random.Generator) -> None:
    corpora.write_shards(folder, lambda: (rng.bytes(200) for _ in range(5)), 20_000)


@functools.cache
def _server(folder: Path) -> tuple[subprocess.Popen[str], str]:
    """The server ends when this process does, which closes its input."""
    command = [sys.executable, "-m", "tools.http_server", str(folder)]
    command += ["--latency", "0.03", "--rate", "50e6"]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    return process, process.stdout.readline().strip()


def urls(folder: Path) -> list[str]:
    return [f"{_server(folder)[1]}/{Path(path).name}" for path in corpora.files(folder)]


def by_pattern(folder: Path) -> Iterable[Any]:
    return ingest.TFRecordDataset(f"{_server(folder)[1]}/part-*").batch(BATCH)


def by_interleave(folder: Path) -> Iterable[Any]:
    names = ingest.Dataset.list_files(f"{_server(folder)[1]}/part-*", shuffle=False)
    # A block holds a whole file, which keeps the order of the peer's loop.
    return names.interleave(ingest.TFRecordDataset, block_length=BATCH).batch(BATCH)


def one_connection(folder: Path) -> Iterator[bytes]:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(urls(folder)[0]) as reply:
        yield from iter(lambda: reply.read(1 << 20), b"")


def fsspec_loop(folder: Path) -> Iterator[bytes]:
    import fsspec

    for url in urls(folder):
        with fsspec.open(url) as file:
            yield file.read()


def digest_stored_bytes(pieces: Iterable[Any]) -> tuple[int, int]:
    """The peers only download, so batches of records are framed again to compare with them."""
    size = crc = 0
    for piece in pieces:
        data = piece if isinstance(piece, bytes) else b"".join(map(corpora.frame, piece))
        size, crc = size + len(data), zlib.crc32(data, crc)
    return size, crc


def tf_tiny_files(read: Callable[[Any, list[str]], Any], folder: Path) -> Iterable[Any]:
    import tensorflow as tf

    dataset = read(tf.data, corpora.files(folder))
    return dataset.batch(1024).prefetch(tf.data.AUTOTUNE).as_numpy_iterator()


def _whole_files_in_parallel(data: Any, names: list[str]) -> Any:
    return data.Dataset.from_tensor_slices(names).interleave(
        lambda name: data.TFRecordDataset(name, buffer_size=4096), 4, 64, data.AUTOTUNE
    )


TF_TINY_FILES = {
    "in turn": lambda data, names: data.TFRecordDataset(names),
    "in turn, small buffer": lambda data, names: data.TFRecordDataset(names, buffer_size=4096),
    "parallel interleave": _whole_files_in_parallel,
}

WORKLOADS = [
    Workload(
        "remote 1 GB file",
        one_gigabyte,
        lambda folder: ingest.TFRecordDataset(urls(folder)).batch(BATCH),
        {"one connection": one_connection},
        8,
        digest_stored_bytes,
    ),
    *(
        Workload(name, small_files, ours, {"fsspec loop": fsspec_loop}, 15, digest_stored_bytes)
        for name, ours in {
            "remote 2,000 files": by_pattern,
            "remote 2,000 files, interleave": by_interleave,
        }.items()
    ),
    Workload(
        "20,000 tiny local files",
        tiny_files,
        lambda folder: ingest.TFRecordDataset(corpora.files(folder)).batch(1024),
        {name: functools.partial(tf_tiny_files, read) for name, read in TF_TINY_FILES.items()},
        2,
    ),
]
