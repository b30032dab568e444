"""global_shuffle: the permutation, and the sources that it reaches."""

import gzip
import itertools
import math
import os
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from contract import check_contract
from support import FIXTURES, example, framed, plain, until_error, write_records

import ingest
from ingest import Dataset, TFRecordDataset
from ingest.access.shuffle import permuted
from ingest.dataset.base import dataset_of
from ingest.errors import DataLossError, FailedPreconditionError, InvalidArgumentError
from ingest.storage import scattered

FEATURES = {"n": ingest.FixedLenFeature([], "int64")}
RECORDS = [example(n=[n], pad=[b"x" * (n % 7)]) for n in range(23)]


@pytest.fixture
def shards(tmp_path):
    """Uneven shards: a plain one, an empty one, a compressed one and a short one."""
    write_records(tmp_path / "part-0", RECORDS[:12])
    write_records(tmp_path / "part-1", [])
    (tmp_path / "part-2").write_bytes(gzip.compress(framed(RECORDS[12:22])))
    write_records(tmp_path / "part-3", RECORDS[22:])
    return str(tmp_path / "part-*")


def shuffled(elements, seed=1):
    """What any source of these elements must give: the order depends on their number alone."""
    return [elements[index] for index in Dataset.range(len(elements)).global_shuffle(seed)]


def assert_uniform(counts, cells):
    """Pearson's statistic is within five standard deviations of its mean."""
    expected = sum(counts) / cells
    statistic = sum((count - expected) ** 2 for count in counts) / expected
    statistic += (cells - len(counts)) * expected
    assert abs(statistic - (cells - 1)) < 5 * math.sqrt(2 * (cells - 1)) + 3


@pytest.mark.parametrize("size", [1, 2, 3, 255, 256, 257, 1000, 65536, 65537, 300_001])
def test_each_position_has_one_image(size):
    assert np.array_equal(np.sort(permuted(np.arange(size), size, (1, size))), np.arange(size))


@pytest.mark.parametrize("size", [2, 3, 4, 5])
def test_every_order_of_a_few_is_equally_likely(size):
    orders = Counter(tuple(permuted(np.arange(size), size, (seed, 0))) for seed in range(6000))
    assert_uniform(list(orders.values()), math.factorial(size))


@pytest.mark.parametrize("size", [256, 300, 70_000, 10**12])
def test_neighbours_land_independently(size):
    pairs = np.array([permuted(np.arange(2), size, (seed, 7)) for seed in range(4000)])
    assert_uniform(np.bincount(pairs * 8 // size @ [8, 1]), 64)


def test_steps_within_one_large_permutation_are_uniform():
    size = 1 << 17
    images = permuted(np.arange(size), size, (3, 4))
    for lag in 1, 256, 512:
        steps = (images[lag:] - images[:-lag]) % size
        assert_uniform(np.bincount(steps % 256), 256)
        assert_uniform(np.bincount(steps >> 9), 256)


def test_odd_permutations_occur():
    def is_odd(images):
        return np.triu(images[:, None] > images).sum() % 2

    assert 70 < sum(is_odd(permuted(np.arange(256), 256, (seed, 0))) for seed in range(200)) < 130


def test_each_pass_has_a_new_order_that_the_seed_fixes():
    dataset = Dataset.range(50).global_shuffle(3)
    passes = [plain(dataset) for _ in range(3)]
    assert len(set(map(tuple, passes))) == 3
    assert plain(Dataset.range(50).global_shuffle(3).repeat(3)) == list(itertools.chain(*passes))
    assert plain(Dataset.range(50).global_shuffle(4)) != passes[0]
    assert plain(Dataset.range(50).global_shuffle()) != plain(Dataset.range(50).global_shuffle())


def test_records_keep_the_contract(shards):
    check_contract(lambda: TFRecordDataset(shards).global_shuffle(1), shuffled(RECORDS))


def test_memory_keeps_the_contract():
    rows = np.arange(20).reshape(10, 2)
    check_contract(
        lambda: Dataset.from_tensor_slices({"x": rows}).global_shuffle(1),
        shuffled([{"x": row} for row in rows.tolist()]),
    )


@pytest.mark.parametrize(
    "read",
    [
        lambda files: TFRecordDataset(files, num_parallel_reads=3),
        lambda files: TFRecordDataset(Dataset.list_files(files)),
        lambda files: Dataset.list_files(files).interleave(TFRecordDataset),
        lambda files: Dataset.list_files(files).flat_map(lambda name: TFRecordDataset(name)),
        lambda files: TFRecordDataset(files).shuffle(5).prefetch(2).global_shuffle(),
    ],
)
def test_only_its_own_seed_decides_however_the_files_are_read(shards, read):
    dataset = read(shards).parse(FEATURES).map(lambda row: row["n"]).global_shuffle(1)
    assert len(dataset) == 23
    assert plain(dataset) == shuffled(range(23))


@pytest.mark.parametrize(
    "build",
    [
        lambda records: records.parse(FEATURES).skip(2).take(15).shard(2, 1),
        lambda records: records.parse(),
        lambda records: records.enumerate(5),
        lambda records: records.take(0),
        lambda records: TFRecordDataset([]),
        lambda records: records.concatenate(Dataset.from_tensor_slices([b"a", b"b"])),
        lambda records: Dataset.zip(records, Dataset.range(100, 0, -3)),
        lambda records: Dataset.from_tensors([1, 2]),
        lambda records: records.batch(2).cache(),
        lambda records: ingest.read(FIXTURES / "corpus-v1"),
        lambda records: ingest.read(FIXTURES / "tfds", split="train[1:-1]+test").map(str),
    ],
)
def test_it_permutes_what_the_input_gives(shards, build):
    expected = shuffled(plain(build(TFRecordDataset(shards))))
    assert plain(build(TFRecordDataset(shards)).global_shuffle(1)) == expected


def test_a_filter_runs_after_it():
    dataset = Dataset.range(30).filter(lambda n: n % 3 == 0).global_shuffle(1)
    assert plain(dataset) == [n for n in shuffled(range(30)) if n % 3 == 0]


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
@pytest.mark.parametrize(
    "text", [b"a\nbb\r\n\n\r\nlast", b"\xef\xbb\xbfa\nb\n", b"a\rb\r\rc", b"a\nb\r", b"a\n\r", b""]
)
def test_lines_are_those_that_reading_gives(tmp_path, text, compress):
    (tmp_path / "text").write_bytes(compress(text))
    lines = ingest.TextLineDataset(tmp_path / "text")
    assert plain(lines.global_shuffle(1)) == shuffled(plain(lines))


@pytest.mark.parametrize("name", ["{}/cache", "memory://{}/cache"])
def test_a_file_cache_is_filled_once_and_then_read_in_place(tmp_path, name):
    calls = []

    def build():
        def describe(n):
            calls.append(n)
            return {"n": n, "text": b"x" * n, "ids": np.arange(n % 3)}

        return Dataset.range(12).map(describe).cache(name.format(tmp_path)).global_shuffle(1)

    rows = [{"n": n, "text": b"x" * n, "ids": list(range(n % 3))} for n in range(12)]
    assert plain(build()) == shuffled(rows)
    calls.clear()
    check_contract(build, shuffled(rows))
    assert not calls


def test_a_saved_dataset_of_many_blocks(tmp_path):
    rows = np.arange(3_000_000).reshape(-1, 100)
    for compression in None, "GZIP":
        Dataset.from_tensor_slices(rows).save(str(tmp_path / "saved"), compression)
        (batch,) = Dataset.load(str(tmp_path / "saved")).global_shuffle(1).batch(len(rows))
        assert np.array_equal(batch, shuffled(rows))


def test_shares_split_one_permutation():
    whole = shuffled(range(10))

    def share(**positions):
        return plain(dataset_of(replace(Dataset.range(10).global_shuffle(1)._plan, **positions)))

    assert share(start=1, step=4) == whole[1::4]
    assert share(start=3, step=4, count=3) == [whole[3], whole[7], whole[1]]


def test_the_state_is_small_and_resumes_far_in():
    def build():
        return Dataset.range(10**15).global_shuffle().batch(100_000)

    iterator, resumed = iter(build()), iter(build())
    for _ in range(3):
        next(iterator)
    assert len(iterator.get_state()) < 1000
    resumed.set_state(iterator.get_state())
    assert np.array_equal(next(resumed), next(iterator))


def test_a_state_is_refused_once_a_file_has_changed(shards, tmp_path):
    iterator = iter(TFRecordDataset(shards).global_shuffle(1))
    next(iterator)
    state = iterator.get_state()
    write_records(tmp_path / "part-0", RECORDS[:12][::-1])
    resumed = iter(TFRecordDataset(shards).global_shuffle(1))
    with pytest.raises(FailedPreconditionError, match="part-0"):
        resumed.set_state(state)
        next(resumed)


def test_a_record_damaged_after_indexing_is_an_error_in_its_place(tmp_path):
    path = write_records(tmp_path / "data", RECORDS)
    assert len(TFRecordDataset(path).global_shuffle(1)) == 23
    status, offset = os.stat(path), len(framed(RECORDS[:5]))
    with open(path, "r+b") as file:
        file.seek(offset + 13)
        file.write(b"\xff")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    expected = shuffled([*RECORDS[:5], DataLossError, *RECORDS[6:]])
    check_contract(lambda: TFRecordDataset(path).global_shuffle(1), expected)
    _, error = until_error(TFRecordDataset(path).global_shuffle(1))
    assert (error.path, error.record, error.offset) == (path, 5, offset)


def test_a_file_that_cannot_be_indexed_is_never_passed_over(tmp_path):
    (tmp_path / "cut").write_bytes(framed(RECORDS)[:-3])
    with pytest.raises(DataLossError, match=r"record 22.*ingest repair"):
        next(iter(TFRecordDataset(tmp_path / "cut").ignore_errors().global_shuffle()))


@pytest.mark.parametrize("spare", [0, 1])
def test_more_files_than_may_stay_open(tmp_path, monkeypatch, spare):
    monkeypatch.setattr(scattered, "_spare_descriptors", lambda: spare)
    files = [write_records(tmp_path / str(n), [record]) for n, record in enumerate(RECORDS)]
    assert plain(TFRecordDataset(files).global_shuffle(1)) == shuffled(RECORDS)


def test_a_cache_behind_it_notices_a_changed_file(shards, tmp_path):
    def build():
        records = Dataset.list_files(shards, seed=0).interleave(TFRecordDataset)
        return records.global_shuffle(1).cache(str(tmp_path / "cache"), on_stale="rebuild")

    assert len(plain(build())) == 23
    write_records(tmp_path / "part-1", [b"new"])
    assert len(plain(build())) == 24


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda files: TFRecordDataset(files).batch(2), "Batch"),
        (lambda files: TFRecordDataset(files).repeat(), "Repeat"),
        (lambda files: TFRecordDataset(files).shuffle(4).take(3), "take, skip"),
        (lambda files: TFRecordDataset(files).filter(bool).take(3), "Filter"),
        (lambda files: ingest.TextLineDataset(files, encoding="latin-1"), "lines as bytes"),
        (lambda files: Dataset.counter(), "no end"),
        (lambda files: Dataset.list_files(files).repeat().interleave(TFRecordDataset), "no end"),
        (
            lambda files: Dataset.list_files(files).interleave(
                lambda name: TFRecordDataset(name).map(len)
            ),
            "Map",
        ),
    ],
)
def test_what_has_no_numbers_is_refused(shards, build, cause):
    with pytest.raises(InvalidArgumentError, match=f"{cause}.*cache"):
        next(iter(build(shards).global_shuffle()))
