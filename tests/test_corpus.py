"""Shards, the manifest, replacing a corpus, and the units that write one."""

import contextlib
import itertools
import json
import os
import pickle
import shutil

import numpy as np
import pytest
from contract import check_contract
from support import FIXTURES, exact, framed, plain, until_error

import ingest
from ingest import Dataset
from ingest.corpus.staging import Destination, StagedShard, commit, write_shard
from ingest.errors import (
    AlreadyExistsError,
    DataLossError,
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
)
from ingest.formats.manifest import Manifest, load_manifest
from ingest.storage.folders import Folder
from ingest.values.columns import Dense, Struct


def numbers(count, start=0):
    return Dataset.from_tensor_slices({"n": np.arange(start, start + count)})


def read_numbers(folder, *split, **options):
    return [int(element["n"]) for element in ingest.read(folder, *split, **options)]


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(
    ("count", "lengths"), [(10, [3, 3, 2, 2]), (2, [1, 1, 0, 0]), (0, [0] * 4)]
)
def test_shards_are_even_runs_whether_or_not_the_count_is_known(tmp_path, count, lengths):
    manifest = numbers(count).write(tmp_path / "a", num_shards=4)
    numbers(count).filter(lambda _: True).write(tmp_path / "b", num_shards=4)
    names = [f"data-0000{index}-of-00004.tfrecord" for index in range(4)]
    assert sorted(os.listdir(tmp_path / "a")) == [*names, "manifest.json"]
    assert [len(list(ingest.TFRecordDataset(tmp_path / "a" / name))) for name in names] == lengths
    assert [shard.records for shard in manifest.shards] == lengths
    assert files(tmp_path / "a") == files(tmp_path / "b")
    assert read_numbers(tmp_path / "a") == list(range(count))


def test_shards_by_size_hold_as_many_records_as_fit(tmp_path):
    records = [b"x" * size for size in (34, 34, 0, 500, 84, 10)]
    manifest = Dataset.from_tensor_slices(records).write(tmp_path, shard_size=100, prefix="train")
    assert [shard.records for shard in manifest.shards] == [2, 1, 1, 1, 1]
    assert (tmp_path / "train-00000-of-00005.tfrecord").read_bytes() == framed(records[:2])
    assert list(ingest.read(tmp_path)) == records


@pytest.mark.parametrize(
    ("compression", "suffix"), [("gzip", ".gz"), ("ZLIB", ".zz"), ("zstd", ".zst")]
)
def test_compressed_shards_of_many_blocks(tmp_path, compression, suffix):
    values = np.random.default_rng(0).integers(0, 2**62, (3000, 200))
    Dataset.from_tensor_slices(values).write(tmp_path, num_shards=2, compression=compression)
    shard = tmp_path / f"data-00001-of-00002.tfrecord{suffix}"
    assert len(list(ingest.TFRecordDataset(shard, compression))) == 1500
    np.testing.assert_array_equal(next(iter(ingest.read(tmp_path).batch(3000))), values)


@pytest.mark.parametrize(
    ("dataset", "options", "message"),
    [
        (numbers(1).repeat(), {}, "endless"),
        (numbers(1), {"num_shards": 0}, "at least 1"),
        (numbers(1), {"num_shards": 10**6}, "at most"),
        (numbers(1), {"num_shards": 1, "shard_size": 9}, "not both"),
        (numbers(1), {"compression": "lz4"}, "lz4"),
        (numbers(1), {"float64": "round"}, "narrow"),
        (numbers(1), {"prefix": "../out"}, "prefix"),
    ],
)
def test_bad_arguments_write_nothing(tmp_path, dataset, options, message):
    with pytest.raises(InvalidArgumentError, match=message):
        dataset.write(tmp_path / "out", **options)
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize(
    ("split", "expected"),
    [
        (None, range(10)),
        ("[:90%]", range(9)),
        ("[-3:]", range(7, 10)),
        ("[1:9][2:5]", range(3, 6)),
        ("[1shard]+[:1]", [4, 5, 6, 0]),
        ("[5:5]", []),
    ],
)
def test_reading_keeps_the_contract(tmp_path, split, expected):
    numbers(10).write(tmp_path, num_shards=3)
    check_contract(lambda: ingest.read(tmp_path, split), [{"n": n} for n in expected])
    assert len(ingest.read(tmp_path, split)) == len(expected)


def test_the_plan_knows_its_counts_and_refuses_the_state_of_another_corpus(tmp_path):
    numbers(10).write(tmp_path, num_shards=3)
    dataset = ingest.read(tmp_path, "[1:]")
    assert dataset._plan.input.record_counts == [3, 3, 3]
    state = iter(dataset).get_state()
    numbers(10, 1).write(tmp_path, num_shards=3, overwrite=True)
    with pytest.raises(ingest.errors.OpError, match="pipeline"):
        iter(ingest.read(tmp_path, "[1:]")).set_state(state)


def test_folders_are_named_splits(tmp_path):
    numbers(3).write(tmp_path / "train")
    numbers(2, 50).write(tmp_path / "test")
    assert read_numbers(tmp_path, "test+train[:1]") == [50, 51, 0]
    with pytest.raises(NotFoundError, match="no split 'val'"):
        ingest.read(tmp_path / "train", "val")
    with pytest.raises(NotFoundError, match="TFRecordDataset"):
        ingest.read(tmp_path)
    for split in "train[:101%]", "train[1]", "train[:4]", "train[::2]", "..":
        with pytest.raises(InvalidArgumentError, match="split"):
            ingest.read(tmp_path, split)


def test_columns_are_chosen_by_path(tmp_path):
    values = [{"a": 1, "b": None}, {"a": 2, "b": {"c": None, "d": 3}}]
    Dataset.range(2).map(lambda index: values[index]).write(tmp_path)
    assert plain(ingest.read(tmp_path, columns=["b/c"])) == [{"b": None}, {"b": {"c": None}}]
    assert plain(ingest.read(tmp_path, columns=["b", "a"])) == values
    with pytest.raises(InvalidArgumentError, match="no column 'b/e'.*b/d"):
        ingest.read(tmp_path, columns=["b/e"])


SECOND = "data-00001-of-00002.tfrecord"


@pytest.mark.parametrize("ignoring", [False, True])
def test_a_missing_or_shortened_shard_is_an_error_at_once(tmp_path, ignoring):
    numbers(4).write(tmp_path, num_shards=2)
    dataset = ingest.read(tmp_path).ignore_errors() if ignoring else ingest.read(tmp_path)
    os.truncate(tmp_path / SECOND, os.path.getsize(tmp_path / SECOND) // 2)
    with pytest.raises(DataLossError, match=f"{SECOND}.*cut short"):
        next(iter(dataset))
    os.remove(tmp_path / SECOND)
    with pytest.raises(NotFoundError, match=f"{SECOND}.*missing"):
        next(iter(dataset))


def test_a_shard_from_another_version_is_an_error(tmp_path):
    numbers(4).write(tmp_path / "a", num_shards=2)
    numbers(4, 10).write(tmp_path / "b", num_shards=2)
    shutil.copy(tmp_path / "b" / SECOND, tmp_path / "a")
    good, error = until_error(ingest.read(tmp_path / "a"))
    assert plain(good) == [{"n": 0}, {"n": 1}]
    assert isinstance(error, DataLossError) and "another version" in str(error)


def test_a_reader_notices_that_its_corpus_was_replaced(tmp_path):
    numbers(4).write(tmp_path, num_shards=2)
    dataset = ingest.read(tmp_path)
    numbers(4, 10).write(tmp_path, num_shards=2, overwrite=True)
    with pytest.raises(FailedPreconditionError, match="replaced"):
        next(iter(dataset))


def test_a_corpus_is_replaced_only_on_request_and_only_by_a_whole_one(tmp_path):
    numbers(6).write(tmp_path, num_shards=3, prefix="old", compression="gzip")
    (tmp_path / "notes.txt").write_text("mine")
    before = files(tmp_path)
    with pytest.raises(AlreadyExistsError, match="overwrite=True"):
        numbers(1).write(tmp_path)
    failing = Dataset.range(3000).map(lambda n: {"n": 1 // int(2999 - n)})
    with pytest.raises(ZeroDivisionError):
        failing.write(tmp_path, num_shards=5, overwrite=True)
    assert files(tmp_path) == before
    ingest.read(tmp_path).map(lambda row: {"n": row["n"] + 1}).write(tmp_path, overwrite=True)
    assert sorted(files(tmp_path)) == ["data-00000-of-00001.tfrecord", "manifest.json", "notes.txt"]
    assert read_numbers(tmp_path) == list(range(1, 7))


def test_somebody_elses_manifest_is_never_replaced(tmp_path):
    (tmp_path / "manifest.json").write_text("{}")
    with pytest.raises(AlreadyExistsError, match="did not write"):
        numbers(1).write(tmp_path, overwrite=True)
    with pytest.raises(AlreadyExistsError, match="is a file"):
        numbers(1).write(tmp_path / "manifest.json", overwrite=True)
    assert files(tmp_path) == {"manifest.json": b"{}"}


def stage(destination, index, values):
    return write_shard(destination, index, [Struct.of({"n": Dense(np.array(values))}, len(values))])


def test_a_commit_that_fails_at_any_step_mixes_nothing_and_can_be_repeated(tmp_path, monkeypatch):
    for failing_step in range(9):
        numbers(4).write(tmp_path, num_shards=2, overwrite=True)
        destination = Destination(str(tmp_path), overwrite=True)
        staged = [stage(destination, 0, [10, 11]), stage(destination, 1, [12, 13])]
        steps = itertools.count(-failing_step)

        def failing(method, steps=steps):
            def call(*arguments):
                if next(steps) >= 0:
                    raise OSError("the power went")
                return method(*arguments)

            return call

        with monkeypatch.context() as patch:
            patch.setattr(Folder, "remove", failing(Folder.remove))
            patch.setattr(Folder, "move", failing(Folder.move))
            with contextlib.suppress(OSError):
                commit(destination, staged)
        loose = ingest.TFRecordDataset(list(tmp_path.glob("data-*")))
        assert len({record[-1] < 10 for record in loose}) <= 1
        if (tmp_path / "manifest.json").exists():
            assert read_numbers(tmp_path) in ([0, 1, 2, 3], [10, 11, 12, 13])
        commit(destination, staged)
        assert read_numbers(tmp_path) == [10, 11, 12, 13]
        assert len(os.listdir(tmp_path)) == 3


def test_units_travel_between_processes_and_a_retry_adds_no_record(tmp_path):
    destination = pickle.loads(pickle.dumps(Destination(str(tmp_path))))
    late = stage(destination, 7, [9.99])
    lost, first = stage(destination, 2, [0.5]), stage(destination, 2, [0.5])
    with pytest.raises(InvalidArgumentError, match="same index"):
        commit(destination, [lost, first])
    clashing = stage(destination, 9, [float(np.float32(0.1))])
    late, clashing = (
        StagedShard.from_json(json.loads(json.dumps(item.to_json()))) for item in (late, clashing)
    )
    with pytest.raises(InvalidArgumentError, match="9.99"):
        commit(destination, [late, clashing])
    empty = write_shard(destination, 3, [])
    manifest = commit(destination, [late, pickle.loads(pickle.dumps(first)), empty], {"by": "me"})
    assert plain(ingest.read(tmp_path)) == [{"n": 0.5}, {"n": 9.99}]
    assert load_manifest(str(tmp_path)).metadata == manifest.metadata == {"by": "me"}
    assert len(os.listdir(tmp_path)) == 4
    assert b"9.99" not in (tmp_path / "manifest.json").read_bytes()


def test_a_lost_staged_shard_stops_the_commit_before_anything_is_removed(tmp_path):
    numbers(2).write(tmp_path)
    destination = Destination(str(tmp_path), overwrite=True)
    staged = stage(destination, 0, [5])
    destination.abandon()
    with pytest.raises(FailedPreconditionError, match="write it again"):
        commit(destination, [staged])
    assert read_numbers(tmp_path) == [0, 1]


@pytest.mark.parametrize(
    ("old", "new", "error", "message"),
    [
        ('"version": 1', '"version": 2', FailedPreconditionError, "upgrade"),
        ('"int64"', '"int8"', DataLossError, "damaged"),
        ('"shards"', '"shar', DataLossError, "damaged"),
    ],
)
def test_a_changed_manifest_is_refused(tmp_path, old, new, error, message):
    numbers(2).write(tmp_path)
    path = tmp_path / "manifest.json"
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(error, match=message):
        ingest.read(tmp_path)


def test_a_manifest_names_no_file_outside_its_folder(tmp_path):
    (shard,) = numbers(2).write(tmp_path).shards
    outside = Manifest((shard._replace(name="../other"),), "NONE", None)
    (tmp_path / "manifest.json").write_bytes(outside.to_bytes())
    with pytest.raises(DataLossError, match="in this folder"):
        ingest.read(tmp_path)


def test_a_directory_name_is_no_pattern(tmp_path):
    numbers(2).write(tmp_path / "a[1]*")
    assert read_numbers(tmp_path / "a[1]*") == [0, 1]


@pytest.mark.parametrize("kind", ["memory", "s3", "gcs"])
def test_a_corpus_on_an_object_store(request, kind):
    store = request.getfixturevalue(kind)
    url, options = store.url("out"), {"storage_options": store.options}
    numbers(5).write(url, num_shards=3, **options)
    with pytest.raises(AlreadyExistsError):
        numbers(1).write(url, **options)
    with pytest.raises(InvalidArgumentError):
        Dataset.from_tensor_slices(np.array([1 / 3])).write(url, overwrite=True, **options)
    assert read_numbers(url, **options) == list(range(5))
    numbers(3, 10).filter(lambda _: True).write(url, num_shards=2, overwrite=True, **options)
    assert store.names() == [
        "out/data-00000-of-00002.tfrecord",
        f"out/{SECOND}",
        "out/manifest.json",
    ]
    assert read_numbers(url, **options) == [10, 11, 12]
    assert b"test-secret" not in store.get("out/manifest.json")


def test_a_corpus_on_a_web_server(tmp_path, http):
    numbers(4).write(tmp_path, num_shards=2)
    for name, content in files(tmp_path).items():
        http.put(f"out/{name}", content)
    assert read_numbers(http.url("out")) == [0, 1, 2, 3]
    http.put(f"out/{SECOND}", b"")
    with pytest.raises(DataLossError, match="cut short"):
        read_numbers(http.url("out"))


def version_1_elements():
    return [
        {
            "id": np.uint64(2**63 + n),
            "price": np.float64([9.99, 0.5, 12.0][n]),
            "when": np.float64(1700000001.25 + n),
            "day": np.datetime64("2024-02-28") + n,
            "name": ["naïve", None, ""][n],
            "tags": [np.array([b"a\0", None], object), None, np.array([], object)][n],
            "image": np.full((n + 1, 3 - n), n, "uint8"),
            "words": ingest.RaggedTensor.from_row_lengths(np.int32([1] * n), [0, n]),
            "counts": ingest.SparseTensor([[n]], np.float32([0.1]), [5]),
            "pair": [(np.True_, np.float16(1.5)), (None, None), None][n],
        }
        for n in range(3)
    ]


def test_version_1_stays_readable():
    assert exact(list(ingest.read(FIXTURES / "corpus-v1"))) == exact(version_1_elements())


def test_a_lost_record_moves_no_boundary(tmp_path):
    numbers(10).write(tmp_path, num_shards=1)
    (shard,) = tmp_path.glob("data-*")
    content = bytearray(shard.read_bytes())
    content[len(content) // 10 + 14] ^= 1
    shard.write_bytes(content)
    for split, expected in {"[:50%]": [0, 2, 3, 4], "[50%:]": range(5, 10), "[1:3]": [2]}.items():
        with pytest.warns(ingest.DamageWarning):
            found = plain(ingest.read(tmp_path, split).ignore_errors())
        assert found == [{"n": n} for n in expected]


def test_splits_whose_values_were_stored_in_different_ways(tmp_path):
    train, test = [{"x": 1.0, "v": [1]}, {"x": 2.5, "v": [1, 2]}], [{"x": 9.99, "v": [3]}]
    for name, rows in {"train": train, "test": test, "other": [{"x": 1, "v": [3]}]}.items():
        Dataset.range(len(rows)).map(rows.__getitem__).write(tmp_path / name)
    check_contract(lambda: ingest.read(tmp_path, "train+test"), train + test)
    assert plain(ingest.read(tmp_path, "test+train[1:]", columns=iter(["x"]))) == [
        {"x": 9.99},
        {"x": 2.5},
    ]
    mixed = plain(ingest.read(tmp_path, "train+test").global_shuffle(0))
    assert sorted(mixed, key=lambda row: row["x"]) == train + test
    assert len(plain(ingest.read(tmp_path, "train+other", columns=["v"]))) == 3
    with pytest.raises(InvalidArgumentError, match="'x' is first float64 and then int64"):
        ingest.read(tmp_path, "train+other")


def test_joined_splits_have_a_spec_though_a_column_is_all_none_in_one(tmp_path):
    for name, value in {"unlabelled": None, "labelled": 2.5}.items():
        Dataset.from_tensors({"x": 0}).map(lambda _, x=value: {"x": x}).write(tmp_path / name)
    joined = ingest.read(tmp_path, "unlabelled+labelled")
    assert plain(joined) == [{"x": None}, {"x": 2.5}]
    assert joined.element_spec == {"x": ingest.TensorSpec((), np.float64)}


@pytest.mark.parametrize("split", ["[2shard]", "[:3shard]", "[-3shard:]"])
def test_a_slice_past_the_last_shard(tmp_path, split):
    numbers(4).write(tmp_path, num_shards=2)
    with pytest.raises(InvalidArgumentError, match="past its 2 shards"):
        ingest.read(tmp_path, split)
