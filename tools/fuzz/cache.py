"""The cache file and the codec of its blocks, with the checksums out of the way."""

from __future__ import annotations

import contextlib
from pathlib import Path

import numpy as np

import ingest
from ingest.errors import OpError
from ingest.formats import cache_file

# Real checksums would turn nearly every input away before it reached a parser.
cache_file.crc32c = lambda data, value=0: 0


def seeds(scratch: Path) -> list[bytes]:
    numbers = ingest.Dataset.range(4)
    datasets = [
        numbers,
        numbers.map(lambda n: {"text": b"ab" * n, "pair": (n / 2, str(n))}),
        numbers.map(lambda n: np.ones((n, 2), np.float32)),
        numbers.map(np.arange).ragged_batch(3),
        numbers.map(np.arange).sparse_batch(2, [4]),
        numbers.map(lambda n: b"x" * n).batch(3),
        numbers.map(lambda n: [(None, 1), 1.5, b"", {"a": 1}][n]),
    ]
    paths = [scratch / f"seed-{number}" for number in range(len(datasets))]
    for dataset, path in zip(datasets, paths, strict=True):
        list(dataset.cache(path))
    return [path.read_bytes() for path in paths]


def check(data: bytes, scratch: Path) -> None:
    """A file either gives elements or is refused with one of our errors."""
    path = scratch / "cache"
    path.write_bytes(data)
    with contextlib.suppress(OpError), cache_file.CacheFile(str(path)) as cache:
        for number in range(cache.block_count):
            block = cache.block(number)
            block.slice(0, min(len(block), 100)).rows()
