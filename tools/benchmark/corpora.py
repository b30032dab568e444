"""Seeded data, written by protobuf and a plain loop, not by the code that is measured."""

from __future__ import annotations

import functools
import gzip
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ingest.formats.framing import masked_crc
from ingest.formats.protos.example_pb2 import Example

SHARDS = 8
INT_NAMES = [f"int_{index}" for index in range(20)]
FLOAT_NAMES = [f"float_{index}" for index in range(20)]
STRING_NAMES = [f"category_{index}" for index in range(26)]


def corpus(fill: Callable[[Path, np.random.Generator], None]) -> Callable[[Path], Path]:
    """Turn a function that fills a folder into one that does so once, under a root."""

    @functools.wraps(fill)
    def ensure(root: Path) -> Path:
        folder, staging = root / fill.__name__, root / f".{fill.__name__}"
        if not folder.exists():
            shutil.rmtree(staging, ignore_errors=True)
            staging.mkdir(parents=True)
            fill(staging, np.random.default_rng(0))
            staging.rename(folder)
        return folder

    return ensure


def files(folder: Path) -> list[str]:
    return sorted(map(str, folder.glob("part-*")))


def frame(record: bytes) -> bytes:
    length = len(record).to_bytes(8, "little")
    return length + masked_crc(length) + record + masked_crc(record)


def write_shards(
    folder: Path, records: Callable[[], Iterable[bytes]], shards: int = SHARDS
) -> None:
    for shard in range(shards):
        with open(folder / f"part-{shard:05}", "wb") as file:
            file.writelines(map(frame, records()))


def example(values: dict[str, list[Any]], rng: np.random.Generator) -> bytes:
    """An Example with its features in a random order, as they are in real files."""
    entries = []
    for name, items in values.items():
        message = Example()
        kind = {int: "int64_list", float: "float_list", bytes: "bytes_list"}[type(items[0])]
        getattr(message.features.feature[name], kind).value.extend(items)
        entries.append(message.features.SerializeToString())
    rng.shuffle(entries)
    body = b"".join(entries)
    length, rest = bytearray(), len(body)
    while rest >= 0x80:
        length.append(rest & 0x7F | 0x80)
        rest >>= 7
    return b"\n" + bytes([*length, rest]) + body


def _numbers(rng: np.random.Generator, ints: int, floats: int) -> dict[str, list[Any]]:
    integers = (10 ** rng.uniform(0, 6, ints)).astype(int).tolist()
    values = zip(
        INT_NAMES[:ints] + FLOAT_NAMES[:floats],
        integers + rng.normal(size=floats).tolist(),
        strict=True,
    )
    return {name: [value] for name, value in values}


def _resampled(
    make: Callable[[], bytes], rng: np.random.Generator, count: int
) -> Callable[[], Iterator[bytes]]:
    """Shards that each hold the same `count` distinct records, in a new order."""
    records = [make() for _ in range(count)]
    return lambda: (records[index] for index in rng.permutation(count))


@corpus
def numeric(folder: Path, rng: np.random.Generator) -> None:
    write_shards(folder, _resampled(lambda: example(_numbers(rng, 20, 20), rng), rng, 50_000))


@corpus
def numeric_gzip(folder: Path, rng: np.random.Generator) -> None:
    for path in map(Path, files(numeric(folder.parent))):
        (folder / path.name).write_bytes(gzip.compress(path.read_bytes(), 6, mtime=0))


@corpus
def numeric_one_file(folder: Path, rng: np.random.Generator) -> None:
    with open(folder / "part-00000", "wb") as file:
        file.writelines(Path(path).read_bytes() for path in files(numeric(folder.parent)))


@corpus
def numeric_ten_times(folder: Path, rng: np.random.Generator) -> None:
    for index, path in enumerate(files(numeric(folder.parent)) * 10):
        os.link(path, folder / f"part-{index:05}")


@corpus
def strings(folder: Path, rng: np.random.Generator) -> None:
    def make() -> bytes:
        words = [[b"%08x" % word] for word in rng.integers(2**32, size=26).tolist()]
        return example(_numbers(rng, 7, 7) | dict(zip(STRING_NAMES, words, strict=True)), rng)

    write_shards(folder, _resampled(make, rng, 30_000))


@corpus
def tokens(folder: Path, rng: np.random.Generator) -> None:
    def make() -> bytes:
        ids = (50_000 ** rng.random((2, 512))).astype(int).tolist()  # Zipf-like, as words are
        return example({"inputs": ids[0], "targets": ids[1]}, rng)

    write_shards(folder, _resampled(make, rng, 20_000))


@corpus
def images(folder: Path, rng: np.random.Generator) -> None:
    def make() -> bytes:
        image = rng.bytes(int(rng.integers(60_000, 160_000)))
        return example({"image": [image], "label": [int(rng.integers(1000))]}, rng)

    write_shards(folder, _resampled(make, rng, 1_250))


@corpus
def raw(folder: Path, rng: np.random.Generator) -> None:
    write_shards(folder, _resampled(lambda: rng.bytes(100), rng, 250_000))


@corpus
def text(folder: Path, rng: np.random.Generator) -> None:
    letters = rng.integers(ord("a"), ord("z") + 1, 1 << 20, np.uint8).tobytes()
    for shard in range(SHARDS):
        spans = rng.integers([0, 10], [len(letters) - 150, 150], (250_000, 2)).tolist()
        lines = (letters[start : start + length] + b"\n" for start, length in spans)
        (folder / f"part-{shard:05}").write_bytes(b"".join(lines))
