"""What is written, as TensorFlow writes and reads it."""

import numpy as np
import pytest
from support import plain

import ingest
from ingest.values.dtypes import object_array


def test_a_plain_file_is_byte_identical(tensorflow, tmp_path):
    rng = np.random.default_rng(0)
    records = [rng.bytes(size) for size in (*range(20), 35_615, 300_000)]
    for name, io in ("theirs", tensorflow.io), ("ours", ingest):
        with io.TFRecordWriter(str(tmp_path / name)) as writer:
            for record in records:
                writer.write(record)
    (shard,) = ingest.Dataset.from_tensor_slices(records).write(tmp_path).shards
    expected = (tmp_path / "theirs").read_bytes()
    assert (tmp_path / "ours").read_bytes() == (tmp_path / shard.name).read_bytes() == expected


@pytest.mark.parametrize("compression", ["GZIP", "ZLIB"])
def test_tensorflow_reads_every_block_of_a_compressed_file(tensorflow, tmp_path, compression):
    records = [bytes([n]) * 700_000 for n in range(5)]
    message = tensorflow.train.Example(features={"feature": {"a": {"int64_list": {"value": [1]}}}})
    path = str(tmp_path / "f")
    for options in compression, tensorflow.io.TFRecordOptions(compression, compression_level=9):
        with ingest.TFRecordWriter(path, options) as writer:
            for record in [*records, message]:
                writer.write(record)
        found = list(tensorflow.data.TFRecordDataset(path, compression).as_numpy_iterator())
        assert found == [*records, message.SerializeToString()]


def test_tensorflow_parses_shards_with_ordinary_features(tensorflow, tmp_path):
    rows = ingest.RaggedTensor.from_row_lengths(np.int32([1, 2, 3]), [2, 0, 1])
    columns = {
        "flag": np.array([True, False]),
        "price": np.array([9.99, 0.5]),
        "when": np.array([1700000001.25, 0]),
        "grid": np.arange(12, dtype="uint8").reshape(2, 2, 3),
        "user": {"name": object_array([b"a\0", b""])},
        "words": ingest.RaggedTensor.from_row_lengths(rows, [3, 0]),
    }
    ingest.Dataset.from_tensor_slices(columns).write(
        tmp_path, num_shards=2, compression="GZIP", float64={"when": "exact"}
    )
    io = tensorflow.io
    features = {
        "flag": io.FixedLenFeature([], "int64"),
        "price": io.FixedLenFeature([], "float32"),
        "when": io.FixedLenFeature([], "string"),
        "grid": io.FixedLenFeature([2, 3], "int64"),
        "user/name": io.FixedLenFeature([], "string"),
        "words": io.RaggedFeature(
            "int64", partitions=[io.RaggedFeature.RowLengths("words#lengths0")]
        ),
    }
    names = sorted(map(str, tmp_path.glob("*-of-00002*")))
    (records,) = tensorflow.data.TFRecordDataset(names, "GZIP").batch(2)
    parsed = io.parse_example(records, features)
    assert parsed.pop("words").to_list() == [[[1, 2], [], [3]], []]
    parsed["when"] = io.decode_raw(parsed["when"], "float64")[:, 0]
    assert {name: plain(value.numpy()) for name, value in parsed.items()} == {
        "flag": [1, 0],
        "price": np.float32([9.99, 0.5]).tolist(),
        "when": [1700000001.25, 0],
        "grid": columns["grid"].tolist(),
        "user/name": [b"a\0", b""],
    }
