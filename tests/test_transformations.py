"""The sources and transformations of tf.data, each through the whole contract.

Expected values are TensorFlow's, except behind an error, where no good element is lost.
"""

import collections

import numpy as np
import pytest
from contract import LIMIT, check_contract
from support import plain

import ingest
from ingest import Dataset, FailedPreconditionError, RaggedTensor, SparseTensor, TensorSpec
from ingest import InvalidArgumentError as Invalid
from ingest.dataset.options import Options
from ingest.dataset.transformations import assert_cardinality
from ingest.values.padding import TooLongError

Pair = collections.namedtuple("Pair", "left right")
E = ZeroDivisionError
R, slices = Dataset.range, Dataset.from_tensor_slices


def failing(dataset, *bad):
    return dataset.map(lambda x: x + 1 // (int(x) not in bad) - 1)


def rows(*lengths):
    """Row i holds `lengths[i]` times the number i + 1."""
    values = np.repeat(np.arange(len(lengths)) + 1, lengths)
    return slices(RaggedTensor.from_row_lengths(values, lengths))


def generated(items, signature):
    return Dataset.from_generator(lambda: iter(items), output_signature=signature)


def broken():
    yield from range(2)
    raise ZeroDivisionError


def reusing_its_array():
    array = np.zeros(2, np.int64)
    for _ in range(3):
        array += 1
        yield array


def counting_in_place(state, x):
    state[x % 2] += 1
    return state, state


def letters(*words):
    return [slices(list(word)) for word in words]


def spelled(text):
    return [letter.encode() for letter in text]


SOURCES = {
    "from_tensors": (lambda: Dataset.from_tensors(([1, 2], {"a": "x"})), [([1, 2], {"a": b"x"})]),
    "from_tensors repeated": (lambda: Dataset.from_tensors([1]).repeat(2).repeat(2), [[1]] * 4),
    "from_tensors endlessly": (lambda: Dataset.from_tensors(7).repeat(), [7] * LIMIT),
    "slices of datasets": (lambda: slices([R(2), R(1)]).flat_map(lambda d: d), [0, 1, 0]),
    "counter": (lambda: Dataset.counter(10, -2), list(range(10, 10 - 2 * LIMIT, -2))),
    "counter standing still": (lambda: Dataset.counter(3, 0).take(2), [3, 3]),
    "random": (lambda: Dataset.random(4).take(3), [3128586565, 2023892699, 452966358]),
    "generator": (
        lambda: generated(
            [{"b": "x", "a": [1, 2]}, {"a": [], "b": b"y"}],
            {"a": TensorSpec([None], "float32"), "b": TensorSpec([], "string")},
        ),
        [{"a": [1, 2], "b": b"x"}, {"a": [], "b": b"y"}],
    ),
    "generator with args": (
        lambda: Dataset.from_generator(range, "int32", [], args=(1, 4)).repeat(2),
        [1, 2, 3] * 2,
    ),
    "generator with misfits": (
        lambda: generated([1, 1.9, None, 2**32 + 1, [1], "1", 2.0], TensorSpec([], "int32")),
        [1, *[Invalid] * 5, 2],
    ),
    "generator that fails": (
        lambda: Dataset.from_generator(broken, "int64").concatenate(R(1)),
        [0, 1, E, 0],
    ),
    "generator reusing an array": (
        lambda: Dataset.from_generator(reusing_its_array, "int64", [2]).batch(3),
        [[[1, 1], [2, 2], [3, 3]]],
    ),
    "generator of ragged values": (
        lambda: generated(
            [RaggedTensor.from_row_lengths([1, 2], [0, 2]), [[1]]],
            ingest.RaggedTensorSpec([2, None], "int32"),
        ),
        [[[], [1, 2]], Invalid],
    ),
}

COMBINING = {
    "zip": (lambda: Dataset.zip(R(3), R(5, 99).batch(2)), [(0, [5, 6]), (1, [7, 8]), (2, [9, 10])]),
    "zip nested": (
        lambda: Dataset.zip({"b": Pair(R(2), R(1, 9)), "a": R(9)}),
        [{"b": (0, 1), "a": 0}, {"b": (1, 2), "a": 1}],
    ),
    "zip of one": (lambda: Dataset.zip(R(2)), [0, 1]),
    "zip stays in step": (
        lambda: Dataset.zip(failing(R(6), 1, 3), failing(R(6), 3, 4)),
        [(0, 0), E, (2, 2), E, E, (5, 5)],
    ),
    "enumerate": (lambda: slices(([7, 8], [1, 2])).enumerate(5), [(5, (7, 1)), (6, (8, 2))]),
    "concatenate": (lambda: R(2).concatenate(R(0)).concatenate(R(5, 7)), [0, 1, 5, 6]),
    "concatenate shapes": (lambda: R(1).concatenate(R(2).batch(2)), [0, [0, 1]]),
    "choose": (
        lambda: Dataset.choose_from_datasets(letters("abc", "x", "12"), R(3).repeat()),
        spelled("ax1b"),
    ),
    "choose past the empty": (
        lambda: Dataset.choose_from_datasets(letters("abc", "x", "12"), R(3).repeat(), False),
        spelled("ax1b2c"),
    ),
    "choose with errors": (
        lambda: Dataset.choose_from_datasets(
            [failing(R(9), 1), R(10, 19)], failing(slices([0, 2, 0, 7, 1, -1, 0]), 7)
        ),
        [0, Invalid, E, E, 10, Invalid, 2],
    ),
    "sample by a dataset of weights": (
        lambda: Dataset.sample_from_datasets(
            letters("abc", "xy"), slices([[0, 1], [1, 0], [0, 0], [0, 3], [0, 1], [2, 0]]), seed=1
        ),
        [b"x", b"a", Invalid, b"y", b"b"],
    ),
    "sample by lopsided weights": (
        lambda: Dataset.sample_from_datasets(letters("ab", "?", "xy"), [1e-12, 0, 1], seed=1),
        spelled("xyab"),
    ),
}

BATCHING = {
    "padded": (
        lambda: rows(1, 2, 0, 0, 3).padded_batch(2),
        [[[1, 0], [2, 2]], [[], []], [[5] * 3]],
    ),
    "padded to a size": (
        lambda: rows(1, 0, 3, 1, 2, 2, 1).padded_batch(2, [2], -1, drop_remainder=True),
        [[[1, -1], [-1, -1]], TooLongError, [[5, 5], [6, 6]]],
    ),
    "padded structures": (
        lambda: (
            R(1, 3)
            .map(lambda n: {"m": np.ones((n, 3 - n)), "t": (["a"] * n, n)})
            .padded_batch(2, {"t": (3, ()), "m": [None, -1]}, {"m": 5, "t": ("_", None)})
        ),
        [
            {
                "m": [[[1, 1], [5, 5]], [[1, 5], [1, 5]]],
                "t": ([spelled("a__"), spelled("aa_")], [1, 2]),
            }
        ],
    ),
    "padded batches of pairs": (
        lambda: R(3).enumerate(1).batch(2).padded_batch(2),
        [([[1, 2], [3, 0]], [[0, 1], [2, 0]])],
    ),
    "ragged": (
        lambda: R(3).map(lambda n: (np.arange(n), n)).ragged_batch(2, row_splits_dtype="int32"),
        [([[], [0]], [0, 1]), ([[0, 1]], [2])],
    ),
    "ragged matrices": (
        lambda: R(3).map(lambda n: np.full((n, 3 - n), n)).ragged_batch(3),
        [[[], [[1, 1]], [[2], [2]]]],
    ),
    "ragged with a declared size": (
        lambda: R(6).batch(2, True).batch(2).ragged_batch(2),
        [[[[0, 1], [2, 3]], [[4, 5]]]],
    ),
    "sparse": (
        lambda: R(4).map(np.arange).sparse_batch(3, [2]),
        [([[1, 0], [2, 0], [2, 1]], [0, 0, 1], [3, 2]), TooLongError],
    ),
    "unbatch": (lambda: rows(2, 0, 1).unbatch(), [1, 1, 3]),
    "unbatch a structure": (
        lambda: slices({"a": [[1, 2]], "b": [[[3], [4]]]}).repeat(2).unbatch(),
        [{"a": 1, "b": [3]}, {"a": 2, "b": [4]}] * 2,
    ),
    "unbatch uneven leaves": (
        lambda: Dataset.zip(rows(1, 2, 1), rows(1, 1, 1)).unbatch(),
        [(1, 1), Invalid, (3, 3)],
    ),
    "unbatch sparse": (
        lambda: R(1, 3).map(lambda n: SparseTensor([[0]], [n], [n])).batch(2).unbatch(),
        [([[0]], [1], [2]), ([[0]], [2], [2])],
    ),
    "rebatch": (lambda: R(7).batch(4).rebatch(3), [[0, 1, 2], [3, 4, 5], [6]]),
    "rebatch in turn": (
        lambda: R(8).batch(4, True).rebatch([2, 1, 3]),
        [[0, 1], [2], [3, 4, 5], [6, 7]],
    ),
    "rebatch dropping": (lambda: R(6).batch(2, True).rebatch([1, 3], True), [[0], [1, 2, 3], [4]]),
}

GROUPING = {
    "window": (lambda: R(7).window(3), [[0, 1, 2], [3, 4, 5], [6]]),
    "window strided": (lambda: R(7).window(3, 2, 2), [[0, 2, 4], [2, 4, 6], [4, 6], [6]]),
    "window with gaps": (lambda: R(11).window(2, 5, drop_remainder=True), [[0, 1], [5, 6]]),
    "window of structures": (
        lambda: R(3).map(lambda x: (x, {"a": [x]})).window(2),
        [([0, 1], {"a": [[0], [1]]}), ([2], {"a": [[2]]})],
    ),
    "window across an error": (
        lambda: failing(R(5), 2).window(2, 1),
        [[0, 1], E, [1, 3], [3, 4], [4]],
    ),
    "sliding batches": (
        lambda: R(4).window(3, 1).flat_map(lambda w: w.batch(3, True)),
        [[0, 1, 2], [1, 2, 3]],
    ),
    "sliding pairs": (
        lambda: R(3).enumerate(1).window(2, 1).flat_map(lambda a, b: Dataset.zip(a, b).batch(2)),
        [([1, 2], [0, 1]), ([2, 3], [1, 2]), ([3], [2])],
    ),
    "flat_map": (lambda: R(4).flat_map(R), [0, 0, 1, 0, 1, 2]),
    "flat_map with errors": (
        lambda: failing(R(6), 4).flat_map(
            lambda i: failing(R(3), 1) if i == 2 else R(6 // int(i - 1) % 4)
        ),
        [0, 1, E, 0, E, 2, 0, 1, 2, E, 0],
    ),
    "flat_map of shuffles": (
        lambda: R(2).flat_map(lambda _: R(5).shuffle(5, 42)),
        [0, 4, 1, 3, 2] * 2,
    ),
    "group_by_window": (
        lambda: R(8).group_by_window(lambda x: -(x % 3), lambda _, w: w.batch(9), 2),
        [[0, 3], [1, 4], [2, 5], [7], [6]],
    ),
    "group_by_window sized by key": (
        lambda: failing(R(8), 2).group_by_window(
            lambda x: x % 2, lambda k, w: w.batch(9), window_size_func=lambda k: 1 + 2 * k
        ),
        [[0], E, [4], [1, 3, 5], [6], [7]],
    ),
    "buckets": (
        lambda: rows(3, 1, 2, 0, 4, 1).bucket_by_sequence_length(len, [2], [2, 2]),
        [[[1, 1, 1], [3, 3, 0]], [[2], [0]], [[6]], [[5] * 4]],
    ),
    "buckets padded to their boundary": (
        lambda: rows(1, 5, 3, 0, 2).bucket_by_sequence_length(
            len, [3, 5], [2, 1, 1], None, 9, pad_to_bucket_boundary=True, drop_remainder=True
        ),
        [Invalid, [[3, 3, 3, 9]], [[1, 9], [9, 9]]],
    ),
    "buckets without padding": (
        lambda: rows(1, 2, 0).bucket_by_sequence_length(len, [2], [2, 2], no_padding=True),
        [[[1], []], [[2, 2]]],
    ),
    "resample to one class": (
        lambda: R(7).rejection_resample(lambda x: x % 4, [0, 1, 0], seed=0),
        [(1, 1), Invalid, (1, 5)],
    ),
}

SELECTING = {
    "shard": (lambda: R(11).shard(3, 1), [1, 4, 7, 10]),
    "filter": (lambda: rows(1, 0, 2).filter(lambda row: row.size > 0), [[1], [3, 3]]),
    "shard of too few": (lambda: R(2).shard(5, 2), []),
    "take_while": (lambda: failing(R(9), 1, 5).take_while(lambda x: x != 4), [0, E, 2, 3]),
    "unique": (lambda: slices([1, 37, 2, 37, 2, 1, 5]).unique(), [1, 37, 2, 5]),
    "unique strings": (lambda: letters("abacb")[0].unique(), spelled("abc")),
    "unique arrays": (lambda: R(2).repeat(5).batch(3).unique(), [[0, 1, 0], [1, 0, 1], [1]]),
    "scan": (lambda: failing(R(5), 2).scan(0, lambda s, x: (s + x, s + x)), [0, 1, E, 4, 8]),
    "scan of tuples": (lambda: R(2).enumerate().scan((), lambda s, p: (s, p[0] + p[1])), [0, 2]),
    "scan changing its state": (
        lambda: R(3).scan([0, 0], counting_in_place),
        [[1, 0], [1, 1], [2, 1]],
    ),
    "ignore_errors": (lambda: failing(R(7), 0, 3, 4).batch(3).ignore_errors(), [[1, 2, 5], [6]]),
    "with_options": (lambda: R(3).with_options(Options()), [0, 1, 2]),
    "assert_cardinality": (lambda: R(3).unique().apply(assert_cardinality(3)), [0, 1, 2]),
    "too few": (lambda: R(1).apply(assert_cardinality(2)), [0, FailedPreconditionError]),
    "too many": (lambda: R(3).apply(assert_cardinality(1)), [0, FailedPreconditionError]),
}

CASES = SOURCES | COMBINING | BATCHING | GROUPING | SELECTING


@pytest.mark.parametrize("name", CASES)
def test_operator(name):
    check_contract(*CASES[name])


@pytest.mark.parametrize(
    "build",
    [
        lambda: Dataset.sample_from_datasets([R(20), R(50, 55), R(90, 99)], [3, 1, 1], seed=5),
        lambda: Dataset.sample_from_datasets([R(20), R(50, 55)], None, 5, True, True).repeat(2),
        lambda: R(60).rejection_resample(lambda x: int(x % 5 == 0), [0.5, 0.5], seed=3),
        lambda: Dataset.random(1, rerandomize_each_iteration=True).take(2).repeat(3),
    ],
)
def test_a_seed_fixes_the_draws_however_the_plan_is_run(build):
    check_contract(build, plain(build()))


def test_group_by_window_reads_no_further_than_a_take_needs():
    for count, needed in (1, 9), (2, 10), (3, 19):
        seen = []
        grouped = R(99).group_by_window(
            lambda x: seen.append(x) or x % 2,  # noqa: B023
            lambda _, window: window.batch(5),
            5,
        )
        assert len(list(grouped.take(count))) == count
        assert len(seen) == needed
