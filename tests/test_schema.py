"""The survey of records against what protobuf reads from them, and `infer_schema`."""

import json
import random
from collections import defaultdict
from itertools import pairwise

import numpy as np
import pytest
from support import example, plain, write_records

import ingest
from ingest import FixedLenFeature, RaggedFeature
from ingest.cli.statistics import MOST_BINS, Numbers
from ingest.formats import survey as survey_module
from ingest.formats.protos import example_pb2
from ingest.formats.schema import FeatureSchema, Lengths, Schema
from ingest.formats.survey import Survey, as_example, survey
from ingest.inspection import survey_files
from ingest.values.spans import Spans

DTYPES = {"bytes_list": "string", "float_list": "float32", "int64_list": "int64"}


def field(number, *parts):
    payload = b"".join(parts)
    assert len(payload) < 128
    return bytes([number << 3 | 2, len(payload)]) + payload


def surveyed(*records):
    return survey([Spans.of_bytes(records)])


def lengths_of(counts):
    return Lengths(len(counts), counts.count(0), sum(counts), min(counts), max(counts))


def read_by_protobuf(records):
    """The schema, and each feature's values, worked out one message at a time."""
    counts = defaultdict(lambda: defaultdict(list))
    values = defaultdict(list)
    for record in records:
        message = example_pb2.SequenceExample.FromString(record)
        held = [((False, name), it) for name, it in message.context.feature.items()]
        for name, steps in message.feature_lists.feature_list.items():
            counts[True, name]["steps"].append(len(steps.feature))
            held += [((True, name), it) for it in steps.feature]
        for key, feature in held:
            kind = feature.WhichOneof("kind")
            items = list(getattr(feature, kind).value) if kind else []
            counts[key][DTYPES.get(kind)].append(len(items))
            if items:
                values[key, DTYPES[kind]] += items
    sections = {}, {}
    for (is_list, name), found in counts.items():
        kindless, steps = len(found.pop(None, [])), found.pop("steps", None)
        kinds = {dtype: lengths_of(sizes) for dtype, sizes in found.items()}
        sections[is_list][name] = FeatureSchema(kinds, kindless, steps and lengths_of(steps))
    return Schema(len(records), *sections), dict(values)


def decoded(chunks):
    found, values = Survey(), defaultdict(list)
    for chunk in chunks:
        for key, dtype, column in found.add_and_decode(Spans.of_bytes(chunk)):
            values[key, dtype] += plain(column.rows())
    return found.schema(), dict(values)


def random_record(rng):
    names = ["", "a", "é", "x" * 16, "x" * 17, *(f"long/feature/{n}/name" for n in range(60))]

    def fill(feature):
        if kind := rng.choice([None, *DTYPES]):
            make = {
                "bytes_list": lambda: rng.randbytes(rng.choice([0, 3, 200])),
                "float_list": rng.random,
                "int64_list": lambda: rng.randrange(-(2**63), 2**63) >> rng.randrange(64),
            }[kind]
            getattr(feature, kind).SetInParent()
            getattr(feature, kind).value.extend(make() for _ in range(rng.choice([0, 1, 1, 40])))

    message = example_pb2.SequenceExample()
    for name in rng.sample(names, rng.randrange(6)):
        fill(message.context.feature[name])
    for name in rng.sample(names, rng.randrange(3)):
        steps = message.feature_lists.feature_list[name].feature
        for _ in range(rng.choice([0, 1, 5, 300] if rng.random() < 0.05 else [0, 1, 5])):
            fill(steps.add())
    # Messages that are joined merge, and a repeated key's last entry wins.
    return message.SerializeToString() + (random_record(rng) if rng.random() < 0.2 else b"")


@pytest.mark.parametrize("chunk", [1, 7, 1000])
def test_survey_agrees_with_protobuf_however_it_is_chunked(chunk):
    rng = random.Random(chunk)
    records = [random_record(rng) for _ in range(200)]
    chunks = [records[start : start + chunk] for start in range(0, len(records), chunk)]
    expected = read_by_protobuf(records)
    assert decoded(chunks) == expected
    assert sum((surveyed(*part) for part in chunks), Schema()) == expected[0]


def test_mutated_records_are_read_as_protobuf_reads_them_or_set_apart():
    rng = random.Random(0)
    accepted = 0
    for _ in range(600):
        record = bytearray(example(ab=[1, 300], c=[1.5], d=[b"xy"], e=None))
        record[rng.randrange(len(record))] = rng.choice([0, 1, 2, 8, 10, 18, 26, 128, 255])
        found = decoded([[bytes(record)]])
        assert found[0].examples == (as_example(bytes(record)) is not None)
        if found[0].examples:
            accepted += 1
            np.testing.assert_equal(found, read_by_protobuf([bytes(record)]))  # NaN is NaN
    assert 100 < accepted < 500


@pytest.mark.parametrize(
    "entry",
    [
        field(1, b"k") + field(2, field(3, b"\x08\x01\x08\x02")),  # unpacked
        field(1, b"k") + field(2, field(3, field(1, b"\x01"), field(1, b"\x02"))),
        field(2, field(3, field(1, b"\x01\x02"))) + field(1, b"k"),
        field(1, b"k"),
        field(2, field(1, field(1, b"no key"))),
    ],
)
def test_unusual_encodings_are_examples(entry):
    records = [field(1, field(1, entry))] * 2
    assert decoded([records]) == read_by_protobuf(records)


@pytest.mark.parametrize(
    ("records", "kind"),
    [
        ([], "empty"),
        ([b"", example(a=[1])], "example"),
        ([b"hi", b"plain text"], "bytes"),
        ([b"\xff\xd8\xff\xe0"], "bytes"),
        ([b"\x08\x01", b""], "protobuf"),
        ([field(1, b"text in field one")], "protobuf"),
        ([field(1, example(a=[1]))], "protobuf"),
        ([example(a=[1]) + b"\x18\x01"], "protobuf"),
        ([field(1, field(1, field(1, b"\xff"), field(2)))], "protobuf"),
        ([example(a=[1]), b"\x08\x01"], "mixed"),
    ],
)
def test_kinds_of_record(records, kind):
    assert surveyed(*records).kind == kind


def test_absent_empty_and_kindless_are_told_apart():
    schema = surveyed(example(a=[1]), example(a=("int64", [])), example(a=None), example())
    feature = schema.features["a"]
    assert (feature.present, feature.lengths.empty, feature.kindless) == (3, 1, 1)


def test_infer_schema_merges_records_and_files(tmp_path):
    common = {"one": [1], "pair": [1.0, 2.0], "never": None}
    first = example(**common, grows=[b"a"], unset=None, empty=("float", []), maybe=[1])
    last = example(**common, grows=[b"a", b"b"], unset=[2], late=[b"z"], maybe=("int64", []))
    write_records(tmp_path / "a", [first] * 30_000)
    write_records(tmp_path / "b", [last])
    features = ingest.infer_schema(tmp_path / "*")
    assert features == {
        "one": FixedLenFeature([], "int64"),
        "pair": FixedLenFeature([2], "float32"),
        "grows": RaggedFeature("string"),
        "unset": RaggedFeature("int64"),
        "empty": RaggedFeature("float32"),
        "late": RaggedFeature("string"),
        "maybe": RaggedFeature("int64"),
    }
    assert "late" not in ingest.infer_schema(tmp_path / "*", max_records=30_000)


@pytest.mark.parametrize(
    ("records", "message"),
    [
        ([], "no records"),
        ([example(a=None)], "has a value"),
        ([example(a=[1]), example(a=[1.5])], "'a' is float32 in 1 and int64 in 1"),
        ([b"\x08\x01"], "record 0.*protobuf messages of another type"),
        ([example(a=[1]), b"text"], r"record 1, .*raw bytes among the Examples \(1 of 2"),
    ],
)
def test_infer_schema_says_why_there_is_none(tmp_path, records, message):
    with pytest.raises(ingest.InvalidArgumentError, match=message):
        ingest.infer_schema(write_records(tmp_path / "a", records))


def test_the_first_foreign_record_is_named_whichever_thread_saw_it(tmp_path):
    for index in range(9):
        write_records(tmp_path / str(index), [example(a=[1]) if index < 3 else b"text"])
    assert survey_files(tmp_path / "*").foreign_place.startswith(f"{tmp_path / '3'}, record 0")


def test_too_many_feature_names_are_refused(monkeypatch):
    monkeypatch.setattr(survey_module, "MOST_FEATURES", 10)
    with pytest.raises(ingest.InvalidArgumentError, match="over 10 different feature names"):
        surveyed(*[example(**{str(number): [1]}) for number in range(11)])


@pytest.mark.parametrize(
    "values",
    [
        np.random.default_rng(0).normal(size=500).astype(np.float32),
        np.arange(-3, 400, 7),
        np.array([0, 5, -(2**63), 2**63 - 1]),
        np.array([0, 1e-45, 1, 3.4028235e38, -3.4028235e38], np.float32),
        np.array([0, 0, 1e-30], np.float32),
        np.array([7.25, 7.25], np.float32),
    ],
)
def test_histogram_counts_stay_exact_as_the_range_grows(values):
    whole, piecewise = Numbers(), Numbers()
    whole.add(values)
    for piece in np.array_split(values, 9):
        piecewise.add(piece)
    histogram = piecewise.summary()["histogram"]
    assert histogram == whole.summary()["histogram"]
    start, width, counts = histogram.values()
    edges = [start + width * index for index in range(len(counts) + 1)]
    assert counts == [
        sum(low <= value < high for value in values.tolist()) for low, high in pairwise(edges)
    ]
    assert sum(counts) == len(values) and len(counts) <= MOST_BINS


def test_every_corpus_file(corpus):
    for entry in json.loads((corpus / "manifest.json").read_text()):
        path = corpus / entry["file"]
        schema = survey_files(path)
        assert schema.records == entry["records"]
        if entry["kind"] == "other":
            assert schema.examples == 0, path
        elif schema.records:
            assert schema.kind == entry["kind"], path
            records = list(ingest.TFRecordDataset(path))
            assert (schema, decoded([records])[1]) == read_by_protobuf(records), path
            features = ingest.infer_schema(path)
            arguments = features if schema.feature_lists else [features]
            assert len(list(ingest.TFRecordDataset(path).parse(*arguments))) == schema.records
