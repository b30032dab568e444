"""TFRecordWriter, and the encoder against protobuf."""

import gc
import gzip
import os
import zlib

import numpy as np
import pytest
from support import example, framed, python

import ingest
from ingest.errors import FailedPreconditionError, InvalidArgumentError
from ingest.formats.encoding import (
    ABSENT,
    NO_KIND,
    PRESENT,
    WireFeature,
    WireFeatureList,
    encode_examples,
    frame_records,
)
from ingest.formats.protos.example_pb2 import Example, Feature, Int64List, SequenceExample
from ingest.storage.compression import zstd_module
from ingest.values.columns import Dense
from ingest.values.composite import splits_of
from ingest.values.spans import Spans

RECORDS = [b"", b"\0", b"abc" * 50, np.random.default_rng(0).bytes(1_200_000), b"end"]


def write(path, records, *options, **keywords):
    with ingest.TFRecordWriter(path, *options, **keywords) as writer:
        for record in records:
            writer.write(record)
    return path


def one_stream(data, wbits):
    inflater = zlib.decompressobj(wbits)
    content = inflater.decompress(data)
    assert inflater.eof and not inflater.unused_data
    return content


INFLATE = {
    "": bytes,
    "GZIP": lambda data: one_stream(data, 31),
    "ZLIB": lambda data: one_stream(data, 15),
    "ZSTD": lambda data: zstd_module().decompress(data),
}


@pytest.mark.parametrize("records", [RECORDS, []], ids=["records", "empty"])
@pytest.mark.parametrize("level", [None, 0, 9])
@pytest.mark.parametrize("name", INFLATE)
def test_a_file_holds_the_framed_records(tmp_path, name, level, records):
    path = write(tmp_path / "f", records, ingest.TFRecordOptions(name, compression_level=level))
    assert INFLATE[name](path.read_bytes()) == framed(records)
    assert list(ingest.TFRecordDataset(path)) == records


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("f.gz", None, "GZIP"),
        ("f.gz", ingest.TFRecordOptions(compression_level=1), "GZIP"),
        ("f.gz", "", ""),
        ("f.zst", None, "ZSTD"),
        ("f", "gzip", "GZIP"),
        ("f", ingest.TFRecordCompressionType.ZLIB, "ZLIB"),
    ],
)
def test_the_options_or_else_the_name_choose_the_compression(tmp_path, name, options, expected):
    path = write(tmp_path / name, [b"a"], options)
    assert INFLATE[expected](path.read_bytes()) == framed([b"a"])


@pytest.mark.parametrize("options", ["lz4", ingest.TFRecordOptions("GZIP", compression_level=77)])
def test_bad_options_are_refused_at_once(tmp_path, options):
    with pytest.raises(InvalidArgumentError):
        ingest.TFRecordWriter(tmp_path / "f", options)
    assert not os.listdir(tmp_path)


def test_a_file_appears_only_when_it_is_closed(tmp_path):
    path = write(tmp_path / "f", [b"old"])
    writer = ingest.TFRecordWriter(path)
    writer.write(b"new")
    writer.flush()
    assert path.read_bytes() == framed([b"old"])
    writer.close()
    writer.close()
    assert path.read_bytes() == framed([b"new"])
    with pytest.raises(FailedPreconditionError, match="closed"):
        writer.write(b"late")


def test_an_error_keeps_the_old_file(tmp_path):
    path = write(tmp_path / "f", [b"old"])
    with pytest.raises(TypeError, match="not int"):
        write(path, [*RECORDS, 5])
    assert os.listdir(tmp_path) == ["f"]
    assert path.read_bytes() == framed([b"old"])


@pytest.mark.parametrize("kind", ["memory", "s3", "gcs"])
def test_an_object_is_whole_or_not_there(request, kind):
    store = request.getfixturevalue(kind)
    write(store.url("f"), RECORDS, storage_options=store.options)
    with pytest.raises(TypeError):
        write(store.url("f"), [RECORDS[3], None], storage_options=store.options)
    assert store.names() == ["f"]
    assert store.get("f") == framed(RECORDS)


def test_a_dropped_writer_says_where_its_records_are(tmp_path):
    writer = ingest.TFRecordWriter(tmp_path / "f.gz")
    writer.write(b"kept")
    with pytest.warns(RuntimeWarning, match="never closed") as caught:
        del writer
        gc.collect()
    (kept,) = tmp_path.iterdir()
    assert kept.name.startswith(".") and str(kept) in str(caught[0].message)
    assert gzip.decompress(kept.read_bytes()) == framed([b"kept"])


def test_a_writer_that_is_open_at_exit_warns(tmp_path):
    code = "import ingest; writer = ingest.TFRecordWriter('f'); writer.write(b'kept')"
    assert "never closed" in python("-c", code, cwd=tmp_path).stderr
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [framed([b"kept"])]


def test_messages_and_dicts_become_examples(tmp_path):
    values = {
        "int": 2**40,
        "flag": True,
        "price": 9.99,
        "text": "naïve",
        "nul": [b"a\0", b""],
        "grid": np.arange(6, dtype="uint8").reshape(2, 3),
        "nested": {"x": np.float32(0.1)},
        "none": None,
        "untyped": [],
        "empty": np.array([], "int64"),
        "ready": Feature(int64_list=Int64List(value=[7])),
    }
    expected = Example.FromString(
        example(
            int=[2**40],
            flag=[1],
            price=[9.99],
            text=["naïve".encode()],
            nul=[b"a\0", b""],
            grid=list(range(6)),
            untyped=None,
            empty=("int64", []),
            ready=[7],
            **{"grid#shape": [2, 3], "nested/x": [0.1]},
        )
    )
    path = write(tmp_path / "f", [values, expected])
    assert list(map(Example.FromString, ingest.TFRecordDataset(path))) == [expected] * 2


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (1700000001.25, "'x' holds 1700000001.25.*narrow.*exact"),
        (1e300, "inf"),
        ([0.5, 0.1 + 0.2], "0.30000000000000004"),
        (np.uint64(2**63), "uint64"),
        (2**63, "does not fit"),
        ([[1], [2, 3]], "uneven"),
        ([1, None], "NoneType"),
        (np.datetime64("2020-01-01"), "Dataset.write"),
        (np.ma.array([1, 2], mask=[0, 1]), "mask"),
    ],
)
def test_a_value_that_would_change_is_refused_and_the_writer_goes_on(tmp_path, value, message):
    with ingest.TFRecordWriter(tmp_path / "f") as writer:
        with pytest.raises(InvalidArgumentError, match=message):
            writer.write({"x": value})
        writer.write(b"next")
    assert (tmp_path / "f").read_bytes() == framed([b"next"])


def test_float64_can_be_narrowed_or_kept(tmp_path):
    modes = {"a": "narrow", "b": "exact"}
    path = write(tmp_path / "f", [{"a": 1 / 3, "b": 1 / 3}], float64=modes)
    expected = example(a=[1 / 3], b=[np.array(1 / 3, "<f8").tobytes()])
    assert list(map(Example.FromString, ingest.TFRecordDataset(path))) == [
        Example.FromString(expected)
    ]


def random_feature(rng, kind, rows):
    """A WireFeature, and the Feature (or None) that each of its rows stands for."""
    splits = splits_of(rng.choice([0, 1, 1, 3, 200], rows))
    if kind == "bytes":
        items = [rng.bytes(size) for size in rng.choice([0, 5, 127, 128], splits[-1])]
        values = Spans.of_bytes(items)
    else:
        wide = rng.integers(-(2**63), 2**63, splits[-1]) >> rng.integers(0, 64, splits[-1])
        values = Dense(wide if kind == "int64" else wide.astype("float32"))
        items = values.array.tolist()
    states = rng.choice([ABSENT, NO_KIND, PRESENT, PRESENT], rows)
    messages = [
        Feature(**{f"{kind}_list": {"value": items[start:stop]}} if state == PRESENT else {})
        for start, stop, state in zip(splits, splits[1:], states)
    ]
    return WireFeature(values, splits, states), messages


@pytest.mark.parametrize("seed", range(3))
def test_the_kernel_encodes_as_protobuf_does(seed):
    rng, count = np.random.default_rng(seed), 25
    expected = [SequenceExample(context={}, feature_lists={}) for _ in range(count)]
    features, lists = {}, {}
    for kind, key in ("int64", ""), ("float", "é"), ("bytes", "k" * 200):
        features[key], messages = random_feature(rng, kind, count)
        splits, present = splits_of(rng.integers(0, 4, count)), rng.random(count) < 0.8
        steps, step_messages = random_feature(rng, kind, splits[-1])
        lists[key] = WireFeatureList(steps, splits, present)
        for row, record in enumerate(expected):
            if features[key].states[row] != ABSENT:
                record.context.feature[key].CopyFrom(messages[row])
            if present[row]:
                own = step_messages[splits[row] : splits[row + 1]]
                record.feature_lists.feature_list[key].feature.extend(own)
    records = encode_examples(count, features, lists)
    assert list(map(SequenceExample.FromString, records.rows())) == expected
    assert records.lengths.tolist() == [record.ByteSize() for record in expected]
    assert frame_records(records).data.tobytes() == framed(records.rows())


@pytest.mark.parametrize("splits", [2, np.array([0, 2, 1]), np.array([0, 1, 9]), np.array([0, 1])])
def test_splits_that_do_not_fit_never_reach_the_kernel(splits):
    with pytest.raises(ValueError, match="row"):
        encode_examples(2, {"x": WireFeature(Dense(np.arange(3)), splits)})


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("\ud800", "not valid Unicode"),
        (ingest.RaggedTensor.from_row_lengths([1], [1]), "Dataset.write"),
    ],
)
def test_values_that_one_example_cannot_hold(tmp_path, value, cause):
    with (
        ingest.TFRecordWriter(tmp_path / "data") as writer,
        pytest.raises(ingest.InvalidArgumentError, match=cause),
    ):
        writer.write({"x": value})
