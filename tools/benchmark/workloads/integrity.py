"""Verifying files, against only reading their bytes."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ingest.engine.context import usable_cores
from ingest.integrity import verify
from tools.benchmark import corpora
from tools.benchmark.workloads import Workload


def verified_sizes(folder: Path) -> list[int]:
    result = verify(folder / "part-*")
    assert result.ok
    return [report.size for report in result.files]


def read_size(path: str, buffer_bytes: int) -> int:
    buffer, size = bytearray(buffer_bytes), 0
    with open(path, "rb", buffering=0) as file:
        while count := file.readinto(buffer):
            size += count
    return size


def read_sizes(folder: Path, buffer_bytes: int) -> list[int]:
    read = functools.partial(read_size, buffer_bytes=buffer_bytes)
    with ThreadPoolExecutor(usable_cores()) as pool:
        return list(pool.map(read, corpora.files(folder)))


def count_bytes(sizes: Iterable[int]) -> tuple[int, list[int]]:
    sizes = list(sizes)
    return sum(sizes), sizes


PEERS = {
    f"read on every core, {kibibytes} KiB buffer": functools.partial(
        read_sizes, buffer_bytes=kibibytes << 10
    )
    for kibibytes in (256, 1024)
}
WORKLOADS = [
    Workload(f"verify-{data.__name__}", data, verified_sizes, PEERS, 0.5, count_bytes)
    for data in (corpora.images, corpora.numeric, corpora.raw)
]
