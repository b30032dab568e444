"""What each kind of feature gives, and what it refuses."""

import numpy as np
import pytest
from support import example, plain
from wire_format import entry, field, record

import ingest
from ingest import (
    FixedLenFeature,
    FixedLenSequenceFeature,
    InvalidArgumentError,
    RaggedFeature,
    SparseFeature,
    VarLenFeature,
    parse_example,
    parse_sequence_example,
    parse_single_example,
    parse_single_sequence_example,
)

ABSENT = [b"", example(y=[1]), example(x=None)]
EMPTY = example(x=("int64", []))
ANY_COUNT = [
    (RaggedFeature("int64"), []),
    (FixedLenSequenceFeature([], "int64", allow_missing=True), []),
    (VarLenFeature("int64"), ([], [], [0])),
]


def one(serialized, feature):
    return plain(parse_single_example(serialized, {"x": feature})["x"])


@pytest.mark.parametrize("serialized", ABSENT)
def test_an_absent_or_kindless_feature_takes_the_default_or_is_an_error(serialized):
    assert one(serialized, FixedLenFeature([1, 2], "int64", [5, 6])) == [[5, 6]]
    assert one(serialized, FixedLenFeature([2], "string", ["é", b"\0"])) == ["é".encode(), b"\0"]
    with pytest.raises(InvalidArgumentError, match="'x': expected 1 int64 value.*default_value"):
        one(serialized, FixedLenFeature([], "int64"))


@pytest.mark.parametrize("serialized", [*ABSENT, EMPTY])
@pytest.mark.parametrize(("feature", "expected"), ANY_COUNT)
def test_features_of_any_count_are_empty(serialized, feature, expected):
    assert one(serialized, feature) == expected


def test_an_empty_list_does_not_take_the_default():
    with pytest.raises(InvalidArgumentError, match="expected 1 int64 value, but found 0"):
        one(EMPTY, FixedLenFeature([], "int64", 0))


@pytest.mark.parametrize("values", [[1.0], ("float", [])])
@pytest.mark.parametrize(
    "feature", [FixedLenFeature([], "int64", 0), *(pair[0] for pair in ANY_COUNT)]
)
def test_another_kind_is_an_error_even_if_empty(values, feature):
    with pytest.raises(InvalidArgumentError, match="expected int64 values.*a list of float32"):
        one(example(x=values), feature)


@pytest.mark.parametrize(
    ("feature", "message"),
    [
        (FixedLenFeature([], "int32"), "int64, float32 or string, not int32"),
        (FixedLenFeature([None], "int64"), "fixed sizes"),
        (FixedLenFeature([0], "int64"), "fixed sizes"),
        (FixedLenFeature([2], "int64", 0), "does not have the shape"),
        (FixedLenFeature([], "int64", 1.5), "is not int64"),
        (FixedLenFeature([], "string", 0), "is not string"),
        (FixedLenSequenceFeature([], "int64"), "allow_missing=True"),
        (RaggedFeature("int64", partitions=["lengths"]), "RowLengths"),
        (RaggedFeature("int64", row_splits_dtype="int8"), "int32 or int64"),
        (SparseFeature(["i", "j"], "v", "int64", 5), "a size for each"),
        ("int64", "such as FixedLenFeature"),
    ],
)
def test_a_bad_feature_is_refused_when_the_pipeline_is_built(feature, message):
    with pytest.raises(InvalidArgumentError, match=f"feature 'x'.*{message}"):
        ingest.TFRecordDataset("unread").parse({"x": feature})


@pytest.mark.parametrize("features", [{}, None, ["x"], 3, {1: VarLenFeature("int64")}])
def test_features_must_be_a_dict_of_names(features):
    with pytest.raises(InvalidArgumentError):
        parse_example(b"", features)


@pytest.mark.parametrize("serialized", ["text", [[b""]], 5, None, np.zeros(2)])
def test_serialized_must_be_bytes(serialized):
    with pytest.raises(InvalidArgumentError, match="must be bytes"):
        parse_example(serialized, {"x": VarLenFeature("int64")})


def test_single_forms_refuse_a_batch():
    with pytest.raises(InvalidArgumentError, match="parse_example takes a batch"):
        one([b""], VarLenFeature("int64"))
    with pytest.raises(InvalidArgumentError, match="parse_sequence_example takes a batch"):
        parse_single_sequence_example([b""], {"x": VarLenFeature("int64")})


def test_an_error_in_a_batch_names_the_record():
    features = {"x": FixedLenFeature([], "int64")}
    with pytest.raises(InvalidArgumentError, match="^record 1: feature 'x'"):
        parse_example([example(x=[1]), b""], features)
    with pytest.raises(InvalidArgumentError, match="^example 'second': feature 'x'"):
        parse_example([example(x=[1]), b""], features, ["first", "second"])


def test_sequences_in_an_example_are_padded_to_the_longest():
    features = {"x": FixedLenSequenceFeature([2], "string", True, "-")}
    records = [example(x=[b"a", b"b", b"c", b"d"]), b"", example(x=[b"e", b"f"])]
    blank = [b"-", b"-"]
    assert parse_example(records, features)["x"].tolist() == [
        [[b"a", b"b"], [b"c", b"d"]],
        [blank, blank],
        [[b"e", b"f"], blank],
    ]
    with pytest.raises(
        InvalidArgumentError, match="record 3: .*a multiple of 2 values, but found 1"
    ):
        parse_example([*records, example(x=[b"g"])], features)


def test_sparse_features_are_sorted_by_index():
    records = [example(i=[2, 0, 0], j=[1, 4, 3], v=[b"c", b"b", b"a"]), b""]
    feature = SparseFeature(["i", "j"], "v", "string", [3, 5])
    assert one(records[0], feature) == ([[0, 3], [0, 4], [2, 1]], [b"a", b"b", b"c"], [3, 5])
    assert one(records[0], feature._replace(already_sorted=True))[1] == [b"c", b"b", b"a"]
    batch = plain(parse_example(records[::-1], {"x": feature})["x"])
    assert batch == ([[1, 0, 3], [1, 0, 4], [1, 2, 1]], [b"a", b"b", b"c"], [2, 3, 5])
    with pytest.raises(InvalidArgumentError, match="expected 1 indices in 'j', but found 0"):
        one(example(i=[1], v=[b"a"]), feature)


PARTITIONS = {
    RaggedFeature.RowLengths: ([2, 0, 1], [[2, 0, 2], [4, -1], [2], [2**63 - 1, 2**63 - 1, 5]]),
    RaggedFeature.RowSplits: ([0, 2, 2, 3], [[1, 3], [0, 2, 1, 3], [0, 2], [0, 4], [0]]),
    RaggedFeature.RowStarts: ([0, 2, 2], [[1], [0, 4], [0, 2, 1], [0, -1]]),
    RaggedFeature.RowLimits: ([2, 2, 3], [[2], [4], [2, 1, 3], [-1, 3]]),
    RaggedFeature.ValueRowIds: ([0, 0, 2], [[0, 0], [1, 0, 2], [-1, 0, 0], [0, 0, 2**62]]),
}


@pytest.mark.parametrize("partition", PARTITIONS)
def test_a_partition_is_applied_and_always_checked(partition):
    sound, unsound = PARTITIONS[partition]
    features = {"x": RaggedFeature("int64", partitions=[partition("p")])}
    good, rows = example(x=[7, 8, 9], p=sound), [[7, 8], [], [9]]
    assert plain(parse_example([good, b"", good], features)) == {"x": [rows, [], rows]}
    for numbers in [*unsound, []]:
        records = [good, example(x=[7, 8, 9], p=("int64", numbers)), good]
        with pytest.raises(InvalidArgumentError, match=f"record 1: .*{partition.__name__}.*3 val"):
            parse_example(records, features)


def test_partitions_nest_outermost_first():
    partitions = [RaggedFeature.RowLengths("outer"), RaggedFeature.UniformRowLength(2)]
    feature = RaggedFeature("int64", "values", partitions)
    serialized = example(values=[1, 2, 3, 4, 5, 6], outer=[1, 2])
    assert one(serialized, feature) == [[[1, 2]], [[3, 4], [5, 6]]]


SEQUENCES = [
    record(
        {"id": ("int64", [1])}, {"x": ("int64", [[1, 2], [3, 4]]), "w": ("string", [[b"a"], []])}
    ),
    record({"id": ("int64", [2])}, {"x": ("int64", [[5, 6]])}),
]
CONTEXT = {"id": FixedLenFeature([], "int64")}


def test_feature_lists_are_padded_and_their_lengths_given():
    lists = {"x": FixedLenSequenceFeature([2], "int64"), "w": RaggedFeature("string")}
    assert plain(parse_sequence_example(SEQUENCES, CONTEXT, lists)) == (
        {"id": [1, 2]},
        {"x": [[[1, 2], [3, 4]], [[5, 6], [0, 0]]], "w": [[[b"a"], []], []]},
        {"x": [2, 1]},
    )
    single = parse_single_sequence_example(SEQUENCES[1], CONTEXT, lists)
    assert plain(single) == ({"id": 2}, {"x": [[5, 6]], "w": []})
    assert plain(parse_example(SEQUENCES, CONTEXT)) == {"id": [1, 2]}


def test_the_last_feature_list_of_a_name_wins():
    joined = SEQUENCES[0] + SEQUENCES[1]
    lists = parse_single_sequence_example(joined, None, {"x": RaggedFeature("int64")})[1]
    assert plain(lists) == {"x": [[5, 6]]}


@pytest.mark.parametrize(
    ("lists", "message"),
    [
        ({"x": FixedLenSequenceFeature([], "int64")}, "'x', step 0: expected 1 int64 .* found 2"),
        ({"w": FixedLenSequenceFeature([], "string")}, "'w', step 1: expected 1 string .* found 0"),
        ({"x": RaggedFeature("float32")}, "'x', step 0: expected float32 .* a list of int64"),
        ({"y": FixedLenSequenceFeature([], "int64")}, "'y': .*no such list.*allow_missing"),
        ({"x": FixedLenFeature([2], "int64")}, "'x': expected a FixedLenSequenceFeature"),
        ({"x": FixedLenSequenceFeature([2], "int64", True, 0)}, "'x': .*no default_value"),
        (
            {"x": RaggedFeature("int64", partitions=[RaggedFeature.UniformRowLength(3)])},
            "'x': at step 0, expected a multiple of 3",
        ),
        (
            {"x": RaggedFeature("int64", partitions=[RaggedFeature.RowLengths("p")])},
            "'x': expected 2 steps in 'p', but found 0",
        ),
    ],
)
def test_feature_list_errors_name_the_list_and_step(lists, message):
    with pytest.raises(InvalidArgumentError, match=f"feature list {message}"):
        parse_sequence_example(SEQUENCES, CONTEXT, lists)


def test_a_step_with_no_kind_is_empty():
    serialized = field(2, entry("x", field(1), field(1)))
    lists = parse_single_sequence_example(serialized, None, {"x": RaggedFeature("int64")})[1]
    assert plain(lists) == {"x": [[], []]}


def test_features_that_change_between_calls_are_followed():
    default, shape = np.array([1, 2]), [2]
    features = {"x": FixedLenFeature(shape, "int64", default)}
    assert plain(parse_example(b"", features)) == {"x": [1, 2]}
    default[0] = 9
    assert plain(parse_example(b"", features)) == {"x": [9, 2]}
    shape.append(1)
    assert plain(parse_example(b"", features)) == {"x": [[9], [2]]}
    features["x"] = FixedLenFeature(np.array([1, 2]), "int64", [3, 4])
    assert plain(parse_example(b"", features)) == {"x": [[3, 4]]}
    serialized = example(x=[5], p=[0, 1])
    for partition, rows in (RaggedFeature.RowLengths, [[], [5]]), (RaggedFeature.RowSplits, [[5]]):
        assert one(serialized, RaggedFeature("int64", partitions=[partition("p")])) == rows
