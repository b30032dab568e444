"""What Dataset.write is given, ingest.read gives back."""

import collections
import datetime
import json

import numpy as np
import pytest
from contract import check_contract
from support import FIXTURES, exact, example

import ingest
from ingest import Dataset, RaggedTensor, SparseTensor
from ingest.corpus.staging import Destination
from ingest.corpus.writing import write_corpus
from ingest.errors import InvalidArgumentError
from ingest.formats.floats import by_decimal_form
from ingest.formats.protos.example_pb2 import Example
from ingest.values.columns import Dense, Lists, Objects, Struct
from ingest.values.dtypes import object_array
from ingest.values.logical import Nullable, Text
from ingest.values.spans import Spans

Point = collections.namedtuple("Point", "x y")
i32, f32 = np.int32, np.float32


def write_elements(folder, elements, rows=None, **options):
    """Write elements as they are, in chunks of `rows`."""
    rows = rows or len(elements)
    chunks = [Objects(elements[at : at + rows]) for at in range(0, len(elements), rows)]
    return write_corpus(chunks, Destination(str(folder), **options))


def extremes(dtype):
    if dtype.kind in "iu":
        return np.array([np.iinfo(dtype).min, np.iinfo(dtype).max, 1, 0], dtype)
    if dtype.kind in "fc":
        return np.array([-0.0, np.inf, np.nan, 1.5 + (2j if dtype.kind == "c" else 0)], dtype)
    return np.array([0, 1, -(2**63), 2**40]).astype(dtype)


@pytest.mark.parametrize("code", [*"?bhilBHILefdFD", "M8[D]", "M8[ns]", "m8[5s]"])
def test_every_dtype_keeps_its_bits(tmp_path, code):
    values = extremes(np.dtype(code))
    columns = {"scalar": values, "grid": np.tile(values, 6).reshape(4, 2, 3)}
    source = Dataset.from_tensor_slices(columns)
    source.write(tmp_path, num_shards=3)
    copy = ingest.read(tmp_path)
    assert exact(list(copy)) == exact(list(source))
    assert exact(list(copy.batch(3))) == exact(list(source.batch(3)))
    assert copy.element_spec == source.element_spec


def ragged(values, *lengths):
    for level in reversed(lengths):
        values = RaggedTensor.from_row_lengths(values, level)
    return values


VALUES = {
    "strings": [b"a\0", b"", b"\xff\0\0"],
    "text": ["naïve\0", "", None],
    "null-first": [None, None, i32(1)],
    "only-nulls": [None, None],
    "null-or-empty": [i32([]), None, i32([1, 2])],
    "null-or-empty-floats": [np.array([]), None, np.array([9.99])],
    "string-lists": [object_array([]), object_array(["a", "b"]), None],
    "string-grids": [np.full((0, 2), b"", object), np.full((2, 2), b"a\0", object)],
    "null-items": [object_array([None]), object_array([i32(1), None]), i32([3])],
    "null-texts": [object_array(["a", None]), object_array([None, None])],
    "null-in-grid": [np.array([[b"a", None], [None, b"b"]], object)] * 2,
    "rows-of-two": [np.ones((0, 2), "u1"), np.ones((3, 2), "u1")],
    "images": [np.ones((2, 3, 1), "u1"), np.zeros((3, 2, 1), "u1"), None],
    "no-columns": [np.ones((2, 0), "f4"), np.ones((3, 0), "f4")],
    "ragged": [ragged(i32([1, 2, 3]), [2, 0, 1]), ragged(i32([]), []), None],
    "ragged-twice": [ragged(f32([[1, 2], [3, 4]]), [0, 2], [1, 1])] * 2,
    "ragged-uneven": [ragged(f32([[1, 2]]), [0, 1]), ragged(f32([[1], [2]]), [2])],
    "list-sparse": [SparseTensor([[0], [1]], i32([5, 6]), [2]), SparseTensor([], i32([]), [0])],
    "some-sparse": [SparseTensor([[0]], i32([5]), [1]), SparseTensor([[7]], i32([6]), [9])],
    "grid-sparse": [SparseTensor([[0, 3]], [b"a"], [2, 4]), None],
    "containers": [(Point(i32(1), {3: b"a"}), ()), (Point(i32(2), {3: b"b"}), ())],
    "null-containers": [None, {"a": None, "b": {}}, {"a": i32(1), "b": None}, None],
}


@pytest.mark.parametrize("rows", [1, 2, None])
@pytest.mark.parametrize("name", VALUES)
def test_values_come_back_whatever_the_chunks(tmp_path, name, rows):
    elements = [{"x": value} for value in VALUES[name]]
    write_elements(tmp_path / "a", elements, rows)
    copy = ingest.read(tmp_path / "a")
    assert exact(list(copy)) == exact(elements)
    copy.write(tmp_path / "b")  # now from the columns that reading makes
    assert exact(list(ingest.read(tmp_path / "b"))) == exact(elements)


@pytest.mark.parametrize("elements", [[i32(1), None], ["a", "b"], [(i32(1), b"a")], [{}]])
def test_elements_need_not_be_dicts(tmp_path, elements):
    write_elements(tmp_path, elements, 1)
    assert exact(list(ingest.read(tmp_path))) == exact(elements)


def test_bytes_are_written_as_the_records_themselves(tmp_path):
    source = ingest.TFRecordDataset(FIXTURES / "reviews" / "train-*")
    assert source.write(tmp_path, num_shards=2).schema is None
    assert list(ingest.TFRecordDataset(tmp_path / "data-*")) == list(source)
    assert list(ingest.read(tmp_path)) == list(source)


@pytest.mark.parametrize("batched", [False, True])
def test_parsed_features_come_back_and_batch_alike(tmp_path, batched):
    records = [example(a=list(range(n + 1)), s=[b"x"] * (n + 1), f=[0.5, n]) for n in range(5)]
    features = {
        "a": ingest.RaggedFeature("int64"),
        "s": ingest.VarLenFeature("string"),
        "f": ingest.FixedLenFeature([2], "float32"),
    }
    source = Dataset.from_tensor_slices(records).parse(features)
    source = source.batch(2) if batched else source
    source.write(tmp_path)
    assert exact(list(ingest.read(tmp_path))) == exact(list(source))
    source, copy = source.take(2).batch(2), ingest.read(tmp_path).take(2).batch(2)
    assert exact(list(copy)) == exact(list(source))


def test_columns_of_a_table_are_plain_features(tmp_path):
    valid = np.array([True, False, True])
    items = Struct.of({"n": Dense(np.arange(3))}, 3)
    columns = {
        "name": Nullable(Text(Spans.of_bytes([b"a", b""])), valid),
        "ids": Nullable(Lists(Dense(i32([4])), np.array([0, 1, 1]), "ragged"), valid),
        "items": Lists(items, np.array([0, 2, 2, 3]), "ragged"),
    }
    chunk = Struct.of(columns, 3)
    write_corpus([chunk], Destination(str(tmp_path)))
    expected = [
        example(name=[b"a"], ids=[4], **{"items/n": [0, 1]}),
        example(**{"items/n": ("int64", [])}),
        example(name=[b""], ids=("int64", []), **{"items/n": [2]}),
    ]
    found = ingest.TFRecordDataset(tmp_path / "data-*")
    assert list(map(Example.FromString, found)) == list(map(Example.FromString, expected))
    assert exact(list(ingest.read(tmp_path))) == exact(chunk.rows())
    items = [{"items": {"n": values}} for values in ([0, 1], [], [2])]
    check_contract(lambda: ingest.read(tmp_path, columns=["items"]), items)
    cached = ingest.read(tmp_path).shuffle(3, seed=0).cache(tmp_path / "cache")
    for _ in range(2):
        assert sorted(map(repr, cached)) == sorted(map(repr, chunk.rows()))
    with pytest.raises(InvalidArgumentError, match="None"):
        list(ingest.read(tmp_path).batch(3))


def test_an_empty_python_list_takes_the_dtype_of_the_others(tmp_path):
    write_elements(tmp_path, [{"x": np.array([])}, {"x": i32([1])}], 1)
    assert exact(list(ingest.read(tmp_path))) == exact([{"x": i32([])}, {"x": i32([1])}])


def test_python_dates_become_numpy_dates(tmp_path):
    Dataset.range(1).map(lambda _: {"day": datetime.date(2024, 2, 29)}).write(tmp_path)
    assert exact(list(ingest.read(tmp_path))) == exact([{"day": np.datetime64("2024-02-29")}])


@pytest.mark.parametrize("rows", [1, None])
@pytest.mark.parametrize(
    ("elements", "message"),
    [
        ([{"x": i32(1)}, {"x": f32(1)}], "'x' is first int32 and then float32"),
        ([{"x": "a"}, {"x": b"a"}], "'x' is first str and then bytes"),
        ([{"x": i32([1])}, {"x": i32([[1]])}], "'x' is first"),
        ([{"x": i32(1)}, {"x": {"y": i32(1)}}], "'x' is first"),
        ([{"x": i32(1)}, {"x": i32(1), "y": i32(1)}], "same keys"),
        ([{"x": np.datetime64(1, "s")}, {"x": np.datetime64(1, "ms")}], "'x' is first"),
        ([{"x": i32(1)}, None], "None"),
        ([b"record", None], "None"),
        ([{"a/b": i32(1), "a": {"b": i32(2)}}], "two columns"),
        ([{"a": i32([[1]]), "a#shape": i32(2)}], "two columns"),
        ([{"x": object()}], "'x' holds <object"),
        ([{"x": "\ud800"}], "not valid Unicode"),
        ([{"x": 2**70}], "64 bits"),
        ([{"x": np.longdouble(1)}], "dtype"),
        ([{"x": datetime.datetime.now(datetime.UTC)}], "time zone"),
        ([{b"x": i32(1)}], "neither str nor int"),
    ],
)
def test_what_could_not_come_back_is_refused(tmp_path, elements, message, rows):
    with pytest.raises(InvalidArgumentError, match=message):
        write_elements(tmp_path / "out", elements, rows)
    assert not list(tmp_path.iterdir())


def stored_as(folder):
    return json.loads((folder / "manifest.json").read_text())["schema"]["dict"][0]["float64"]


@pytest.mark.parametrize(
    ("values", "way"),
    [
        ([0.5, float(f32(0.1)), np.nan, -np.inf, 2.0**100], "binary"),
        ([0.5, 9.99, np.nan, 1e-30, 1e30, 123456.7, -0.0, 1e-45], "decimal"),
    ],
)
def test_float64_is_stored_as_float32_where_that_loses_nothing(tmp_path, values, way):
    elements = [{"x": np.float64(value)} for value in values]
    write_elements(tmp_path, elements, 1)
    assert stored_as(tmp_path) == way
    assert exact(list(ingest.read(tmp_path))) == exact(elements)
    stored = ingest.TFRecordDataset(tmp_path / "data-*").parse().batch(99)
    np.testing.assert_array_equal(next(iter(stored))["x"], f32(values))


@pytest.mark.parametrize("value", [1700000001.25, 0.1 + 0.2, 1e300, 1e-300, 16777217.0])
def test_a_float64_that_would_change_stops_the_write(tmp_path, value):
    values = np.append(np.ones(5000), value)
    source = Dataset.from_tensor_slices({"when": values})
    with pytest.raises(InvalidArgumentError) as caught:
        source.write(tmp_path)
    for part in "'when'", repr(value), 'float64="narrow"', 'float64="exact"', "--float64":
        assert part in str(caught.value)
    assert not list(tmp_path.iterdir())


def test_values_that_each_survive_another_way_do_not_share_a_column(tmp_path):
    with pytest.raises(InvalidArgumentError, match="9.99.*0.10000000149"):
        write_elements(tmp_path, [{"x": np.float64(9.99)}, {"x": np.float64(f32(0.1))}], 1)


def test_float64_is_narrowed_or_kept_on_request(tmp_path):
    values = np.array([1700000001.25, 1 / 3])
    rows = RaggedTensor.from_row_lengths(values, [0, 2])
    source = Dataset.from_tensor_slices({"a": values, "b": rows, "c": values * 1j})
    source.write(tmp_path / "exact", float64="exact")
    assert stored_as(tmp_path / "exact") == "raw"
    assert exact(list(ingest.read(tmp_path / "exact"))) == exact(list(source))
    source.write(tmp_path / "mixed", float64={"a": "narrow", "b": "exact", "c": "exact"})
    assert stored_as(tmp_path / "mixed") == "narrowed"
    (batch,) = ingest.read(tmp_path / "mixed").batch(2)
    assert exact(batch["a"]) == exact(values.astype(f32).astype(float))
    assert exact(batch["b"]) == exact(rows)


def test_decimal_forms_are_those_that_numpy_prints():
    rng = np.random.default_rng(0)
    any_bits = rng.integers(0, 2**32, 20_000, "uint32").view(f32)
    short = rng.integers(0, 10**7, 20_000) / 10.0 ** rng.integers(-8, 12, 20_000)
    values = np.concatenate([any_bits, f32(short), f32(2.0 ** np.arange(-149, 128))])
    np.testing.assert_array_equal(by_decimal_form(values), values.astype(str).astype(float))


@pytest.mark.parametrize("value", [1, {"y": 1}])
def test_a_batch_of_nones_stays_none(tmp_path, value):
    Dataset.range(2).map(lambda index: {"x": [value, None][index]}).write(tmp_path / "rows")
    batches = ingest.read(tmp_path / "rows").batch(1)
    batches.write(tmp_path / "batches")
    first, second = ingest.read(tmp_path / "batches")
    assert exact([first]) == exact([next(iter(batches))]) and second == {"x": None}
