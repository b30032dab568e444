"""Shards, shuffling, checking and resuming: a conversion as units of work."""

import os
import pickle
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from support import ROOT, example, write_records

import ingest
from ingest.convert import convert, shuffling, targets
from ingest.convert.options import Options
from ingest.convert.records import RecordSink, RecordSource
from ingest.errors import DataLossError, InvalidArgumentError, UnavailableError
from ingest.storage.folders import Folder

RECORDS = [b"%04d" % number for number in range(1000)]


@pytest.fixture(autouse=True)
def _inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for index, (start, stop) in enumerate([(0, 10), (10, 10), (10, 700), (700, 1000)]):
        write_records(f"in-{index}", RECORDS[start:stop])


def shards_of(result):
    return [list(ingest.TFRecordDataset(file)) for file in result.files]


@pytest.mark.parametrize("count", [1, 3, 16])
def test_shards_are_even_and_in_order(count):
    shards = shards_of(convert("in-*", "out", shards=count, compression="zstd", check=True))
    assert shards == [part.tolist() for part in np.array_split(RECORDS, count)]
    assert list(ingest.read("out")) == RECORDS


def test_more_shards_than_rows():
    assert list(map(len, shards_of(convert("in-0", "out", shards=12)))) == [1] * 10 + [0, 0]


def test_shards_by_size():
    result = convert("in-*", "out", shard_size=3010)
    assert list(map(os.path.getsize, result.files)) == [3000] * 6 + [2000]
    assert shards_of(convert("in-0", "tiny", shard_size=1)) == [[it] for it in RECORDS[:10]]


def test_records_are_copied_without_pyarrow():
    code = "import sys; sys.modules['pyarrow'] = None; from ingest.convert import convert; "
    code += "convert('in-*', 'out', shuffle=True, check=True)"
    subprocess.run(
        [sys.executable, "-c", code], check=True, env=os.environ | {"PYTHONPATH": str(ROOT)}
    )
    assert sorted(ingest.read("out")) == RECORDS


def test_a_shuffle_through_several_levels_of_buckets(monkeypatch):
    monkeypatch.setattr(shuffling, "BUCKET_BYTES", 2000)
    monkeypatch.setattr(shuffling, "_MOST_BUCKETS", 3)
    orders = []
    for name, seed in ("a", 1), ("b", 1), ("c", 2):
        convert("in-*", name, shuffle=True, seed=seed, shards=3, check=True)
        orders.append([int(record) for record in ingest.read(name)])
        assert len(os.listdir(name)) == 4
    assert orders[0] == orders[1] != orders[2] and sorted(orders[0]) == list(range(1000))
    # Both lie within four standard deviations for a uniform order.
    assert abs(np.corrcoef(orders[0], range(1000))[0, 1]) < 0.13
    assert abs((np.diff(orders[0]) > 0).sum() - 499.5) < 37


def test_every_order_is_as_likely(monkeypatch):
    monkeypatch.setattr(shuffling, "_buckets_for", lambda size: 2)
    write_records("three", [b"a", b"b", b"c"])
    orders = Counter(
        b"".join(
            shards_of(
                convert("three", "memory://s.tfrecord", shuffle=True, seed=seed, overwrite=True)
            )[0]
        )
        for seed in range(120)
    )
    assert len(orders) == 6 and sum((n - 20) ** 2 / 20 for n in orders.values()) < 20.5  # p = 0.001


def elsewhere_and_twice(function, units):
    def attempt(unit):
        return pickle.loads(
            pickle.dumps(pickle.loads(pickle.dumps(function))(pickle.loads(pickle.dumps(unit))))
        )

    return [[attempt(unit), attempt(unit)][1] for unit in reversed(units)][::-1]


@pytest.mark.parametrize("to", ["tfrecord", "parquet", "csv"])
def test_another_runner_gives_the_same_files(tmp_path, to):
    pytest.importorskip("pyarrow")
    for index in range(3):
        write_records(f"e-{index}", [example(a=[index, n], b=[b"x"]) for n in range(50)])
    options = {"destination_format": to, "shards": 4, "shuffle": True}
    here = convert("e-*", "here", **options).files
    there = convert("e-*", "there", runner=elsewhere_and_twice, **options).files
    assert [(tmp_path / it).read_bytes() for it in here] == [
        (tmp_path / it).read_bytes() for it in there
    ]


@pytest.mark.parametrize("options", [{"shards": 8}, {"shard_size": 2500, "shuffle": True}])
def test_resume_writes_only_what_is_missing(monkeypatch, options):
    expected = shards_of(convert("in-*", "whole", **options))
    finish, finished, limit = targets.Target.finish, [], 3

    def failing(self, staged):
        if len(finished) == limit:
            raise UnavailableError("the store is down")
        finish(self, staged)
        finished.append(staged.index)

    monkeypatch.setattr(targets.Target, "finish", failing)
    with pytest.raises(UnavailableError):
        convert("in-*", "out", runner=map, **options)
    assert [name for name in os.listdir("out") if not name.startswith(".")] == []
    limit = None
    assert shards_of(convert("in-*", "out", resume=True, **options)) == expected
    assert len(finished) == len(set(finished)) == 8 and len(os.listdir("out")) == 9


@pytest.mark.parametrize("to", ["tfrecord", "jsonl"])
def test_resume_finishes_a_commit(monkeypatch, to):
    pytest.importorskip("pyarrow")
    write_records("e", [example(a=[n]) for n in range(3)])
    move = Folder.move

    def failing(self, name, target, new_name):
        if "00001-of" in new_name:
            raise UnavailableError("the store is down")
        move(self, name, target, new_name)

    with monkeypatch.context() as patch, pytest.raises(UnavailableError):
        patch.setattr(Folder, "move", failing)
        convert("e", "out", shards=3, destination_format=to)
    convert("e", "out", shards=3, destination_format=to, resume=True)
    convert("out", "out.txt")
    with open("out.txt") as file:
        assert file.read() == "0\n1\n2\n"


def test_resume_does_not_use_shards_of_other_input(monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(targets.Target, "publish", lambda *_: 1 / 0)
        convert("in-0", "out", shards=2)
    write_records("in-0", RECORDS[10:20])
    os.utime("in-0", (1, 1))
    convert("in-0", "out", shards=2, resume=True)
    assert list(ingest.read("out")) == RECORDS[10:20]


@pytest.mark.parametrize("name", ["out", "out.tfrecord"])
def test_a_failed_check_publishes_nothing(monkeypatch, name):
    def swapped(self, batch):
        return batch.take(np.minimum(np.arange(len(batch)), 6)), None

    monkeypatch.setattr(RecordSink, "records", swapped)
    with pytest.raises(DataLossError, match="a record reads back changed at row 7"):
        convert("in-0", name, check=True)
    assert sorted(os.listdir()) == ["in-0", "in-1", "in-2", "in-3"]


def test_a_folder_holds_one_whole_set_of_shards():
    os.mkdir("set")
    write_records("set/train-00000-of-00002", RECORDS[:1])
    with pytest.raises(InvalidArgumentError, match="1 of 2 shards"):
        convert("set", "out")
    write_records("set/train-00001-of-00002", RECORDS[1:2])
    assert convert("set", "out").rows == 2
    write_records("set/test-00000-of-00001", RECORDS[2:3])
    with pytest.raises(InvalidArgumentError, match="several sets.*set/test-"):
        convert("set", "both")


def test_a_shortened_shard_is_an_error():
    (file,) = convert("in-0", "corpus").files
    os.truncate(file, 100)
    with pytest.raises(DataLossError, match="cut short: it has 100 bytes"):
        convert("corpus", "out")


def test_a_file_that_shrinks_after_it_was_counted_is_an_error():
    source = RecordSource([os.path.abspath("in-0")], Options())
    (part,), _ = source.survey(source.urls[0])
    write_records("in-0", RECORDS[:5])
    with pytest.raises(DataLossError, match="should have 10 rows, but has 5"):
        list(source.read(part))
