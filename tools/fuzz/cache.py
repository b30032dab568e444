"""The cache file and the codec of its blocks, with the checksums out of the way."""

from __future__ import annotations

import contextlib
import copy
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import ingest
from ingest.errors import OpError
from ingest.formats import cache_file
from ingest.values import codec
from ingest.values.columns import Column

# Real checksums would turn nearly every input away before it reached a parser.
cache_file.block_crc = lambda data, value=0: 0
_ODD_VALUES = [
    -1,
    0,
    1,
    2,
    3,
    16,
    2**31,
    2**62,
    -(2**63),
    2**64,
    0.5,
    None,
    True,
    "",
    "|O",
    "<f2",
    [],
]
_blocks: list[bytes] = []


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
        with cache_file.CacheFile(str(path)) as cache:
            _blocks.append(b"".join(codec.encode(cache.block(0))))
    edits = [bytes([number, 0, 0, 0]) for number in range(len(paths))]
    return [path.read_bytes() for path in paths] + edits


def check(data: bytes, scratch: Path) -> None:
    """A file or a block either gives elements, or is refused with the error that it promises.

    Changing bytes at random mostly breaks a block's JSON, so short inputs are edits to its tree.
    """
    if 0 < len(data) < 32:
        with contextlib.suppress(OpError):
            _use(_decoded(_edited(_blocks[data[0] % len(_blocks)], data[1:])))
    path = scratch / "cache"
    path.write_bytes(data)
    with contextlib.suppress(OpError), cache_file.CacheFile(str(path)) as cache:
        for number in range(cache.block_count):
            _use(cache.block(number))


def _decoded(encoding: bytes) -> Any:
    with contextlib.suppress(ValueError, OverflowError):
        value = codec.decode(np.frombuffer(bytearray(encoding), np.uint8))
        return value if isinstance(value, Column) and len(value) else None
    return None


def _use(block: Column | None) -> None:
    if block:
        block.slice(0, min(len(block), 100)).rows()


def _edited(encoding: bytes, edits: bytes) -> bytes:
    """Each three bytes of `edits` say what kind of change to make, where, and to what."""
    size = int.from_bytes(encoding[:8], "little")
    root, arrays = [json.loads(encoding[8 : 8 + size])], bytearray(encoding[8 + size :])
    for kind, where, what in zip(edits[::3], edits[1::3], edits[2::3], strict=False):
        slots = list(_slots(root))
        parent, index = slots[where % len(slots)]
        if kind % 3 == 0:
            other, other_index = slots[what % len(slots)]
            parent[index] = copy.deepcopy(other[other_index])
        elif kind % 3 == 1:
            parent[index] = copy.copy(_ODD_VALUES[what % len(_ODD_VALUES)])
        elif arrays:
            arrays[where % len(arrays)] = what
    tree = json.dumps(root[0]).encode()
    tree += b" " * (-(8 + len(tree)) % 16)
    return len(tree).to_bytes(8, "little") + tree + arrays


def _slots(node: list[Any]) -> Iterator[tuple[list[Any], int]]:
    for index, child in enumerate(node):
        yield node, index
        if isinstance(child, list):
            yield from _slots(child)
