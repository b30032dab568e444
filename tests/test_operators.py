"""The core operators, each through the whole contract."""

import collections

import numpy as np
import pytest
from contract import LIMIT, check_contract
from support import example, write_records

import ingest
from ingest import Dataset, InvalidArgumentError

Pair = collections.namedtuple("Pair", "left right")


def tens(lengths):
    return Dataset.range(len(lengths)), lambda i: Dataset.range(10 * i, 10 * i + lengths[i])


def interleaved(lengths, *arguments):
    inputs, function = tens(lengths)
    return inputs.interleave(function, *arguments)


def fail_at(*bad):
    return lambda x: x + 1 // (int(x) not in bad) - 1


E = ZeroDivisionError
CASES = {
    "range": (lambda: Dataset.range(7, -3, -3), [7, 4, 1, -2]),
    "empty": (lambda: Dataset.range(0).shuffle(3).batch(2).repeat(), []),
    "slices": (
        lambda: Dataset.from_tensor_slices({"b": [[1, 2], [3, 4]], "a": Pair(["x", "y"], None)}),
        [{"b": [1, 2], "a": (b"x", None)}, {"b": [3, 4], "a": (b"y", None)}],
    ),
    "ragged slices": (
        lambda: (
            Dataset.from_tensor_slices(ingest.RaggedTensor.from_row_lengths([1, 2, 3], [2, 0, 1]))
            .repeat(2)
            .batch(4)
        ),
        [[[1, 2], [], [3], [1, 2]], [[], [3]]],
    ),
    "sparse slices": (
        lambda: Dataset.from_tensor_slices(
            ingest.SparseTensor([[0, 1], [2, 0]], [5, 6], [3, 2])
        ).batch(2),
        [([[0, 1]], [5], [2, 2]), ([[0, 0]], [6], [1, 2])],
    ),
    "batch": (lambda: Dataset.range(5).batch(2), [[0, 1], [2, 3], [4]]),
    "batch dropping": (lambda: Dataset.range(5).batch(2, True), [[0, 1], [2, 3]]),
    "batch of batches": (
        lambda: Dataset.range(7).batch(2).batch(2),
        [[[0, 1], [2, 3]], InvalidArgumentError],
    ),
    "batch of uneven shapes": (
        lambda: Dataset.range(8).map(lambda x: np.zeros(min(x // 2, 1) + (x == 5), int)).batch(2),
        [[[], []], [[0], [0]], InvalidArgumentError, [[0], [0]]],
    ),
    "batch keeps rows across an error": (
        lambda: Dataset.range(8).map(fail_at(4)).batch(3),
        [[0, 1, 2], E, [3, 5, 6], [7]],
    ),
    "take": (lambda: Dataset.range(9).take(3), [0, 1, 2]),
    "take all": (lambda: Dataset.range(2).take(-1), [0, 1]),
    "take before an error": (
        lambda: Dataset.range(9).map(fail_at(3), 2).prefetch(5).take(3),
        [0, 1, 2],
    ),
    "skip": (lambda: Dataset.range(9).skip(7), [7, 8]),
    "skip all": (lambda: Dataset.range(9).skip(-1), []),
    "repeat": (lambda: Dataset.range(2).repeat(3), [0, 1] * 3),
    "repeat never": (lambda: Dataset.range(2).repeat(0), []),
    "repeat endlessly": (lambda: Dataset.range(2).repeat(), [0, 1] * (LIMIT // 2)),
    "map": (
        lambda: Dataset.range(3).map(lambda x: [x, {"y": [x, 2]}]),
        [(x, {"y": [x, 2]}) for x in range(3)],
    ),
    "map to one array": (
        lambda: Dataset.range(3).map(lambda x, kept=np.ones(2): (kept, kept)),  # noqa: B008
        [([1, 1], [1, 1])] * 3,
    ),
    "map errors": (lambda: Dataset.range(6).map(fail_at(0, 3, 4)), [E, 1, 2, E, E, 5]),
    "parallel map": (lambda: Dataset.range(30).map(fail_at(9), 3), [*range(9), E, *range(10, 30)]),
    "filter": (lambda: Dataset.range(10).filter(lambda x: fail_at(4)(x) % 3 == 0), [0, 3, E, 6, 9]),
    "prefetch": (lambda: Dataset.range(5).map(fail_at(2)).prefetch(-1), [0, 1, E, 3, 4]),
    # The orders below are TensorFlow's.
    "shuffle": (lambda: Dataset.range(10).shuffle(3, 0), [0, 2, 3, 5, 1, 4, 6, 7, 8, 9]),
    "shuffle everything": (
        lambda: Dataset.range(10).shuffle(-2, 42),
        [5, 9, 6, 4, 7, 1, 2, 8, 3, 0],
    ),
    "shuffle fixed": (
        lambda: Dataset.range(10).shuffle(10, 42, False),
        [2, 0, 7, 8, 9, 3, 6, 4, 1, 5],
    ),
    "shuffle and repeat": (
        lambda: Dataset.range(5).shuffle(5, 42).repeat(3),
        [0, 4, 1, 3, 2, 3, 4, 1, 0, 2, 2, 4, 3, 0, 1],
    ),
    "shuffle across an error": (
        lambda: Dataset.range(-1, 10).map(fail_at(-1)).shuffle(3, 0),
        [E, 0, 2, 3, 5, 1, 4, 6, 7, 8, 9],
    ),
    "interleave": (lambda: interleaved([3, 0, 1, 2], 2), [0, 1, 20, 2, 30, 31]),
    "interleave blocks": (
        lambda: interleaved([5, 3, 2], 2, 2),
        [0, 1, 10, 11, 2, 3, 12, 4, 20, 21],
    ),
    "interleave few": (lambda: interleaved([2, 3], 5), [0, 10, 1, 11, 12]),
    "interleave errors": (
        lambda: Dataset.range(2).interleave(lambda i: Dataset.range(3).map(fail_at(i)), 2),
        [E, 1, 0, 2, E, 2],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_operator(name):
    check_contract(*CASES[name])


def test_the_main_job(tmp_path):
    for shard in range(3):
        labels = range(10 * shard, 10 * shard + 3 + shard)
        records = [
            example(label=[n], ids=("int64", [n] * (n % 3)), tag=[b"%d" % n]) for n in labels
        ]
        write_records(tmp_path / f"part-{shard}", records)
    features = {
        "label": ingest.FixedLenFeature([], "int64"),
        "ids": ingest.RaggedFeature("int64"),
        "tag": ingest.FixedLenFeature([1], "string"),
    }
    order = [0, 10, 1, 11, 2, 12, 13, 20, 21, 22, 23, 24]
    order = [order[index] for index in [0, 2, 3, 5, 1, 4, 6, 7, 8, 9]]
    check_contract(
        lambda: (
            Dataset.list_files(tmp_path / "part-*", shuffle=False)
            .interleave(ingest.TFRecordDataset, cycle_length=2)
            .parse(features)
            .take(10)
            .shuffle(3, seed=0)
            .batch(4)
            .prefetch(ingest.AUTOTUNE)
        ),
        [
            {
                "label": part,
                "tag": [[b"%d" % n] for n in part],
                "ids": [[n] * (n % 3) for n in part],
            }
            for part in (order[:4], order[4:8], order[8:])
        ],
    )


@pytest.mark.parametrize("size", [7, 1000])
def test_batches_that_straddle_long_chunks(size):
    batches = list(Dataset.range(100_000).batch(size))
    assert {len(batch) for batch in batches[:-1]} == {size}
    assert np.array_equal(np.concatenate(batches), np.arange(100_000))
