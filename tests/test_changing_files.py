"""Local files and listings that change during a pass, or between saving and restoring."""

import itertools
import os
import shutil
import threading
import tracemalloc

import numpy as np
import pytest
from crc32c import crc32c
from support import framed, until_error, write_records

from ingest import Dataset, TextLineDataset, TFRecordDataset
from ingest.errors import FailedPreconditionError
from ingest.storage.ledger import Ledger
from ingest.storage.local import LocalStream

LARGE = [b"%05d" % index * 2000 for index in range(2000)]
PIPELINES = [
    TFRecordDataset,
    lambda pattern: Dataset.list_files(pattern, seed=0).interleave(TFRecordDataset, 2),
    lambda pattern: TFRecordDataset(pattern).shuffle(5, seed=0),
]


def saved_after(dataset, count):
    iterator = iter(dataset)
    assert len(list(itertools.islice(iterator, count))) == count
    return iterator.get_state(), list(iterator)


def resumed(dataset, state):
    iterator = iter(dataset)
    iterator.set_state(state)
    return until_error(iterator)


def write_small(folder, letter):
    folder.mkdir(exist_ok=True)
    for index in range(6):
        write_records(folder / f"f{index}", [b"%b%d%d" % (letter, index, row) for row in range(3)])
    return str(folder / "f*")


@pytest.mark.parametrize("build", PIPELINES)
@pytest.mark.parametrize("count", [1, 4, 8])
def test_same_size_replacements_are_refused_and_copies_resume(tmp_path, build, count):
    folder = tmp_path / "data"
    pattern = write_small(folder, b"a")
    state, rest = saved_after(build(pattern), count)
    folder.rename(tmp_path / "old")
    shutil.copytree(tmp_path / "old", folder, copy_function=shutil.copy)
    assert resumed(build(pattern), state) == (rest, None)
    write_small(folder, b"b")
    records, error = resumed(build(pattern), state)
    assert records == rest[: len(records)]
    assert isinstance(error, FailedPreconditionError)


def test_a_changed_stretch_of_a_large_file(tmp_path):
    path = write_records(tmp_path / "a", LARGE)
    state, _ = saved_after(TFRecordDataset(path), 700)
    write_records(path, LARGE)
    iterator = iter(TFRecordDataset(path))
    iterator.set_state(state)
    assert list(itertools.islice(iterator, 700)) == LARGE[700:1400]
    state, times = iterator.get_state(), os.stat(path)
    write_records(path, [*LARGE[:1200], *LARGE[:15], *LARGE[1215:]])
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    records, error = resumed(TFRecordDataset(path), state)
    assert not records and f"{path} has changed" in str(error)


@pytest.mark.parametrize("build", PIPELINES)
def test_a_changed_listing(tmp_path, build):
    pattern = write_small(tmp_path, b"a")
    state, _ = saved_after(build(pattern), 1)
    write_records(tmp_path / "f", [b"new"])
    records, error = resumed(build(pattern), state)
    assert not records and "matches other files" in str(error)


def test_changes_during_a_read(tmp_path):
    path, other = tmp_path / "a", tmp_path / "b"

    def after(change):
        iterator = iter(TFRecordDataset(write_records(path, LARGE)))
        os.utime(path, (0, 0))
        first = next(iterator)
        change()
        records, error = until_error(iterator)
        assert [first, *records] == LARGE[: len(records) + 1]
        return len(records) + 1 == len(LARGE), type(error)

    refused = False, FailedPreconditionError
    assert after(lambda: write_records(path, LARGE[::-1])) == refused
    assert after(lambda: os.truncate(path, len(framed(LARGE[:1500])))) == refused
    assert after(path.touch) == (True, type(None))
    assert after(lambda: os.replace(write_records(other, LARGE[::-1]), path)) == (True, type(None))


def test_a_file_may_change_between_passes(tmp_path):
    path = write_records(tmp_path / "a", [b"old"])
    iterator = iter(TFRecordDataset(path).repeat(2))
    assert next(iterator) == b"old"
    write_records(path, [b"newer"])
    assert list(iterator) == [b"newer"]


@pytest.mark.parametrize(
    ("reader", "content"), [(TFRecordDataset, framed([b"x"])), (TextLineDataset, b"x")]
)
def test_a_pipe_among_files(tmp_path, reader, content):
    os.mkfifo(tmp_path / "b")
    (tmp_path / "a").write_bytes(content)
    threading.Thread(target=(tmp_path / "b").write_bytes, args=[content], daemon=True).start()
    assert list(reader(str(tmp_path / "*"))) == [b"x", b"x"]


def test_a_wide_interleave_stays_within_the_budget(tmp_path):
    path = write_records(tmp_path / "a", LARGE)
    for index in range(63):
        os.link(path, f"{path}{index}")
    next(iter(TFRecordDataset(path)))
    tracemalloc.start()
    try:
        dataset = Dataset.list_files(path + "*").interleave(TFRecordDataset, 64)
        assert sum(1 for _ in dataset.take(40_000)) == 40_000
        assert tracemalloc.get_traced_memory()[1] < 100 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("start", [0, 5, 4 << 20, (4 << 20) + 100, (5 << 20) - 7])
@pytest.mark.parametrize("step", [4001, 1 << 17, 300_000, 4 << 20])
def test_the_stored_checksum_covers_the_same_bytes_however_a_file_is_read(start, step, tmp_path):
    """Saved states hold it: the first 4 MiB, and then the first 4 KiB of each 128 KiB."""
    content = np.random.default_rng(0).integers(256, size=(6 << 20) + 99, dtype=np.uint8)
    content.tofile(path := str(tmp_path / "data"))
    ledger = Ledger()
    stream = LocalStream(path, start, ledger, None)
    while stream.readinto(memoryview(bytearray(step))):
        pass
    stream.close()
    offsets = np.arange(len(content))
    covered = (offsets < 4 << 20) | (offsets % (128 << 10) < 4 << 10)
    assert ledger.seen[path].crc == crc32c(content[covered])
