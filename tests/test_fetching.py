"""Files large enough for a thread to fetch their blocks ahead, and for the next to start early."""

import gzip
import io
import itertools
import os
import random
import threading
import time

import numpy as np
import pytest
from contract import iterate
from support import framed, until_error

from ingest import Dataset, TextLineDataset, TFRecordDataset
from ingest.engine import threads
from ingest.engine.context import Settings
from ingest.errors import DataLossError, FailedPreconditionError, NotFoundError
from ingest.formats.cache_file import CacheFile
from ingest.ops.file_reader import FileReader
from ingest.storage.blocks import BLOCK_BYTES, Blocks
from ingest.storage.budget import TOTAL_BYTES
from ingest.storage.recycling import recycled

BLOCK_SIZES = [10_000, 300_000, BLOCK_BYTES]
both_packings = pytest.mark.parametrize("is_gzip", [False, True], ids=["plain", "gzip"])
block_sizes = pytest.mark.parametrize("block_bytes", BLOCK_SIZES)


def make_records(size, seed=0):
    """Mostly small, with some larger than a block's spare room and some larger than a block."""
    draw, records = random.Random(seed), []
    while size > 0:
        (longest,) = draw.choices([600, 20_000, 700_000], [1000, 20, 1])
        records.append(draw.randbytes(draw.randrange(longest)))
        size -= len(records[-1])
    return records


def store(path, content, is_gzip=False):
    path.write_bytes(gzip.compress(content, 0) if is_gzip else content)
    return str(path)


def store_files(folder, count, is_gzip=False):
    parts = [make_records(1_500_000, seed) for seed in range(count)]
    return [store(folder / str(n), framed(part), is_gzip) for n, part in enumerate(parts)], parts


def reading(dataset, block_bytes):
    return iterate(dataset, Settings(block_bytes=block_bytes))


def take(iterator, count):
    return list(itertools.islice(iterator, count))


def eventually(condition):
    deadline = time.monotonic() + 3
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.005)
    return condition()


def open_files(folder):
    links = [os.path.realpath(entry.path) for entry in os.scandir("/dev/fd")]
    return {link for link in links if link.startswith(os.path.realpath(folder))}


@pytest.fixture(autouse=True)
def nothing_is_left(tmp_path):
    before = set(threading.enumerate())
    yield
    assert eventually(lambda: set(threading.enumerate()) <= before and not open_files(tmp_path))


class Source(io.BytesIO):
    """Gives little at a time, and fails at its end."""

    def readinto(self, target):
        if count := super().readinto(target[:37]):
            return count
        raise DataLossError("cut")


@pytest.mark.parametrize("seed", range(20))
def test_blocks_give_every_byte_once_and_then_the_error(seed):
    draw = random.Random(seed)
    content, taken = draw.randbytes(5000), []
    blocks = Blocks(Source(content), "name", draw.choice([1, 8, 64, 500]))
    with pytest.raises(DataLossError, match="cut"):
        while True:
            for _ in range(draw.randrange(4)):
                blocks.fetch()
            assert blocks.extend(draw.choice([0, 0, draw.randrange(700)]))
            taken.append(blocks.consume(max(len(blocks.data) - draw.choice([0, 1, 7, 90]), 0)))
    assert b"".join([*taken, blocks.data]) == content
    assert blocks.offset == sum(map(len, taken))


def test_a_fetch_that_is_under_way_closes_the_stream():
    entered, free = threading.Event(), threading.Event()

    class Stalled(io.BytesIO):
        def readinto(self, target):
            entered.set()
            free.wait()
            return super().readinto(target)

    stream = Stalled(b"content")
    blocks = Blocks(stream, "name", 64)
    fetcher = threading.Thread(target=blocks.fetch, daemon=True)
    fetcher.start()
    entered.wait()
    blocks.close()
    assert not stream.closed
    free.set()
    fetcher.join()
    assert stream.closed


@pytest.mark.parametrize("view_of", [lambda a: a[8:][8:], lambda a: a[8:].data, np.frombuffer])
def test_memory_comes_back_only_after_its_last_view(view_of):
    array = recycled(12_344)
    address, view = array.ctypes.data, view_of(array)
    del array
    other = recycled(12_344)
    assert other.ctypes.data != address
    del view
    assert recycled(12_344).ctypes.data == address


@both_packings
@block_sizes
def test_records_arrive_whole_and_in_order(block_bytes, is_gzip, tmp_path):
    paths, parts = store_files(tmp_path, 3, is_gzip)
    paths.append(store(tmp_path / "large", framed(parts[0]) * 7, is_gzip))
    records = [*itertools.chain(*parts), *parts[0] * 7]
    assert list(reading(TFRecordDataset(paths), block_bytes)) == records
    order = Dataset.range(len(records)).shuffle(5000, seed=1)
    mixed = TFRecordDataset(paths).shuffle(5000, seed=1).prefetch(3)
    assert list(reading(mixed, block_bytes)) == [records[index] for index in order]


@both_packings
@block_sizes
@pytest.mark.parametrize("encoding", [None, "utf-16"])
def test_lines_arrive_whole_and_in_order(encoding, block_bytes, is_gzip, tmp_path):
    lines = [record.hex() for record in make_records(600_000)]
    path = store(tmp_path / "text", "\r\n".join(lines).encode(encoding or "ascii"), is_gzip)
    found = list(reading(TextLineDataset([path, path], encoding=encoding), block_bytes))
    assert found == 2 * (lines if encoding else list(map(str.encode, lines)))


@both_packings
@block_sizes
def test_a_state_saved_while_blocks_are_ahead_resumes_exactly(block_bytes, is_gzip, tmp_path):
    paths, parts = store_files(tmp_path, 2, is_gzip)
    records, first = [*parts[0], *parts[1], *parts[0]], len(parts[0])
    dataset, done = TFRecordDataset([*paths, paths[0]]), 0
    with reading(dataset, block_bytes) as iterator:
        for stop in first // 2, first - 1, first, first + 1, len(records) - 9:
            assert take(iterator, stop - done) == records[done:stop]
            resumed, done = reading(dataset, 1 << 17), stop
            resumed.set_state(iterator.get_state())
            assert list(resumed) == records[stop:]


@both_packings
@block_sizes
def test_damage_is_met_in_its_place(block_bytes, is_gzip, tmp_path):
    records = make_records(2_000_000)
    bad = next(n for n in range(len(records) * 3 // 4, len(records)) if records[n])
    content, offset = bytearray(framed(records)), len(framed(records[:bad]))
    content[offset + 12] ^= 1
    paths = [store(tmp_path / "flipped", content, is_gzip)] * 2
    iterator = reading(TFRecordDataset(paths), block_bytes)
    for _ in paths:
        good, error = until_error(iterator)
        assert good == records[:bad]
        assert isinstance(error, DataLossError) and f"offset {offset}:" in str(error)
    assert not list(iterator)
    with pytest.warns(Warning, match="checksum"):
        skipped = list(reading(TFRecordDataset(paths, on_corrupt="skip"), block_bytes))
    assert skipped == 2 * (records[:bad] + records[bad + 1 :])


@block_sizes
@pytest.mark.parametrize("spoil", [lambda d: d[:-3], lambda d: d[:-8] + bytes(4) + d[-4:]])
def test_a_bad_gzip_trailer_comes_after_every_record(spoil, block_bytes, tmp_path):
    records = make_records(800_000)
    path = store(tmp_path / "data", spoil(gzip.compress(framed(records), 0)))
    good, error = until_error(reading(TFRecordDataset(path), block_bytes))
    assert good == records and isinstance(error, DataLossError)


@both_packings
@pytest.mark.parametrize("size_change", [-100_000, 0, 100_000])
def test_a_file_that_changes_gives_only_its_old_records(size_change, is_gzip, tmp_path):
    (path,), (records,) = store_files(tmp_path, 1, is_gzip)
    iterator = reading(TFRecordDataset(path), 20_000)
    start, size = take(iterator, 300), os.path.getsize(path)
    with open(path, "r+b") as file:
        file.write(bytes(size))
        file.truncate(size + size_change)
    os.utime(path, (0, 0))
    rest, error = until_error(iterator)
    assert start + rest == records[: 300 + len(rest)]
    assert isinstance(error, (FailedPreconditionError, DataLossError)) and "changed" in str(error)


@both_packings
def test_a_file_that_starts_early_fails_only_in_its_turn(is_gzip, tmp_path):
    paths, parts = store_files(tmp_path, 2, is_gzip)
    text, missing = store(tmp_path / "text", b"words\n" * 200_000), str(tmp_path / "missing")
    iterator = reading(TFRecordDataset([paths[0], paths[0], text, paths[1], missing]), 1 << 16)
    for part, kind in zip([2 * parts[0], parts[1]], [DataLossError, NotFoundError], strict=True):
        good, error = until_error(iterator)
        assert good == part and isinstance(error, kind)
    assert not list(iterator)


@pytest.mark.skipif(not os.path.exists("/proc/self/fd"), reason="needs /proc")
def test_dropping_the_iterator_closes_the_file_that_started_early(tmp_path):
    paths, parts = store_files(tmp_path, 3, is_gzip=True)
    # A long chunk could take in all of the last file, which would then be closed already.
    iterator = iterate(TFRecordDataset(paths), Settings(block_bytes=1 << 16, chunk_rows=64))
    take(iterator, len(parts[0]) + len(parts[1]) * 3 // 4)
    assert eventually(lambda: os.path.realpath(paths[2]) in open_files(tmp_path))
    del iterator
    assert eventually(lambda: not open_files(tmp_path))


@pytest.mark.skipif(not os.path.exists("/proc/self/fd"), reason="needs /proc")
def test_the_file_behind_a_plain_one_starts_only_at_its_last_block(tmp_path):
    records = [bytes([number]) * 10_000 for number in range(200)]
    paths = [store(tmp_path / name, framed(records)) for name in "ab"]
    with iterate(TFRecordDataset(paths), Settings(block_bytes=1 << 16, chunk_rows=2)) as iterator:
        take(iterator, 150)
        assert os.path.realpath(paths[1]) not in open_files(tmp_path)
        take(iterator, 49)
        assert eventually(lambda: os.path.realpath(paths[1]) in open_files(tmp_path))
        assert list(iterator) == [records[-1], *records]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@both_packings
def test_parent_and_child_both_go_on_after_a_fork(is_gzip, tmp_path):
    paths, parts = store_files(tmp_path, 3, is_gzip)
    iterator = reading(TFRecordDataset(paths), 300_000)
    rest = list(itertools.chain(*parts))[len(take(iterator, len(parts[0]) - 50)) :]
    if not (child := os.fork()):
        try:
            os._exit(list(iterator) != rest)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    assert list(iterator) == rest


def interrupt_once(monkeypatch, owner, name, is_due=lambda result: True):
    """Have Ctrl-C arrive just as a call on the main thread returns."""
    original = getattr(owner, name)

    def interrupted(*arguments):
        result = original(*arguments)
        if threading.current_thread() is threading.main_thread() and is_due(result):
            monkeypatch.setattr(owner, name, original)
            time.sleep(0.05)  # the other thread runs out of work
            raise KeyboardInterrupt
        return result

    monkeypatch.setattr(owner, name, interrupted)


@pytest.mark.parametrize("moment", ["thread started", "turn taken", "block read"])
def test_an_interrupt_loses_no_record_and_leaves_no_thread(moment, monkeypatch, tmp_path):
    (path,), (records,) = store_files(tmp_path, 1, is_gzip=True)
    if moment == "thread started":
        interrupt_once(monkeypatch, threads, "_start")
    elif moment == "block read":
        interrupt_once(monkeypatch, Blocks, "_fill")
    else:
        fetch = Blocks.fetch  # slow, so that the consumer is first to a fetched block
        monkeypatch.setattr(Blocks, "fetch", lambda blocks: (fetch(blocks), time.sleep(0.002)))
        interrupt_once(monkeypatch, threads, "waiting", lambda item: item is None)
    iterator, found = reading(TFRecordDataset(path), 1 << 16), []
    with pytest.raises(KeyboardInterrupt):
        found.extend(iterator)
    assert found + list(iterator) == records


def test_short_lines_are_not_decoded_far_ahead(monkeypatch, tmp_path):
    """A line of one byte takes many more once it is decoded."""
    sizes, idle = [], threading.Event()
    next_job = FileReader._next_job

    def watched(reader):
        sizes.append(reader._size)
        job = next_job(reader)
        idle.clear() if job else idle.set()
        return job

    monkeypatch.setattr(FileReader, "_next_job", watched)
    path = store(tmp_path / "blank", b"\n" * (4 * BLOCK_BYTES))
    with iter(TextLineDataset(path).batch(1 << 15)) as iterator:
        for _ in range(40):
            next(iterator)
            assert not sizes or idle.wait(10)
    assert 0 < max(sizes) < TOTAL_BYTES // 2


@pytest.mark.parametrize("seed", range(4))
def test_a_cache_block_mixes_large_strings_with_other_values(seed, tmp_path):
    draw = random.Random(seed)

    def large():
        return draw.randbytes(draw.randrange(17_000, 40_000))

    rows = [(b"", n, large(), large(), b"x" * n, n / 4, large(), b"") for n in range(12)]
    dataset = Dataset.range(12).map(lambda n: rows[n]).cache(str(tmp_path / "cache"))
    assert list(dataset) == rows
    assert list(dataset) == rows


def test_a_cache_that_is_cut_while_open_is_reported_as_changed(tmp_path):
    path = tmp_path / "cache"
    list(Dataset.from_tensor_slices([bytes(20_000)] * 3).cache(str(path)))
    inside_the_lengths = path.read_bytes().index(np.full(3, 20_000, "<i8").tobytes()) + 11
    with CacheFile(str(path)) as cache:
        os.truncate(path, inside_the_lengths)
        with pytest.raises(FailedPreconditionError, match="changed"):
            cache.block(0)
