"""The kernels against the protobuf encoding's rules, and against protobuf on mutated records."""

import random

import pytest
from google.protobuf.message import DecodeError
from support import plain
from wire_format import (
    KEYS,
    KINDS,
    Speller,
    entry,
    feature,
    field,
    packed,
    random_values,
    unpacked,
    varint,
)

import ingest
from ingest import FixedLenFeature, InvalidArgumentError, RaggedFeature
from ingest.formats.protos.example_pb2 import ExampleEntries, SequenceExampleEntries

DTYPES = {key: list(KINDS)[number % 3] for number, key in enumerate(KEYS)}
RAGGED = {key: RaggedFeature(dtype) for key, dtype in DTYPES.items()}
LISTS = {"string": "bytes_list", "float32": "float_list", "int64": "int64_list"}
ONE_TWO = field(3, packed("int64", [1, 2]))
UNKNOWN = b"\x78\x05"


def example_of(*features):
    return field(1, entry("x", *features))


SPELLINGS = {
    "packed": example_of(ONE_TWO),
    "unpacked": example_of(field(3, unpacked("int64", [1, 2]))),
    "two packed runs": example_of(field(3, packed("int64", [1]), packed("int64", [2]))),
    "unpacked, then packed": example_of(field(3, unpacked("int64", [1]), packed("int64", [2]))),
    "an empty run first": example_of(field(3, field(1), packed("int64", [1, 2]))),
    "two lists": example_of(feature("int64", [1]), feature("int64", [2])),
    "another kind first": example_of(feature("float32", [5]), ONE_TWO),
    "padded varints": example_of(field(3, field(1, varint(1, 10), varint(2, 3)))),
    "value before key": field(1, field(1, field(2, ONE_TWO), field(1, b"x"))),
    "two keys": field(1, field(1, field(1, b"y"), field(1, b"x"), field(2, ONE_TWO))),
    "two values": field(
        1, field(1, field(1, b"x"), *(field(2, feature("int64", [n])) for n in (1, 2)))
    ),
    "a repeated key": field(1, entry("x", feature("string", [b"old"])), entry("x", ONE_TWO)),
    "two Examples joined": example_of(feature("int64", [9])) + example_of(ONE_TWO),
    "an entry with no value": field(1, field(1, field(1, b"y")), entry("x", ONE_TWO)),
    "unknown in Example": UNKNOWN + example_of(ONE_TWO) + field(7, b"\xff"),
    "unknown in Features": field(1, UNKNOWN, entry("x", ONE_TWO)),
    "unknown in an entry": field(1, field(1, field(1, b"x"), UNKNOWN, field(2, ONE_TWO))),
    "unknown around a list": example_of(UNKNOWN, ONE_TWO, UNKNOWN),
    "unknown in a list": example_of(field(3, UNKNOWN, packed("int64", [1, 2]), UNKNOWN)),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("spec", [FixedLenFeature([2], "int64"), RaggedFeature("int64")])
def test_every_spelling_of_one_list(spelling, spec):
    records = [SPELLINGS["packed"], SPELLINGS[spelling]] * 2
    assert plain(ingest.parse_example(records, {"x": spec})) == {"x": [[1, 2]] * 4}


@pytest.mark.parametrize(
    "record",
    [
        example_of(ONE_TWO)[:-1],
        example_of(ONE_TWO) + b"\0",
        b"\xff" * 20,
        b"\x0a\xff\xff\xff\xff\x0f",
        example_of(field(3, field(1, b"\x01\x80"))),
        example_of(field(3, field(1, b"\x80" * 10 + b"\x01"))),
    ],
)
def test_malformed_records_are_refused(record):
    with pytest.raises(InvalidArgumentError, match="not a valid Example"):
        ingest.parse_single_example(record, {"x": RaggedFeature("int64")})


def test_integers_of_every_width_at_every_alignment():
    edges = [sign * (2**bits + step) for bits in range(63) for step in (-1, 0) for sign in (1, -1)]
    edges += [2**63 - 1, -(2**63)]
    rows = [[0] * shift + edges for shift in range(9)] + [[value] for value in edges]
    records = [example_of(feature("int64", row)) for row in rows]
    assert ingest.parse_example(records, {"x": RaggedFeature("int64")})["x"].to_list() == rows
    scalars = ingest.parse_example(records[9:], {"x": FixedLenFeature([], "int64")})
    assert scalars["x"].tolist() == edges


def random_content(rng):
    def values(dtype):
        return random_values(rng, dtype, rng.choice([0, 1, 1, 1, 2, 3, 40 * (dtype != "string")]))

    features = {key: (DTYPES[key], values(DTYPES[key])) for key in rng.sample(KEYS, 4)}
    lists = {
        key: (DTYPES[key], [values(DTYPES[key]) for _ in range(rng.randrange(4))])
        for key in rng.sample(KEYS, 2)
    }
    return features, lists


@pytest.mark.parametrize("oddness", [0, 0.01, 0.1, 0.5])
def test_random_valid_encodings_give_what_was_written(oddness):
    rng = random.Random(0)
    contents = [random_content(rng) for _ in range(300)]
    records = [Speller(rng, oddness).record(*content) for content in contents]
    expected = tuple(
        {key: [part.get(key, (None, []))[1] for part in parts] for key in KEYS}
        for parts in zip(*contents)
    )
    assert plain(ingest.parse_sequence_example(records, RAGGED, RAGGED)[:2]) == expected
    assert plain(ingest.parse_example(records, RAGGED)) == expected[0]


def mutated(rng, record):
    data = bytearray(record)
    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        at = rng.randrange(len(data) + 1)
        byte = bytes([rng.choice([0, 1, 2, 8, 10, 18, 26, 127, 128, 255, rng.randrange(256)])])
        change = rng.randrange(8)
        if change == 0:
            del data[at : at + rng.choice([1, 4, 1000])]
        elif change == 1:
            data[at:at] = rng.choice([byte, record[rng.randrange(len(record)) :]])
        elif change == 2 and at < len(data):
            data[at] ^= 1 << rng.randrange(8)
        else:
            data[at : at + 1] = byte
    return bytes(data)


class Refused(Exception):
    pass


def listed(message, dtype):
    """A Feature's values as protobuf reads them, or None if it has no kind."""
    kind = message.WhichOneof("kind")
    if kind not in (None, LISTS[dtype]):
        raise Refused
    return kind and list(getattr(message, kind).value)


def by_protobuf(record, mode):
    """What the specs of `mode` must give. The maps are read as lists, which lose no entry."""
    message = (SequenceExampleEntries if mode == "lists" else ExampleEntries).FromString(record)
    entries = message.feature_lists if mode == "lists" else message.features
    stored = {item.key: item.value for item in entries.entry}
    results = {}
    for key, dtype in DTYPES.items():
        value = stored.get(key.encode())
        if mode == "lists":
            results[key] = [listed(step, dtype) or [] for step in (value.feature if value else [])]
            continue
        values = value and listed(value, dtype)
        if mode == "scalars" and values is not None and len(values) != 1:
            raise Refused
        results[key] = values or ([DEFAULTS[dtype]] if mode == "scalars" else [])
    return results


DEFAULTS = {"string": b"none", "float32": 0.5, "int64": -7}
SCALARS = {key: FixedLenFeature([1], dtype, [DEFAULTS[dtype]]) for key, dtype in DTYPES.items()}
PARSERS = {
    "ragged": lambda record: ingest.parse_single_example(record, RAGGED),
    "scalars": lambda record: ingest.parse_single_example(record, SCALARS),
    "lists": lambda record: ingest.parse_single_sequence_example(record, None, RAGGED)[1],
}


@pytest.mark.parametrize("mode", PARSERS)
def test_mutated_records_are_read_as_protobuf_reads_them(mode):
    rng = random.Random(1)
    outcomes = {"equal": 0, "unfit": 0, "invalid": 0, "invalid where nothing was asked for": 0}
    for _ in range(150):
        keys = rng.sample(KEYS[:7], 3)
        count = 1 if mode == "scalars" else rng.choice([1, 2, 12])
        content = {key: (DTYPES[key], random_values(rng, DTYPES[key], count)) for key in keys}
        lists = {
            key: (dtype, [values[:2], values[2:4]]) for key, (dtype, values) in content.items()
        }
        speller = Speller(rng, rng.choice([0, 0, 0.05]))
        sound = speller.record({}, lists) if mode == "lists" else speller.record(content, {})
        for record in (mutated(rng, sound) for _ in range(15)):
            try:
                found = plain(PARSERS[mode](record))
            except InvalidArgumentError:
                found = None
            try:
                expected = by_protobuf(record, mode)
            except DecodeError:
                outcomes["invalid" if found is None else "invalid where nothing was asked for"] += 1
            except Refused:
                assert found is None, record
                outcomes["unfit"] += 1
            else:  # as text, in which NaN equals NaN
                assert repr(found) == repr(dict(sorted(expected.items()))), record
                outcomes["equal"] += 1
    assert outcomes["equal"] > 300 and outcomes["invalid"] > 300 and outcomes["unfit"]
    assert outcomes["invalid where nothing was asked for"] < outcomes["invalid"] / 20
