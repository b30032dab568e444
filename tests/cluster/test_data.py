"""Reading and writing Ray datasets."""

import datetime
import decimal
import os
import sys
from pathlib import Path

import numpy as np
import pytest
from cluster_samples import example, frame, write, write_ids

import ingest
from ingest import errors
from ingest.formats.protos.example_pb2 import SequenceExample


def rows(dataset):
    batches = dataset.iter_batches(batch_size=None, batch_format="pyarrow")
    return [row for batch in batches for row in batch.to_pylist()]


def test_inferred_columns_from_a_folder_of_mixed_compression(adapter):
    def records(ids):
        return [
            example(id=[n], name=[b"\xff%d" % n], tags=[1] * (n % 3), xy=[n / 2, 1.0]) for n in ids
        ]

    write("in/a.tfrecord", records(range(5)))
    write("in/b.tfrecord.gz", records(range(5, 9)))
    write("in/c.tfrecord", [])
    (batch,) = adapter.read_tfrecords("in").iter_batches(batch_size=100)
    assert batch["id"].tolist() == list(range(9))
    assert batch["name"].tolist() == [b"\xff%d" % n for n in range(9)]
    assert list(map(list, batch["tags"])) == [[1] * (n % 3) for n in range(9)]
    assert batch["xy"].dtype == np.float32
    assert batch["xy"].tolist() == [[n / 2, 1.0] for n in range(9)]


def test_stated_features_with_no_tensorflow_in_the_worker(adapter):
    write("f", [example(grid=[1, 2, 3, 4], words=[b"a", b"b"]), example(grid=[5, 6, 7, 8], n=[3])])
    features = {
        "grid": ingest.FixedLenFeature([2, 2], "int64"),
        "n": ingest.FixedLenFeature([], "int64", -1),
        "words": ingest.VarLenFeature("string"),
    }
    dataset = adapter.read_tfrecords("f", features)
    dataset = dataset.map(lambda row: row | {"loaded": "tensorflow" in sys.modules})
    found = [
        {key: np.asarray(it).tolist() for key, it in row.items()} for row in dataset.take_all()
    ]
    assert found == [
        {"grid": [[1, 2], [3, 4]], "n": -1, "words": [b"a", b"b"], "loaded": False},
        {"grid": [[5, 6], [7, 8]], "n": 3, "words": [], "loaded": False},
    ]


def test_columns_that_are_not_chosen_are_not_parsed(adapter):
    write("f", [example(a=[1], b=[2], mixed=[1]), example(a=[3], b=[4], mixed=[b"x"])])
    chosen = rows(adapter.read_tfrecords("f", columns=["b", "a"]))
    assert [list(row.items()) for row in chosen] == [[("b", 2), ("a", 1)], [("b", 4), ("a", 3)]]
    features = {name: ingest.FixedLenFeature([], "int64") for name in ("a", "b", "mixed")}
    selected = adapter.read_tfrecords("f", features).select_columns(["b"])
    assert rows(selected) == [{"b": 2}, {"b": 4}]


def test_a_record_beyond_the_sample_is_an_error_or_is_surveyed(adapter):
    write("f", [example(a=[1])] * 60_000 + [example(a=[2], b=[]), example(a=[3], b=[4, 5])])
    with pytest.raises(errors.InvalidArgumentError, match="f, record 60000.*full_survey=True"):
        adapter.read_tfrecords("f").materialize()
    assert rows(adapter.read_tfrecords("f", full_survey=True))[-3:] == [
        {"a": 1, "b": None},
        {"a": 2, "b": []},
        {"a": 3, "b": [4, 5]},
    ]


def test_a_split_file_whose_payloads_hold_records(adapter):
    inner = frame(example(id=[-1], blob=[b""]))
    expected = [{"id": n, "blob": inner * (2000 if n == 150 else n % 7)} for n in range(300)]
    write("f", [example(id=[row["id"]], blob=[row["blob"]]) for row in expected])
    dataset = adapter.read_tfrecords("f", split_size=15_000, override_num_blocks=100)
    assert rows(dataset) == expected
    assert int(dataset.stats().split(" tasks executed")[0].split()[-1]) > 3


@pytest.mark.parametrize("name", ["f", "f.gz"])
def test_the_size_is_estimated_without_a_pass(adapter, name):
    write(name, [example(id=[n], other=[n % 1000]) for n in range(100_000)])
    assert adapter.read_tfrecords(name).size_bytes() == pytest.approx(1_600_000, rel=0.2)


def test_damage_is_named_or_skipped(adapter):
    write("f", [example(id=[n % 100]) for n in range(60_000)])
    content = bytearray(Path("f").read_bytes())
    content[-6] ^= 1
    Path("f").write_bytes(content)
    with pytest.raises(Exception, match="f, record 59999, byte offset"):
        adapter.read_tfrecords("f", split_size=500_000).materialize()
    assert adapter.read_tfrecords("f", on_corrupt="skip").count() == 59_999


def test_types_and_tensors_come_back(adapter, ray):
    import pyarrow as pa
    from ray.data.extensions import ArrowTensorArray

    moment = datetime.datetime(2020, 1, 2, tzinfo=datetime.UTC)
    plain = pa.table(
        {
            "small": pa.array([1, None], pa.int8()),
            "text": ["é", ""],
            "when": pa.array([moment, moment], pa.timestamp("ms", "Asia/Tokyo")),
            "price": [decimal.Decimal("1.10"), decimal.Decimal("2.25")],
            "nested": [{"ids": [1, 2]}, {"ids": []}],
        }
    )
    images = np.arange(24, dtype=np.uint8).reshape(2, 3, 4)
    uneven = [np.ones((1, 2), np.int64), np.ones((2, 3), np.int64)]
    table = plain.append_column("image", ArrowTensorArray.from_numpy(images))
    table = table.append_column("uneven", ArrowTensorArray.from_numpy(uneven))
    manifest = adapter.write_tfrecords(ray.data.from_arrow(table), "out", compression="zstd")
    assert (manifest.records, manifest.compression) == (2, "ZSTD")
    assert [row["image"].tolist() for row in ingest.read("out")] == images.tolist()
    dataset = adapter.read_tfrecords("out")
    assert dataset.count() == 2
    back = dataset.take_batch(batch_format="pyarrow")
    assert back.select(plain.column_names).equals(plain)
    assert back["uneven"].to_pylist() == [array.tolist() for array in uneven]
    image = adapter.read_tfrecords("out", columns=["image"]).take_batch()["image"]
    assert image.dtype == np.uint8 and np.array_equal(image, images)


def test_shards_keep_the_order_and_replace_a_corpus_only_if_asked(adapter, ray):
    numbers = ray.data.range(1000, override_num_blocks=5).filter(lambda row: row["id"] >= 200)
    manifest = adapter.write_tfrecords(numbers, "out", shard_size=1000)
    assert sorted(os.listdir("out")) == [*(it.name for it in manifest.shards), "manifest.json"]
    assert len(manifest.shards) == 4
    assert list(ingest.TFRecordDataset("out/data-*")) == [example(id=[n]) for n in range(200, 1000)]
    with pytest.raises(errors.AlreadyExistsError):
        adapter.write_tfrecords(numbers, "out")
    os.remove(f"out/{manifest.shards[2].name}")
    with pytest.raises(errors.NotFoundError, match="shard of 200 records is missing"):
        adapter.read_tfrecords("out")
    assert adapter.write_tfrecords(ray.data.range(0), "out", overwrite=True).records == 0
    assert os.listdir("out") == ["manifest.json"]
    assert rows(adapter.read_tfrecords("out")) == []


def test_a_failed_write_leaves_nothing(adapter, ray):
    import pandas as pd

    frames = [pd.DataFrame({"x": [0.5]}), pd.DataFrame({"x": [1 / 3]})]
    with pytest.raises(errors.InvalidArgumentError, match="float64"):
        adapter.write_tfrecords(ray.data.from_pandas(frames), "out", shard_size=1)
    objects = ray.data.from_items([{"x": Path("a")}])
    with pytest.raises(errors.InvalidArgumentError, match="Python objects"):
        adapter.write_tfrecords(objects, "out")
    assert not [path for path in Path().rglob("*") if path.is_file()]


def test_sequence_examples_and_raw_records_pass_through(adapter):
    message = SequenceExample()
    message.context.feature["id"].int64_list.value.append(7)
    for step in [1, 2], [3]:
        message.feature_lists.feature_list["steps"].feature.add().int64_list.value.extend(step)
    write("f", [message.SerializeToString()])
    dataset = adapter.read_tfrecords("f")
    assert rows(dataset) == [{"id": 7, "feature_lists": {"steps": [[1, 2], [3]]}}]
    adapter.write_tfrecords(dataset, "parsed")
    adapter.write_tfrecords(adapter.read_tfrecords("parsed", raw=True), "copied", raw=True)
    assert list(map(SequenceExample.FromString, ingest.read("copied"))) == [message]


@pytest.mark.parametrize(
    ("paths", "arguments", "message"),
    [
        ([], {}, "at least one path"),
        ("none-*", {}, "no file matches"),
        ("in", {"columns": ["di"]}, "no column 'di'; there are 'id'"),
        ("in", {"columns": "id"}, "columns must be a list"),
        ("in", {"features": ["id"]}, "features must be a dict"),
        ("in", {"features": {"id": 1}}, "feature 'id'"),
        ("in", {"raw": True, "full_survey": True}, "at most one of"),
        ("in", {"split_size": 0}, "split_size"),
        ("in", {"on_corrupt": "ignore"}, "on_corrupt"),
        ("bytes", {}, "raw=True"),
        (["in", "corpus"], {}, "differ in their schemas"),
    ],
)
def test_bad_arguments_fail_before_any_task(adapter, paths, arguments, message):
    write_ids(1, 3)
    write("bytes", [b"\xff\xff"])
    ingest.Dataset.from_tensor_slices({"id": [1]}).write("corpus")
    with pytest.raises(errors.InvalidArgumentError, match=message):
        adapter.read_tfrecords(paths, **arguments)
