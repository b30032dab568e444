"""A function keeps the values that its loop variables had when it was passed, as in TensorFlow."""

# ruff: noqa: B023

import pickle

import cloudpickle
import pytest
from support import plain

from ingest import Dataset

R = Dataset.range


@pytest.mark.parametrize(
    ("datasets", "expected"),
    [
        ([R(4).filter(lambda x: x % 2 == k) for k in range(2)], [[0, 2], [1, 3]]),
        ([R(2).map(lambda x: x + k) for k in range(2)], [[0, 1], [1, 2]]),
        ([R(4).take_while(lambda x: x <= k) for k in range(2)], [[0], [0, 1]]),
        ([R(1).flat_map(lambda _: R(1).map(lambda x: x + k)) for k in range(2)], [[0], [1]]),
        ([R(1).interleave(lambda _: R(k)) for k in range(2)], [[], [0]]),
        ([R(1).scan(0, lambda state, _: (state, k)) for k in range(2)], [[0], [1]]),
        (
            [R(2).group_by_window(lambda x: x * k, lambda _, w: w.batch(2), 2) for k in range(2)],
            [[[0, 1]], [[0], [1]]],
        ),
    ],
)
def test_each_turn_of_a_comprehension_keeps_its_value(datasets, expected):
    assert list(map(plain, datasets)) == expected


def test_a_chain_that_is_built_in_a_loop():
    dataset, turn = R(2), 0
    while turn < 3:
        step = 10**turn

        def add(x, *, times=2):
            return x + times * step

        dataset = dataset.map(add)
        turn += 1
    assert plain(dataset) == [222, 223]


def test_a_loop_at_the_top_of_a_script():
    script = {"R": R, "__name__": "script"}
    exec("d = R(2)\nfor k in 1, 10:\n    d = d.map(lambda x: int(x) + sum(k for _ in 'a'))", script)
    assert plain(script["d"]) == plain(pickle.loads(cloudpickle.dumps(script["d"]))) == [11, 12]


def test_other_variables_stay_shared():
    offset, totals = 0, []
    shifted = R(1).map(lambda x: x + offset)
    offset = 5
    assert plain(shifted) == [5]
    for size in 2, 3:
        calls = 0

        def count(x):
            nonlocal calls
            calls += 1
            return x

        list(R(size).map(count))
        totals.append(calls)
    assert totals == [2, 3]
