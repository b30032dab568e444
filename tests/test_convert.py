"""Converting between formats. Protobuf, pyarrow and the standard library read what was written."""

import base64
import csv
import datetime
import decimal
import gzip
import json
import math
import os
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, example, write_records

import ingest
from ingest.convert import convert
from ingest.errors import AlreadyExistsError, DataLossError, InvalidArgumentError
from ingest.formats.protos.example_pb2 import SequenceExample

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def values_of(feature):
    kind = feature.WhichOneof("kind")
    values = list(getattr(feature, kind).value) if kind else None
    if kind == "float_list":
        return ["nan" if math.isnan(value) else struct.pack("f", value) for value in values]
    return values


def contents(files):
    """What protobuf finds in each record, without the features that have no kind."""
    rows = []
    for message in map(SequenceExample.FromString, ingest.TFRecordDataset(files)):
        context = {name: values_of(it) for name, it in message.context.feature.items()}
        lists = message.feature_lists.feature_list
        steps = {name: [values_of(step) or [] for step in it.feature] for name, it in lists.items()}
        rows.append(({name: it for name, it in context.items() if it is not None}, steps))
    return rows


def sequence(context, **lists):
    message = SequenceExample.FromString(example(**context))
    for name, steps in lists.items():
        message.feature_lists.feature_list[name].SetInParent()
        for step in steps:
            feature = SequenceExample.FromString(example(step=step)).context.feature["step"]
            message.feature_lists.feature_list[name].feature.append(feature)
    return message.SerializeToString()


AWKWARD = [
    example(n=[-(2**63)], x=[math.nan], raw=[b"\xff\0", b""], text=['é"\\\n\x01NaN'.encode()]),
    example(n=[2**63 - 1], x=[-math.inf], raw=("bytes", []), text=[b""], ids=[1, 2], never=None),
    example(n=[0], x=[-0.0], text=[b"2024-01-31"], ids=("int64", []), late=[9.99, 1e-40, 3e38]),
    example(n=[7], x=[16777216.0], raw=[b"a", b"ab", b"abc"], text=None),
]
SEQUENCES = [
    sequence({"id": [1]}, id=[[1.5], [2.5, 0.1]], frames=[[b"\xff"], ("bytes", [])]),
    sequence({"id": [2]}, id=[]),
    sequence({}, frames=[[b"b"]]),
]


@pytest.mark.parametrize("records", [AWKWARD, SEQUENCES], ids=["examples", "sequences"])
@pytest.mark.parametrize("middle", ["m.parquet", "m.arrow", "m.jsonl", "m.jsonl.gz"])
@pytest.mark.parametrize("back", ["back", "back.tfrecord"])
def test_records_come_back_equal(records, middle, back):
    convert(write_records("in", records), middle, check=True)
    assert contents(convert(middle, back, check=True).files) == contents("in")


@pytest.mark.filterwarnings("ignore:the input has no rows")
@pytest.mark.parametrize("middle", ["parquet", "jsonl"])
def test_the_corpus_comes_back_equal(corpus, middle):
    entries = json.loads((corpus / "manifest.json").read_text())
    files = [str(corpus / it["file"]) for it in entries if it["kind"].endswith("example")]
    assert files
    for number, file in enumerate(files):
        convert(file, f"{number}.{middle}", check=True)
        back = convert(f"{number}.{middle}", f"{number}", check=True)
        assert contents(back.files) == contents(file), file


def test_features_become_typed_columns():
    convert(write_records("in", AWKWARD), "out.parquet")
    table = pq.read_table("out.parquet")
    assert dict(zip(table.schema.names, table.schema.types)) == {
        "ids": pa.list_(pa.int64()),
        "late": pa.list_(pa.float32()),
        "n": pa.int64(),
        "never": pa.null(),
        "raw": pa.list_(pa.binary()),
        "text": pa.string(),
        "x": pa.float32(),
    }
    assert table["ids"].to_pylist() == [None, [1, 2], [], None]
    assert table["text"].to_pylist() == ['é"\\\n\x01NaN', "", "2024-01-31", None]


def test_json_lines_are_what_python_reads():
    convert(write_records("in", AWKWARD), "out.jsonl", columns=["x", "raw", "text"])
    with open("out.jsonl", encoding="utf-8") as file:
        rows = list(map(json.loads, file))
    assert [repr(row["x"]) for row in rows] == ["nan", "-inf", "-0.0", "16777216.0"]
    assert rows[0]["text"] == 'é"\\\n\x01NaN'
    assert rows[3]["raw"] == [
        {"base64": base64.b64encode(it).decode()} for it in (b"a", b"ab", b"abc")
    ]


def test_what_appears_only_in_a_late_file_is_kept():
    write_records("a-0", [example(a=[1], s=[b"text"])] * 3)
    write_records("a-1", [example(a=[1, 2], s=[b"\xff"], b=[0.5])])
    convert("a-*", "out.parquet")
    rows = pq.read_table("out.parquet").to_pylist()
    assert rows[2:] == [{"a": [1], "b": None, "s": b"text"}, {"a": [1, 2], "b": 0.5, "s": b"\xff"}]


def rich_table():
    moment = datetime.datetime(2024, 1, 31, 12, 30, 1, 5, datetime.UTC)
    columns = {
        "flag": pa.array([True, None, False]),
        "small": pa.array([1, -2, None], pa.int8()),
        "big": pa.array([2**64 - 1, 0, 1], pa.uint64()),
        "price": pa.array([9.99, None, math.inf]),
        "text": pa.array(["00123", "", None]),
        "blob": pa.array([b"a\0", None, b""]),
        "day": pa.array([moment.date(), None, datetime.date(1969, 1, 1)]),
        "moment": pa.array([moment, None, moment], pa.timestamp("us", "Europe/Berlin")),
        "clock": pa.array([moment.time(), None, datetime.time()]),
        "wait": pa.array([datetime.timedelta(seconds=3), None, datetime.timedelta(0)]),
        "money": pa.array([decimal.Decimal("1.10"), None, decimal.Decimal("-3.05")]),
        "ids": pa.array([[1, None], [], None]),
        "grid": pa.array([[[1.5], []], None, [[2.5, 3.5]]]),
        "pair": pa.array([[1, 2], [3, 4], [5, 6]], pa.list_(pa.int32(), 2)),
        "point": pa.array([{"x": 1, "y": "a"}, None, {"x": None, "y": None}]),
        "items": pa.array([[{"k": "a", "v": 1}], [], None]),
        "nothing": pa.nulls(3),
        "nothings": pa.array([[None, None], [None, None], []]),
    }
    return pa.table(columns)


def test_a_table_keeps_its_types_through_a_corpus():
    pq.write_table(rich_table(), "in.parquet")
    convert("in.parquet", "corpus", shards=3, check=True)
    convert("corpus", "again", shards=2, compression="gzip", check=True)
    convert("again", "out.parquet", check=True)
    assert pq.read_table("out.parquet").equals(pq.read_table("in.parquet"))
    assert [row["text"] for row in ingest.read("again")] == ["00123", "", None]


@pytest.mark.parametrize("name", ["out.csv", "out.tsv.gz", "out.jsonl", "out.arrow"])
def test_every_type_passes_the_check(name):
    pq.write_table(rich_table(), "in.parquet")
    assert convert("in.parquet", name, check=True).rows == 3


def test_other_layouts_of_the_same_values():
    columns = {
        "coded": pa.array(["a", None, "a"]).dictionary_encode(),
        "wide": pa.array([["x"], None, []], pa.large_list(pa.large_string())),
        "map": pa.array([[("k", 1)], None, []], pa.map_(pa.string(), pa.int64())),
    }
    with pa.ipc.new_stream("in.arrow", pa.table(columns).schema) as writer:
        writer.write_table(pa.table(columns))
    convert("in.arrow", "corpus", shards=2, check=True)
    convert("corpus", "out.parquet")
    assert pq.read_table("out.parquet").to_pydict() == {
        "coded": ["a", None, "a"],
        "wide": [["x"], None, []],
        "map": [[{"key": "k", "value": 1}], None, []],
    }


def test_a_corpus_that_a_dataset_wrote():
    elements = [{"a": np.ones((n, n), np.int16), "b": (f"{n}", None)} for n in (1, 2)]
    ingest.Dataset.range(2).map(lambda index: elements[index]).write("corpus")
    convert("corpus", "out.parquet", columns=["a"])
    table = pq.read_table("out.parquet")
    assert table.to_pydict() == {"a": [[[1]], [[1, 1], [1, 1]]]}
    assert table["a"].type == pa.list_(pa.list_(pa.int16()))


def test_float64_is_never_narrowed_unasked():
    pq.write_table(pa.table({"time": [0.5, 1700000001.25]}), "in.parquet")
    with pytest.raises(InvalidArgumentError, match=r"'time' holds 1700000001.25.*--float64"):
        convert("in.parquet", "corpus")
    assert os.listdir() == ["in.parquet"]
    for mode, last in ("exact", 1700000001.25), ("narrow", 1700000000.0):
        convert("in.parquet", mode, float64=mode, check=True)
        assert [row["time"] for row in ingest.read(mode)] == [0.5, last]
    with pytest.warns(UserWarning, match="'time' is stored as bytes"):
        convert("in.parquet", "one.tfrecord", float64="exact")


def test_one_file_cannot_hold_large_unsigned_numbers():
    pq.write_table(pa.table({"hash": pa.array([2**63], pa.uint64())}), "in.parquet")
    with pytest.raises(InvalidArgumentError, match="'hash' holds uint64"):
        convert("in.parquet", "one.tfrecord")
    assert os.listdir() == ["in.parquet"]


def test_columns_and_types():
    write_records("in", [example(a=[1], b=[b"x"], c=[300, 2])])
    convert("in", "out.parquet", columns=["c", "b"], types={"c": "int16", "b": "bytes"})
    table = pq.read_table("out.parquet")
    assert table.schema == pa.schema({"c": pa.list_(pa.int16()), "b": pa.binary()})
    assert contents(convert("in", "less", columns=["a"]).files) == [({"a": [1]}, {})]
    for options, message in [
        ({"types": {"c": "int8"}}, "'c' does not fit.*300"),
        ({"columns": ["d"]}, "no column 'd'; there are 'a', 'b', 'c'"),
        ({"types": {"a": "number"}}, "does not know 'number'"),
    ]:
        with pytest.raises(InvalidArgumentError, match=message):
            convert("in", "bad.parquet", **options)
    assert not os.path.exists("bad.parquet")


def test_records_that_are_no_examples():
    write_records("in", [b"one", b"\xfftwo"])
    with pytest.raises(InvalidArgumentError, match="not Examples.*--from raw"):
        convert("in", "out.parquet")
    convert("in", "out.parquet", source_format="raw")
    convert("out.parquet", "back.tfrecord.gz", destination_format="raw", check=True)
    with gzip.open("back.tfrecord.gz") as back, open("in", "rb") as original:
        assert back.read() == original.read()


def test_a_feature_of_two_kinds_has_to_be_left_out():
    write_records("in", [example(a=[1], b=[1]), example(a=[b"x"], b=[2])])
    with pytest.raises(InvalidArgumentError, match="'a' is int64 in 1 and string in 1.*--columns"):
        convert("in", "out.parquet")
    assert convert("in", "out.parquet", columns=["b"]).rows == 2


def test_npz():
    images = np.arange(24, dtype=np.uint8).reshape(3, 2, 4)
    arrays = {"x": np.asfortranarray(images), "y": np.arange(3, dtype=">i4")}
    np.savez_compressed("in.npz", **arrays, name=["a", "é", ""], raw=[b"a\0b"] * 3)
    convert("in.npz", "corpus", check=True)
    rows = list(ingest.read("corpus"))
    assert np.array_equal([row["x"] for row in rows], images) and rows[0]["x"].dtype == np.uint8
    assert [(row["y"], row["name"], row["raw"]) for row in rows][1] == (1, "é", b"a\0b")
    np.savez("odd.npz", train=np.arange(3), test=np.arange(2), code=np.array([{}, {}]))
    for columns, message in (None, "pickled"), (["train", "test"], "different numbers of rows"):
        with pytest.raises(InvalidArgumentError, match=message):
            convert("odd.npz", "out.parquet", columns=columns)
    assert convert("odd.npz", "out.parquet", columns=["test"]).rows == 2


def test_images(tmp_path):
    for name in "dog/1.JPG", "cat/a/2.png", "cat/._2.png", "cat/notes.doc":
        (tmp_path / "pets/train" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "pets/train" / name).write_text(name)
    with pytest.raises(InvalidArgumentError, match="splits, not labels.*pets/train"):
        convert("pets", "corpus")
    with pytest.warns(UserWarning, match="not images: 'cat/notes.doc'"):
        convert("pets/train", "corpus", check=True)
    assert list(ingest.read("corpus")) == [
        {"image": b"cat/a/2.png", "label": 0, "label_name": "cat", "path": "cat/a/2.png"},
        {"image": b"dog/1.JPG", "label": 1, "label_name": "dog", "path": "dog/1.JPG"},
    ]


def test_text_lines(tmp_path):
    (tmp_path / "in.txt").write_bytes("\ufeffé\r\n\r\n last ".encode())
    assert contents(convert("in.txt", "corpus").files) == [
        ({"text": [line]}, {}) for line in ("é".encode(), b"", b" last ")
    ]
    convert("corpus", "out.txt", check=True)
    assert (tmp_path / "out.txt").read_bytes() == "é\n\n last \n".encode()
    write_records("in", [example(a=[b"two\nlines"], b=[1])])
    for columns, message in (None, "one column.*--columns"), (["a"], "line break"):
        with pytest.raises(InvalidArgumentError, match=message):
            convert("in", "bad.txt", columns=columns)


def test_formulas_are_escaped():
    texts = ["=1+1", "@SUM(A1)", " +cmd", "-5", "a;=1", "\tx", "", None]
    pq.write_table(pa.table({"=name": texts, "n": [-1] * 7 + [None]}), "in.parquet")
    with pytest.warns(UserWarning, match="formula; --verbatim"):
        convert("in.parquet", "safe.csv", check=True)
    convert("in.parquet", "verbatim.csv", verbatim=True, check=True)
    with open("safe.csv", newline="") as safe, open("verbatim.csv", newline="") as verbatim:
        escaped = ["'=name", "'=1+1", "'@SUM(A1)", "' +cmd", "-5", "a;=1", "'\tx", "", ""]
        assert [row[0] for row in csv.reader(safe)] == escaped
        assert [row[0] for row in csv.reader(verbatim)] == ["=name", *texts[:-1], ""]


def test_existing_output_is_replaced_only_on_request():
    write_records("in", [example(a=[1])] * 4)
    for name, options in ("o.csv", {}), ("o", {"shards": 3}), ("o.parquet", {"shards": 3}):
        convert("in", name, **options)
        with pytest.raises(AlreadyExistsError, match="--overwrite"):
            convert("in", name, **options)
        convert("in", name, overwrite=True, **dict.fromkeys(options, 1))
    assert os.listdir("o.parquet") == ["data-00000-of-00001.parquet"]
    assert convert("o.parquet", "-").rows == 4


@pytest.mark.parametrize("name", ["in.parquet", "in.arrow", "in.npz", "in.tfrecord"])
def test_a_file_of_another_format(tmp_path, name):
    (tmp_path / name).write_text("neither this nor that")
    with pytest.raises(DataLossError, match=name):
        convert(name, "out.jsonl")


def test_object_stores(store):
    pq.write_table(rich_table(), "in.parquet")
    with open("in.parquet", "rb") as file:
        store.put("in.parquet", file.read())
    if store.url("").startswith("http"):
        convert(store.url("in.parquet"), "out.parquet")
    else:
        options = {"storage_options": store.options, "check": True}
        convert(store.url("in.parquet"), store.url("corpus"), shards=2, shuffle=True, **options)
        convert(store.url("corpus"), store.url("out.parquet"), **options)
        assert not [name for name in store.names() if "staging" in name]
        with open("out.parquet", "wb") as file:
            file.write(store.get("out.parquet"))
    assert pq.read_table("out.parquet").sort_by("big").equals(rich_table().sort_by("big"))


def run(command, stdin=b""):
    line = command.replace("ingest", f'"{sys.executable}" -m ingest')
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    return subprocess.run(line, shell=True, input=stdin, capture_output=True, env=environment)


@pytest.mark.skipif(sys.platform == "win32", reason="needs head")
def test_the_command():
    table = b"n\n" + b"".join(b"%d\n" % number for number in range(100_000))
    done = run("ingest convert - corpus --from csv --shard-size 1MB --type n=int32", table)
    assert (done.stdout, done.stderr) == (b"", b"Wrote 100,000 rows to 4 files.\n")
    done = run("ingest convert corpus - | head -n 2")
    assert (done.stdout, done.stderr) == (b'{"n":0}\n{"n":1}\n', b"")
    done = run("ingest convert corpus out.xlsx")
    assert (done.returncode, done.stderr.count(b"\n")) == (1, 1) and b"--to" in done.stderr


def test_the_values_in_the_folder_names_of_a_partitioned_table_are_kept():
    table = pa.table({"n": [1, 2, 3], "year": ["2024"] * 3, "city": ["a/b é", "x", None]})
    pq.write_to_dataset(table, "run=1/table", ["year", "city"])
    convert("run=1/table/*/*/*.parquet", "out.parquet", check=True)
    assert pq.read_table("out.parquet").sort_by("n").equals(table)
    convert("run=1/table/*/*/*.parquet", "only.parquet", columns=["year"], types={"year": "int"})
    assert pq.read_table("only.parquet").to_pydict() == {"year": [2024] * 3}


@pytest.mark.parametrize("destination", ["out", "out.jsonl", "out.csv", "out.parquet"])
@pytest.mark.parametrize(
    "rows", [[[[], []], None], [[[None], []], None], [[[None], [None] * 2]], [None]]
)
def test_lists_of_a_fixed_size_that_hold_no_value(rows, destination):
    table = pa.table({"a": pa.array(rows, pa.list_(pa.list_(pa.null()), 2))})
    with pa.ipc.new_file("in.arrow", table.schema) as file:
        file.write(table)
    assert convert("in.arrow", destination, check=True).rows == len(rows)


def test_a_label_may_be_a_link_to_a_folder(tmp_path):
    for path in tmp_path / "photos/dog/1.jpg", tmp_path / "elsewhere/2.jpg":
        path.parent.mkdir(parents=True)
        path.write_bytes(path.name.encode())
    os.symlink("../elsewhere", "photos/cat")
    convert("photos", "out.parquet", columns=["image", "label_name"])
    expected = {"image": [b"2.jpg", b"1.jpg"], "label_name": ["cat", "dog"]}
    assert pq.read_table("out.parquet").to_pydict() == expected
    os.symlink("../photos", "elsewhere/back")
    with pytest.raises(InvalidArgumentError, match="links to a folder that holds it"):
        convert("photos", "again.parquet")


_LOWEST, _HIGHEST = -(2**63), 2**63 - 1


@pytest.mark.parametrize("middle", ["corpus", "table.arrow"])
@pytest.mark.parametrize("kind", ["duration[s]", "duration[ns]", "timestamp[ns]", "int64"])
def test_the_lowest_time_is_a_value(middle, kind):
    times = pa.array([_LOWEST, None, _HIGHEST]).cast(kind)
    lists = pa.ListArray.from_arrays([0, 2, 2, 3], times)
    table = pa.table({"alone": times, "listed": lists})
    pq.write_table(table, "in.parquet")
    convert("in.parquet", middle, check=True)
    convert(middle, "out.parquet", check=True)
    assert pq.read_table("out.parquet").equals(table)


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl"])
@pytest.mark.parametrize(
    ("number", "kind"),
    [
        (_HIGHEST, pa.timestamp("ms")),
        (2**31 - 1, pa.date32()),
        (-(2**42), pa.timestamp("ms", "Asia/Tokyo")),  # whose offset was 9:18:59
    ],
)
def test_a_time_that_text_would_change_is_refused(name, number, kind):
    integer = f"int{kind.bit_width}"
    pq.write_table(pa.table({"time": pa.array([number], integer).cast(kind)}), "in.parquet")
    with pytest.raises(InvalidArgumentError, match=f"--type COLUMN={integer}"):
        convert("in.parquet", name)
    convert("in.parquet", name, types={"time": integer})
    assert str(number) in Path(name).read_text()


@pytest.mark.parametrize("dtype", ["datetime64[D]", "datetime64[ms]", "timedelta64[ms]"])
def test_a_nat_from_numpy_is_null(dtype):
    times = np.array(["NaT", 5], dtype)
    ingest.Dataset.from_tensor_slices({"time": times}).write("corpus")
    np.savez("arrays.npz", time=times)
    for source in "corpus", "arrays.npz":
        convert(source, "out.parquet", overwrite=True)
        assert pq.read_table("out.parquet")["time"].to_pylist() == [None, times[1].item()]


def test_parquet_has_dictionaries_where_values_repeat():
    ids = np.arange(5000)
    tokens = pa.ListArray.from_arrays(np.arange(5001) * 4, np.arange(20_000) % 50)
    texts = {"key": ids.astype(str), "kind": (ids % 7).astype(str)}
    pq.write_table(pa.table({"id": ids, "label": ids % 3, "tokens": tokens, **texts}), "in.parquet")
    convert("in.parquet", "out.parquet", check=True)
    group = pq.read_metadata("out.parquet").row_group(0)
    found = [group.column(index).has_dictionary_page for index in range(5)]
    assert found == [False, True, True, False, True]


def test_a_file_with_no_manifest_refuses_large_uint64():
    np.savez("small.npz", x=np.uint64([1]))
    np.savez("large.npz", x=np.uint64([1, 2**63]))
    convert("small.npz", "out.tfrecord")
    with pytest.raises(InvalidArgumentError, match="uint64"):
        convert("large.npz", "out.tfrecord", overwrite=True)
    assert list(ingest.TFRecordDataset("out.tfrecord")) == [example(x=[1])]
