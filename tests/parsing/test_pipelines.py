"""Parsing in a pipeline: `parse`, and the parsing functions inside `map`."""

import itertools

import numpy as np
import pytest
from contract import check_contract, stream
from support import exact, example, framed, plain, until_error, write_records
from wire_format import record

import ingest
from ingest import (
    Dataset,
    FixedLenFeature,
    FixedLenSequenceFeature,
    InvalidArgumentError,
    RaggedFeature,
    SparseFeature,
    TFRecordDataset,
    VarLenFeature,
)
from ingest.formats.example import ExampleParser
from ingest.ops import inference
from ingest.ops.functions import map_chunk
from ingest.values.spans import Spans

NUMBER = {"n": FixedLenFeature([], "int64")}
EVERY_KIND = {
    **NUMBER,
    "words": FixedLenFeature([2], "string", ["a", "b"]),
    "ids": RaggedFeature("int64"),
    "text": VarLenFeature("string"),
    "rows": RaggedFeature("string", "text", [RaggedFeature.RowLengths("ones")], "int64"),
    "table": SparseFeature("ids", "text", "string", 10),
}
LISTS = {
    "pairs": FixedLenSequenceFeature([2], "float32"),
    "tokens": RaggedFeature("string"),
    "tags": VarLenFeature("int64"),
}


def numbered(n):
    size = n % 3
    features = {
        "n": ("int64", [n]),
        "ids": ("int64", [5, 2][:size]),
        "ones": ("int64", [1] * size),
        "text": ("string", [b"%d" % n, b""][:size]),
    }
    lists = {
        "pairs": ("float32", [[n, 0.5]] * size),
        "tokens": ("string", [[b"t"] * size, []]),
        "tags": ("int64", [[n]] * size),
    }
    return record(features, lists)


RECORDS = [numbered(n) for n in range(7)]
BATCHES = [RECORDS[:3], RECORDS[3:6], RECORDS[6:]]


@pytest.fixture
def path(tmp_path):
    return write_records(tmp_path / "records", RECORDS)


def test_parse_gives_what_parse_example_gives(path):
    singles = plain([ingest.parse_example(item, EVERY_KIND) for item in RECORDS])
    batches = plain([ingest.parse_example(batch, EVERY_KIND) for batch in BATCHES])
    assert singles[2]["rows"] == [[b"2"], [b""]]
    assert batches[0]["table"] == ([[1, 5], [2, 2], [2, 5]], [b"1", b"", b"2"], [3, 10])
    check_contract(lambda: TFRecordDataset(path).parse(EVERY_KIND), singles)
    check_contract(lambda: TFRecordDataset(path).parse(EVERY_KIND).batch(3), batches)
    check_contract(lambda: TFRecordDataset(path).batch(3).parse(EVERY_KIND), batches)


def test_parsed_records_survive_a_shuffle(path):
    order = [int(n) for n in Dataset.range(7).shuffle(4, seed=1)]
    expected = plain([ingest.parse_example([RECORDS[n] for n in order], EVERY_KIND)])
    check_contract(
        lambda: TFRecordDataset(path).parse(EVERY_KIND).shuffle(4, seed=1).batch(7), expected
    )


def test_parse_takes_sequence_features(path):
    singles = plain([ingest.parse_sequence_example(item, NUMBER, LISTS) for item in RECORDS])
    batches = plain([ingest.parse_sequence_example(batch, NUMBER, LISTS) for batch in BATCHES])
    assert batches[0][2] == {"pairs": [0, 1, 2]}
    check_contract(lambda: TFRecordDataset(path).parse(NUMBER, LISTS), singles)
    check_contract(lambda: TFRecordDataset(path).batch(3).parse(NUMBER, LISTS), batches)
    uneven = {name: LISTS[name] for name in ("tokens", "tags")}
    batches = plain([ingest.parse_sequence_example(batch, None, uneven) for batch in BATCHES])
    check_contract(lambda: TFRecordDataset(path).parse(None, uneven).batch(3), batches)


def test_map_gives_what_parse_gives(path):
    singles = TFRecordDataset(path).parse(EVERY_KIND)
    batches = TFRecordDataset(path).batch(3).parse(EVERY_KIND)

    def parse(serialized):  # the copy makes it more than a parse, which would be rewritten
        return ingest.parse_example(serialized, EVERY_KIND.copy())

    check_contract(lambda: TFRecordDataset(path).map(parse), plain(singles))
    check_contract(lambda: TFRecordDataset(path).batch(3).map(parse, 2), plain(batches))
    for dataset in (
        Dataset.from_tensor_slices(RECORDS).map(parse),
        TFRecordDataset(path).map(lambda serialized: serialized).map(parse),
        TFRecordDataset(path).enumerate().map(lambda _, serialized: parse(serialized)),
    ):
        assert exact(list(dataset)) == exact(list(singles))


def test_a_function_may_parse_anything_any_number_of_times(tmp_path):
    records = TFRecordDataset(write_records(tmp_path / "many", RECORDS * 30))
    ids = {"ids": RaggedFeature("int64")}

    def twice(serialized):
        ingest.parse_example(serialized, ids)["ids"][:] = 0
        other = ingest.parse_example(RECORDS[1], NUMBER)["n"]
        return ingest.parse_example(serialized, ids)["ids"].sum() + other

    assert plain(records.map(twice)) == [1, 6, 8, 1, 6, 8, 1] * 30

    def changed(batch):
        batch[0] = RECORDS[6]
        return ingest.parse_example(batch, NUMBER)["n"]

    assert plain(records.batch(7).map(changed)) == [[6, 1, 2, 3, 4, 5, 6]] * 30

    def nested(serialized):
        inner = records.take(3).map(lambda item: ingest.parse_example(item, NUMBER)["n"])
        return sum(inner) + ingest.parse_example(serialized, NUMBER)["n"]

    assert plain(records.take(7).map(nested)) == [3, 4, 5, 6, 7, 8, 9]


@pytest.mark.parametrize("variants", [1, 3, 1000])
def test_records_are_parsed_together_and_changing_features_stay_linear(monkeypatch, variants):
    counts, parse = [], ExampleParser.parse
    monkeypatch.setattr(
        ExampleParser, "parse", lambda self, part: counts.append(len(part)) or parse(self, part)
    )
    calls = itertools.count()

    def decode(serialized):
        features = {**NUMBER, "absent": FixedLenFeature([], "int64", next(calls) % variants)}
        return ingest.parse_single_example(serialized, features)

    outcome = map_chunk(decode, Spans.of_bytes([example(n=[n]) for n in range(200)]))
    assert outcome.output.rows() == [{"n": n, "absent": n % variants} for n in range(200)]
    assert len(counts) == min(variants, 200)
    assert sum(counts) < 10 * 200


@pytest.fixture
def faulty(tmp_path):
    """Files of 40 numbers, and the message for the one that has two values."""
    records = [example(n=[n, n] if n == 33 else [n]) for n in range(40)]
    write_records(tmp_path / "part-0", records[:20])
    place = f"{write_records(tmp_path / 'part-1', records[20:])}, record 13"
    offset = len(framed(records[20:33]))
    return (
        TFRecordDataset(tmp_path / "part-*"),
        f"{place}, byte offset {offset}: feature 'n': expected 1 int64 value, but found 2",
    )


def parse_number(serialized):
    return ingest.parse_example(serialized, NUMBER.copy())


@pytest.mark.parametrize(
    "pipeline",
    [
        lambda records: records.parse(NUMBER),
        lambda records: records.batch(4).map(lambda batch: ingest.parse_example(batch, NUMBER)),
        lambda records: records.shuffle(25, seed=0).parse(NUMBER).batch(4),
        lambda records: records.shuffle(25, seed=0).batch(4).prefetch(1).parse(NUMBER),
        lambda records: records.shuffle(25, seed=0).map(parse_number),
        lambda records: records.shuffle(25, seed=0).batch(4).map(parse_number, 2),
    ],
)
def test_an_error_names_feature_file_and_record(faulty, pipeline):
    records, message = faulty
    _, error = until_error(pipeline(records))
    assert isinstance(error, InvalidArgumentError)
    assert str(error).startswith(message)


def test_reading_goes_on_after_an_error(faulty):
    records, _ = faulty
    expected = [InvalidArgumentError if n == 33 else {"n": n} for n in range(30, 40)]
    check_contract(lambda: records.skip(30).parse(NUMBER), expected)
    check_contract(lambda: records.skip(30).map(parse_number), expected)
    batches = [{"n": [30, 31, 32]}, InvalidArgumentError, {"n": [36, 37, 38]}, {"n": [39]}]
    check_contract(lambda: records.skip(30).batch(3).parse(NUMBER), batches)


def test_a_function_may_catch_the_error(faulty):
    def lenient(serialized):
        try:
            return parse_number(serialized)["n"]
        except InvalidArgumentError:
            return np.int64(-1)

    assert plain(faulty[0].map(lenient)) == [-1 if n == 33 else n for n in range(40)]


def test_parse_refuses_what_is_not_bytes():
    with pytest.raises(InvalidArgumentError, match="takes serialized Examples"):
        list(Dataset.range(3).parse(NUMBER))


def test_features_are_inferred_at_the_first_use(tmp_path):
    dataset = TFRecordDataset(tmp_path / "later").parse()
    assert "inferred" in dataset.explain() and repr(dataset)
    write_records(tmp_path / "later", [example(n=[1], v=[1.0, 2.0]), example(n=[2], k=None)])
    assert dataset.element_spec["n"] == ingest.TensorSpec([], "int64")
    expected = [{"n": [1, 2], "v": [[1.0, 2.0], []]}]
    check_contract(lambda: TFRecordDataset(tmp_path / "later").parse().batch(2), expected)
    check_contract(lambda: TFRecordDataset(tmp_path / "later").batch(2).parse(), expected)


def test_inference_takes_sequence_examples_and_no_records(path, tmp_path):
    context, lists, _ = list(TFRecordDataset(path).parse())[2]
    assert (context["n"], lists["pairs"].to_list()) == (2, [[2, 0.5]] * 2)
    assert list(TFRecordDataset(write_records(tmp_path / "empty", [])).parse()) == []
    with pytest.raises(ingest.NotFoundError):
        list(TFRecordDataset(tmp_path / "absent").parse())


def test_inference_does_not_make_a_cache_stale(path, tmp_path):
    dataset = TFRecordDataset(path).parse()
    for _ in range(2):
        assert len(list(dataset.cache(tmp_path / "cache", on_stale="error"))) == 7


def test_a_state_is_refused_by_other_features(path):
    first, second = (
        iter(TFRecordDataset(path).parse({"x": FixedLenFeature([], "int64", n)})) for n in (0, 1)
    )
    with pytest.raises(ingest.errors.OpError, match="pipeline"):
        second.set_state(first.get_state())


def test_inference_uses_up_no_epoch(path):
    def numbers(features):
        dataset = TFRecordDataset(path).shuffle(7, seed=3).parse(*features)
        return [[element[0]["n"] for element in dataset] for _ in range(2)]

    assert numbers(()) == numbers((NUMBER, {}))


@pytest.mark.parametrize(
    ("late", "message"),
    [
        (example(n=[1], new=[2]), "feature 'new' is not in the inferred schema"),
        (example(n=[1], kindless=[2]), "feature 'kindless' is not in the inferred schema"),
        (b"\x78\x05" + example(n=[1], new=[2]), "feature 'new' is not in the inferred schema"),
        (record({"n": ("int64", [1])}, {"new": ("int64", [[2]])}), "feature list 'new' is not"),
        (example(n=[1, 2]), "feature 'n': expected 1 int64 value, but found 2"),
        (b"", "feature 'n': .*no such feature"),
    ],
)
def test_what_the_sample_did_not_show_is_an_error(tmp_path, monkeypatch, late, message):
    monkeypatch.setattr(inference, "SAMPLE_RECORDS", 5)
    usual = example(n=[1], kindless=None)
    dataset = TFRecordDataset(write_records(tmp_path / "r", [*[usual] * 5, late, usual])).parse()
    with pytest.raises(InvalidArgumentError, match=f"record 5, .*{message}.*infer_schema"):
        list(dataset)
    items = [item for (item,) in stream(iter(dataset))]
    assert plain(items) == [*[{"n": 1}] * 5, InvalidArgumentError, {"n": 1}]


def test_a_default_keeps_its_sign_or_is_refused():
    for zero in 0.0, -0.0, 0, np.float32(-0.0):
        parsed = ingest.parse_single_example(
            b"", {"x": ingest.FixedLenFeature([], "float32", zero)}
        )
        assert np.signbit(parsed["x"]) == np.signbit(zero)
    with pytest.raises(ingest.InvalidArgumentError, match="does not fit int64"):
        ingest.parse_single_example(
            b"", {"x": ingest.FixedLenFeature([], "int64", np.uint64(2**63))}
        )
