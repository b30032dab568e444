"""Indexes, and looking records up through them."""

import gzip
import json
import multiprocessing
import os
import pickle
import shutil
import struct
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from contract import check_contract
from crc32c import crc32c
from support import FIXTURES, command, framed, plain, until_error, write_records

import ingest
from ingest import IndexedRecords
from ingest.dataset.base import dataset_of
from ingest.errors import DataLossError, FailedPreconditionError, InvalidArgumentError
from ingest.formats import index_store
from ingest.formats.index import Index
from ingest.formats.index_range import RecordRange
from ingest.formats.lines import LineFormat
from ingest.formats.tfrecord import TFRecordFormat
from ingest.ops.files import ReadFile
from ingest.storage.compression import zstd_module

RECORDS = [b"%d" % n * (n % 5) for n in range(30)]
SAMPLE = FIXTURES / "index-v1"


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("INGEST_CACHE_DIR", str(folder))
    return folder


@pytest.fixture
def builds(monkeypatch):
    """The files for which an index has been built."""
    built, build = [], index_store.build_index

    def noted(file, file_format):
        built.append(file.url)
        return build(file, file_format)

    monkeypatch.setattr(index_store, "build_index", noted)
    return built


@pytest.fixture
def path(tmp_path):
    return write_records(tmp_path / "data.tfrecord", RECORDS)


def index_command(*arguments):
    result = command("index", *arguments)
    assert result.exit_code == 0, result.stderr
    return result.stdout


def dali_text(records):
    sizes = [len(record) + 16 for record in records]
    return "".join(f"{sum(sizes[:n])} {size}\n" for n, size in enumerate(sizes))


@pytest.mark.parametrize("compress", [bytes, gzip.compress, zlib.compress, zstd_module().compress])
def test_it_behaves_as_the_list_of_records(tmp_path, compress):
    for name, part in enumerate([RECORDS[:7], [], RECORDS[7:]]):
        (tmp_path / f"part-{name}").write_bytes(compress(framed(part)))
    records = IndexedRecords(tmp_path / "part-*")
    assert len(records) == 30
    assert [records[n] for n in range(-30, 30)] == RECORDS * 2
    assert list(records) == RECORDS
    for part in slice(None), slice(5, 9), slice(None, None, -4), slice(50, 60):
        assert records[part] == RECORDS[part]
    picks = [29, 3, 3, -1, 7]
    assert records[picks] == records[np.array(picks)] == [RECORDS[n] for n in picks]
    assert records[np.uint8(4)] == records[np.array(4)] == RECORDS[4]
    assert records[[]] == []


def test_bad_keys(path):
    records = IndexedRecords(path)
    for key in 30, -31, [0, 30], 2**70:
        with pytest.raises(IndexError, match="hold 30"):
            records[key]
    for key in 1.0, "1", b"\x01", [True, False], np.ones(30, bool), np.zeros((2, 2), int):
        with pytest.raises(TypeError):
            records[key]


def test_an_index_is_kept_until_its_file_changes(path, builds):
    assert len(IndexedRecords(path)) == len(IndexedRecords(path)) == 30
    assert builds == [path]
    in_use = IndexedRecords(path)
    assert in_use[1] == RECORDS[1]
    copy = pickle.dumps(in_use)
    write_records(path, RECORDS[::-1])
    assert IndexedRecords(path)[:] == RECORDS[::-1]
    for outdated in in_use, pickle.loads(copy):
        with pytest.raises(FailedPreconditionError, match=r"data\.tfrecord"):
            outdated[1]


def test_a_change_between_equal_ends_is_noticed(tmp_path):
    end = bytes(70_000)
    path = write_records(tmp_path / "data", [end, b"a", b"bb", end])
    index_command(path)
    write_records(path, [end, b"aa", b"b", end])
    assert IndexedRecords(path)[1:3] == [b"aa", b"b"]


def test_a_change_between_equal_ends_is_noticed_by_another_user(tmp_path, monkeypatch):
    end = bytes(70_000)
    path = write_records(tmp_path / "data", [end, bytes(18), end])
    index_command(path)
    write_records(path, [end, b"a", b"b", end])
    monkeypatch.setenv("INGEST_CACHE_DIR", str(tmp_path / "another"))
    assert IndexedRecords(path)[:] == [end, b"a", b"b", end]


def test_an_index_that_is_wrong_gives_no_wrong_record(path):
    with open(f"{path}.idx", "w") as file:
        file.write(dali_text([RECORDS[0], RECORDS[2], RECORDS[1], *RECORDS[3:]]))
    good, error = until_error(IndexedRecords(path))
    assert good == RECORDS[:1]
    assert isinstance(error, DataLossError) and "ingest index" in str(error)
    index_command("--cache", path)
    assert IndexedRecords(path)[:] == RECORDS


def test_any_damage_to_an_index_is_noticed(path, cache):
    assert len(IndexedRecords(path)) == 30
    (kept,) = (cache / "indexes").iterdir()
    data = kept.read_bytes()
    for at in range(len(data)):
        assert Index.decode(data[:at]) is None
        assert Index.decode(data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]) is None
    kept.write_bytes(data[:-1])
    assert IndexedRecords(path)[:] == RECORDS
    assert kept.read_bytes() == data


def test_the_version_1_sample_is_read_and_follows_the_format(builds):
    assert IndexedRecords(SAMPLE / "*")[:] == [b"first", b"", b"the third"]
    assert not builds
    data = (SAMPLE / ".records.tfrecord.ingest-index").read_bytes()
    magic, version, checksum, size = struct.unpack_from("<8sIII", data)
    assert (magic, version, checksum) == (b"\x8bINGIDX\n", 1, crc32c(data[20:]))
    assert json.loads(data[20 : 20 + size])["records"] == 3
    assert struct.unpack("<4q", data[20 + size :]) == (0, 21, 37, 62)


def test_an_index_beside_the_data_travels_with_it(path, tmp_path, builds):
    assert index_command(tmp_path / "*") == f"{path}: indexed 30 records\n"
    assert json.loads(index_command("--json", tmp_path / "*"))["records"] == 30
    builds.clear()
    copy = shutil.copytree(tmp_path, tmp_path.with_name("copy"), copy_function=shutil.copy)
    assert IndexedRecords(copy / "*")[:] == plain(ingest.TFRecordDataset(copy / "*")) == RECORDS
    assert not builds
    assert repr(IndexedRecords(copy / "*")) == repr(IndexedRecords(path))


def test_dali_indexes(path, tmp_path, builds):
    (tmp_path / "data.idx").write_text(dali_text(RECORDS))
    assert IndexedRecords(path)[:] == RECORDS
    elsewhere = (tmp_path / "data.idx").rename(tmp_path / "elsewhere")
    assert IndexedRecords([path], index_files=[elsewhere])[:] == RECORDS
    assert not builds
    for text in dali_text(RECORDS[:-1]), "no numbers", "0", "":
        elsewhere.write_text(text)
        with pytest.raises(InvalidArgumentError, match="not an index of"):
            len(IndexedRecords(path, index_files=elsewhere))
    with pytest.raises(InvalidArgumentError, match="one index for each"):
        len(IndexedRecords([path, path], index_files=elsewhere))


def test_one_inflated_copy_is_kept_for_the_current_version(tmp_path, cache):
    for records in RECORDS, RECORDS[:9]:
        (tmp_path / "data").write_bytes(gzip.compress(framed(records)))
        with ThreadPoolExecutor(4) as pool:
            found = list(pool.map(lambda n: IndexedRecords(tmp_path / "data")[n], range(8)))
        assert found == records[:8]
        assert [copy.read_bytes() for copy in cache.rglob("*.copy")] == [framed(records)]


def test_without_a_cache_folder(path, tmp_path, monkeypatch):
    monkeypatch.setenv("INGEST_CACHE_DIR", os.path.join(path, "below-a-file"))
    assert IndexedRecords(path)[:] == RECORDS
    (tmp_path / "packed").write_bytes(gzip.compress(framed(RECORDS)))
    with pytest.raises(PermissionError, match="INGEST_CACHE_DIR"):
        IndexedRecords(tmp_path / "packed")[0]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs pipes")
def test_what_is_no_file_is_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InvalidArgumentError, match="not a regular file"):
        len(IndexedRecords(tmp_path / "pipe"))
    with pytest.raises(FileNotFoundError):
        len(IndexedRecords(tmp_path / "missing"))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_reads_the_files_that_are_open(path):
    records, context = IndexedRecords(path), multiprocessing.get_context("fork")
    assert records[1] == RECORDS[1]
    results = context.Queue()
    child = context.Process(target=lambda: results.put(records[:]))
    child.start()
    assert results.get(timeout=20) == records[:] == RECORDS
    child.join()


def test_remote_files(store, cache, builds):
    store.put("part-0", framed(RECORDS[:20]))
    store.put("part-1", gzip.compress(framed(RECORDS[20:])))
    pattern, options = store.url("part-*"), store.options
    if store.server is None:
        index_command("--storage-options", json.dumps(options), store.url("*"))
        shutil.rmtree(cache)
    assert IndexedRecords(pattern, storage_options=options)[::-1] == RECORDS[::-1]
    shuffled = ingest.TFRecordDataset(pattern, storage_options=options).global_shuffle()
    assert sorted(shuffled) == sorted(RECORDS)
    assert len(builds) == 2
    store.put("part-0", framed(RECORDS[:3]))
    assert len(IndexedRecords(pattern, storage_options=options)) == 13


def test_near_remote_ranges_are_one_request(http):
    large = [bytes([n]) * 100_000 for n in range(20)]
    records = IndexedRecords(http.put("data", framed(large)))
    assert len(records) == 20
    http.server.requests.clear()
    assert records[[2, 19, 0]] == [large[2], large[19], large[0]]
    assert sorted(request.start for request in http.server.requests) == [0, 19 * 100_016]


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
@pytest.mark.parametrize(
    ("file_format", "content", "elements"),
    [
        (TFRecordFormat(None), framed(RECORDS), RECORDS),
        (LineFormat(None), b"\xef\xbb\xbf" + b"\r\n".join(RECORDS), RECORDS),
        (LineFormat(None, "ascii"), b"\n".join(RECORDS), list(map(bytes.decode, RECORDS))),
    ],
    ids=["records", "lines", "decoded lines"],
)
def test_a_range_of_a_file(tmp_path, compress, file_format, content, elements):
    (tmp_path / "data").write_bytes(compress(content))
    url = str(tmp_path / "data")

    def part(start, stop):
        return dataset_of(ReadFile(url, RecordRange.of(file_format, start, stop)))

    assert index_store.record_counts([url], file_format) == [30]
    check_contract(lambda: part(11, 16), elements[11:16])
    for start, stop in (0, 30), (0, 0), (29, 30), (30, 30):
        assert plain(part(start, stop)) == elements[start:stop]
    with pytest.raises(DataLossError, match="counted to hold 31"):
        list(part(25, 31))


def test_lines_over_many_blocks(tmp_path):
    lines = [b"%d" % n * (n % 40) for n in range(60_001)]
    (tmp_path / "text").write_bytes(b"\n".join(lines) + b"\n")
    (order,) = ingest.Dataset.range(len(lines)).global_shuffle(1).batch(len(lines))
    assert list(ingest.TextLineDataset(tmp_path / "text").global_shuffle(1)) == [
        lines[n] for n in order
    ]
