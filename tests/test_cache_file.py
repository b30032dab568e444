"""The cache file: its place, its format, and what damage, crashes and races do to it."""

import json
import os
import signal
import struct
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from cache_samples import Point, sparse
from contract import SETTINGS, iterate
from crc32c import crc32c
from support import FIXTURES, exact, plain, python, until_error

import ingest
from ingest import Dataset
from ingest.errors import AlreadyExistsError, DataLossError, FailedPreconditionError
from ingest.formats.cache_file import CacheFile, describe_cache

VERSION_1 = FIXTURES / "cache" / "version-1.cache"
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals and resource limits")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "cache"


def flip(path, offset, bit=0):
    data = bytearray(path.read_bytes())
    data[offset] ^= 1 << bit
    path.write_bytes(data)


def test_version_1_always_opens():
    expected = [
        {
            "number": np.int64(index),
            "matrix": np.arange(4 * index, 4 * index + 4, dtype="f4").reshape(2, 2),
            "ragged": np.array(ragged, np.int16),
            "bytes": b"\xff\0" * index,
            "other": Point(None, sparse(index)),
        }
        for index, ragged in enumerate([[0, 1], [], [2, 3, 4]])
    ]
    loaded = Dataset.load(VERSION_1)
    assert exact(list(loaded)) == exact(expected)
    assert loaded.element_spec["number"] == ingest.TensorSpec((), "int64")
    assert describe_cache(str(VERSION_1))["version"] == 1


def test_the_file_is_laid_out_as_documented(path):
    list(Dataset.range(3).cache(path))
    data = path.read_bytes()
    assert data[:16] == b"\x8bINGEST\n\1\0\0\0" + struct.pack("<I", crc32c(data[:12]))
    size, checksum, magic = struct.unpack("<QI8s", data[-20:])
    assert (crc32c(data[-20 - size : -20]), magic) == (checksum, data[:8])
    (tree_size,) = struct.unpack_from("<Q", data, 16)
    assert json.loads(data[24 : 24 + tree_size]) == ["Dense", ["array", "<i8", 0, 3]]
    assert struct.unpack_from("<3q", data, 24 + tree_size) == (0, 1, 2)


def test_the_index_finds_any_element(path):
    list(iterate(Dataset.range(100).cache(path), SETTINGS[3]))
    with CacheFile(str(path)) as cache:
        assert cache.block_count > 2
        for index in 99, 0, 41:
            number = np.searchsorted(cache.splits, index, "right") - 1
            assert cache.block(number).rows()[index - cache.splits[number]] == index


def test_description(path, tmp_path):
    list(Dataset.range(7).batch(2).cache(path))
    found = json.loads(json.dumps(describe_cache(str(path))))
    assert (found["elements"], found["bytes"]) == (4, path.stat().st_size)
    assert "int64" in found["element_spec"] and "Batch" in found["pipeline"]
    assert describe_cache(__file__) is None


def test_a_directory_holds_the_file_and_an_empty_file_is_no_cache(tmp_path):
    (tmp_path / "old").mkdir()
    (tmp_path / "empty").touch()
    for name in "old", "new/", "empty":
        list(Dataset.range(2).cache(f"{tmp_path}/{name}"))
        assert plain(Dataset.load(tmp_path / name)) == [0, 1]
    assert os.listdir(tmp_path / "old") == os.listdir(tmp_path / "new") == ["elements.cache"]


@pytest.mark.parametrize("on_stale", ["keep", "rebuild", "error"])
@pytest.mark.parametrize("content", [b"x", b"notes that took a year to write" * 9, "version 2"])
def test_other_files_are_never_overwritten(path, on_stale, content):
    if content == "version 2":
        start = b"\x8bINGEST\n\2\0\0\0"
        content = start + struct.pack("<I", crc32c(start))
    dataset = Dataset.range(3).cache(path, on_stale=on_stale)
    filling = iter(dataset)
    next(filling)
    path.write_bytes(content)
    for write in lambda: list(filling), lambda: list(dataset), lambda: Dataset.range(1).save(path):
        with pytest.raises(FailedPreconditionError, match="not a cache|upgrade"):
            write()
    assert path.read_bytes() == content
    assert os.listdir(path.parent) == ["cache"]


def test_every_flip_and_cut_is_reported(path):
    dataset = Dataset.range(6).cache(path)
    list(iterate(dataset, SETTINGS[3]))
    sound = path.read_bytes()
    cuts = [sound[:size] for size in range(1, len(sound))]
    flips = [
        sound[:at] + bytes([sound[at] ^ 1 << at % 8]) + sound[at + 1 :] for at in range(len(sound))
    ]
    for data in [*cuts, *flips, sound + b"\0"]:
        path.write_bytes(data)
        good, error = until_error(dataset)
        assert good == list(range(len(good)))
        assert isinstance(error, DataLossError)
        assert str(path) in str(error) and "remove" in str(error)


def test_large_strings_come_back_exactly_or_not_at_all(path):
    sizes = [40_000, 0, 1, 50_001]
    rows = [
        {"none": b"", "a": b"a" * size, "size": np.int64(size), "b": b"b" * size} for size in sizes
    ]
    Dataset.range(4).map(rows.__getitem__).save(path)
    assert exact(list(Dataset.load(path))) == exact(rows)
    lengths = path.read_bytes().index(struct.pack("<4q", *sizes))
    for offset in [*range(16, 400, 3), 20_000, *range(lengths, lengths + 32)]:
        flip(path, offset, offset % 8)
        with pytest.raises(DataLossError, match="block 0"):
            list(Dataset.load(path))
        flip(path, offset, offset % 8)


def test_a_lost_first_sector_is_damage(path):
    list(Dataset.range(999).cache(path))
    path.write_bytes(bytes(512) + path.read_bytes()[512:])
    with pytest.raises(DataLossError, match="remove"):
        list(Dataset.range(999).cache(path))
    assert plain(Dataset.range(999).cache(path, on_stale="rebuild")) == list(range(999))


def test_a_file_in_place_of_a_parent_is_named_as_the_cause(path):
    path.touch()
    with pytest.raises(AlreadyExistsError, match="parents is a file"):
        list(Dataset.range(1).cache(path / "below"))


def test_isal_is_loaded_only_when_needed():
    assert python("-c", "import ingest, sys; print('isal' in sys.modules)").stdout == "False\n"


def test_ignore_errors_does_not_hide_a_damaged_cache(path):
    list(Dataset.range(6).cache(path))
    flip(path, 30)
    with pytest.raises(DataLossError):
        list(Dataset.range(6).cache(path).ignore_errors())


@pytest.mark.parametrize("where", [0, 0.3, 0.999])
@pytest.mark.parametrize(
    "source",
    [
        lambda: Dataset.range(200).shuffle(200),
        lambda: Dataset.range(1).flat_map(lambda _: Dataset.range(200).shuffle(200)),
    ],
)
def test_rebuild_replaces_a_damaged_cache_and_repeats_no_element(path, source, where):
    list(iterate(source().cache(path), SETTINGS[3]))
    flip(path, int(where * path.stat().st_size))
    served = plain(source().cache(path, on_stale="rebuild"))
    assert sorted(served) == list(range(200))
    assert plain(Dataset.load(path)) == served


FILL = """
import os, resource, sys
import numpy as np
import ingest

path, fate = sys.argv[1:]
def element(index):
    if fate == "killed" and index == 40:
        os.kill(os.getpid(), 9)
    if fate == "forks" and index == 40:
        os.wait() if os.fork() else sys.exit()
    return np.full(20_000, index)
if fate == "full":
    resource.setrlimit(resource.RLIMIT_FSIZE, (3 << 20, 3 << 20))
print(sum(row[0] for row in ingest.Dataset.range(50).map(element).cache(path)))
"""


@posix_only
def test_runs_after_a_kill_race_and_clean_up(path):
    assert python("-c", FILL, path, "killed").returncode == -signal.SIGKILL
    assert not path.exists() and len(os.listdir(path.parent)) == 1
    with ThreadPoolExecutor(3) as pool:
        runs = list(pool.map(lambda fate: python("-c", FILL, path, fate), ["", "", "forks"]))
    assert [(run.stdout, run.stderr) for run in runs] == [("1225\n", "")] * 3
    assert os.listdir(path.parent) == ["cache"]
    assert [row[0] for row in Dataset.load(path)] == list(range(50))


@posix_only
def test_a_full_disk_leaves_nothing(path):
    run = python("-c", FILL, path, "full")
    assert f"ResourceExhaustedError: {path}: no room" in run.stderr
    assert not os.listdir(path.parent)
