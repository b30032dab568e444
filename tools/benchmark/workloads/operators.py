"""The operators on data in memory. Each program is written once, and run by both libraries."""

from __future__ import annotations

import functools
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import ingest
from tools.benchmark.digest import digest_batches
from tools.benchmark.workloads import Workload


class Library(NamedTuple):
    """The names that differ between the two. `calls` is the `num_parallel_calls` of a map."""

    Dataset: Any
    RaggedTensor: Any
    TensorSpec: Any
    length: Callable[[Any], Any]
    calls: int | None = None


OURS = Library(ingest.Dataset, ingest.RaggedTensor, ingest.TensorSpec, len)


def workload(target: float, check: Any = digest_batches) -> Callable[[Any], Workload]:
    """tf.data's fastest spelling differs from program to program, so it runs three."""

    def declare(program: Callable[[Library], Any]) -> Workload:
        def peer(spelling: str, _: Path) -> Iterable[Any]:
            import tensorflow as tf

            names = tf.data.Dataset, tf.RaggedTensor, tf.TensorSpec, tf.size
            dataset = program(Library(*names, tf.data.AUTOTUNE if spelling == "parallel" else None))
            if spelling == "parallel":
                dataset = dataset.prefetch(tf.data.AUTOTUNE)
            if spelling == "one thread":
                options = tf.data.Options()
                options.experimental_optimization.map_parallelization = False
                options.threading.private_threadpool_size = 1
                options.threading.max_intra_op_parallelism = 1
                dataset = dataset.with_options(options)
            return dataset.as_numpy_iterator()

        peers = {
            key: functools.partial(peer, key) for key in ("defaults", "parallel", "one thread")
        }
        name = program.__name__.replace("_", "-")
        return Workload(name, lambda root: root, lambda _: program(OURS), peers, target, check)

    return declare


def digest_elements(elements: Iterable[Any]) -> tuple[int, int]:
    return digest_batches([np.array(list(elements))])


@functools.cache
def table(rows: int, columns: int, dtype: str = "float32") -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    return rng.integers(0, 255, (rows, columns)).astype(dtype), rng.integers(0, 10, rows)


@functools.cache
def tokens(rows: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    lengths = rng.integers(8, 256, rows)
    return rng.integers(1, 50_000, lengths.sum()), lengths


def sentences(library: Library, rows: int) -> Any:
    ragged = library.RaggedTensor.from_row_lengths(*tokens(rows))
    dataset = library.Dataset.from_tensor_slices(ragged)
    # TensorFlow pads the slices of a ragged tensor only once a map has made them dense.
    return dataset if library is OURS else dataset.map(lambda row: row, library.calls)


@workload(3)
def shuffle_batch(library: Library) -> Any:
    return library.Dataset.from_tensor_slices(table(200_000, 32)).shuffle(10_000, 0).batch(256)


@workload(3)
def shuffle_batch_images(library: Library) -> Any:
    images = library.Dataset.from_tensor_slices(table(60_000, 28 * 28, "uint8"))
    return images.shuffle(60_000, 0).batch(128).repeat(4)


@workload(4)
def padded_batch(library: Library) -> Any:
    return sentences(library, 50_000).padded_batch(64)


@workload(2)
def bucket_by_length(library: Library) -> Any:
    rows = sentences(library, 30_000)
    return rows.bucket_by_sequence_length(library.length, [32, 64, 128], [256, 128, 64, 32])


@workload(20, digest_elements)
def elements(library: Library) -> Any:
    return library.Dataset.from_tensor_slices(table(10_000, 32)[0])


@workload(2)
def cheap_map(library: Library) -> Any:
    return library.Dataset.range(60_000).map(lambda x: x * 2 + 1, library.calls).batch(1024)


@workload(2)
def cheap_map_of_pairs(library: Library) -> Any:
    pairs = library.Dataset.from_tensor_slices(table(50_000, 32))
    return pairs.map(lambda x, y: (x * 0.5, y), library.calls).batch(256)


@workload(2)
def cheap_filter(library: Library) -> Any:
    return library.Dataset.range(80_000).filter(lambda x: x % 3 == 0).batch(1024)


@workload(2)
def window(library: Library) -> Any:
    series = library.Dataset.from_tensor_slices(table(15_000, 4)[0])
    return series.window(24, 1, drop_remainder=True).flat_map(lambda w: w.batch(24)).batch(64)


@workload(2)
def unbatch(library: Library) -> Any:
    return library.Dataset.from_tensor_slices(table(300_000, 32)).batch(1000).unbatch().batch(256)


@workload(2)
def flat_map(library: Library) -> Any:
    rows = library.Dataset.from_tensor_slices(table(20_000, 16)[0])
    return rows.flat_map(library.Dataset.from_tensor_slices).batch(1024)


@workload(1)
def flat_map_with_map(library: Library) -> Any:
    rows = library.Dataset.from_tensor_slices(table(5_000, 8)[0])
    slices = library.Dataset.from_tensor_slices
    return rows.flat_map(lambda row: slices(row).map(lambda x: x + 1)).batch(1024)


@workload(1)
def flat_map_with_repeat(library: Library) -> Any:
    numbers = library.Dataset.range(20_000)
    return numbers.flat_map(lambda x: library.Dataset.from_tensors(x).repeat(3)).batch(1024)


@workload(2)
def interleave_slices(library: Library) -> Any:
    rows = library.Dataset.from_tensor_slices(table(15_000, 16)[0])
    return rows.interleave(library.Dataset.from_tensor_slices, 16).batch(1024)


@workload(2)
def short_repeat(library: Library) -> Any:
    return library.Dataset.from_tensor_slices(table(4, 8)).repeat(50_000).batch(256)


@workload(2)
def short_shuffled_repeat(library: Library) -> Any:
    rows = library.Dataset.from_tensor_slices(table(150, 4))
    return rows.shuffle(150, 0).repeat(2_000).batch(256)


@workload(2)
def short_cached_repeat(library: Library) -> Any:
    return library.Dataset.from_tensor_slices(table(20, 4)).cache().repeat(10_000).batch(256)


@workload(2)
def short_cached_shuffled_repeat(library: Library) -> Any:
    rows = library.Dataset.from_tensor_slices(table(150, 4)).cache()
    return rows.shuffle(150, 0).batch(32).repeat(1_000)


@workload(1)
def flat_map_with_shuffle(library: Library) -> Any:
    rows = library.Dataset.from_tensor_slices(table(5_000, 8)[0])
    slices = library.Dataset.from_tensor_slices
    return rows.flat_map(lambda row: slices(row).shuffle(8, 0)).batch(1024)


@workload(2)
def zip_two(library: Library) -> Any:
    parts = map(library.Dataset.from_tensor_slices, table(300_000, 32))
    return library.Dataset.zip(*parts).batch(256)


@workload(2)
def generator(library: Library) -> Any:
    signature = library.TensorSpec([32], np.float32), library.TensorSpec([], np.int64)
    pairs = functools.partial(zip, *table(5_000, 32))
    return library.Dataset.from_generator(pairs, output_signature=signature).batch(64)


def slow_epoch(is_overlapped: bool, _: Path) -> Iterator[Any]:
    """A map that waits 6 ms for each element, beside a consumer that waits 3 ms."""

    def slow(x: np.int64) -> np.int64:
        time.sleep(0.006)
        return x

    dataset = ingest.Dataset.range(100).map(slow, ingest.AUTOTUNE if is_overlapped else None)
    for element in dataset.prefetch(ingest.AUTOTUNE) if is_overlapped else dataset:
        time.sleep(0.003)
        yield element


def busy_epoch(executor: Any, _: Path) -> Iterable[Any]:
    """A map that holds the GIL for about a millisecond for each element."""
    return ingest.Dataset.range(3_000).map(
        lambda x: sum(i * i % 7 for i in range(20_000)) + x, ingest.AUTOTUNE, executor=executor
    )


WORKLOADS = [
    *(value for value in list(globals().values()) if isinstance(value, Workload)),
    Workload(
        "slow-map",
        lambda root: root,
        functools.partial(slow_epoch, True),
        {"ingest without AUTOTUNE and prefetch": functools.partial(slow_epoch, False)},
        2,
        digest_elements,
    ),
    Workload(
        "process-map",
        lambda root: root,
        functools.partial(busy_epoch, "process"),
        {"ingest on threads": functools.partial(busy_epoch, "thread")},
        1.5,
        digest_elements,
    ),
]
