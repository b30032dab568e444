"""Saved states whose buffers and slots hold datasets as elements."""

import pytest
from contract import check_contract
from support import plain, write_records

from ingest import Dataset, FailedPreconditionError, TFRecordDataset

R = Dataset.range
# The order of R(5).shuffle(5, 42) in TensorFlow.
ORDER = [0, 4, 1, 3, 2]
PAIRS = [[start, start + 1] for start in ORDER]


def pairs():
    return R(6).window(2, 1, drop_remainder=True)


CASES = {
    "shuffled": (lambda: pairs().shuffle(5, 42), PAIRS),
    "flattened": (lambda: pairs().shuffle(5, 42).flat_map(lambda w: w.batch(2)), PAIRS),
    "batched inside": (
        lambda: pairs().map(lambda w: w.skip(0).take(2).batch(2)).shuffle(5, 42),
        [[pair] for pair in PAIRS],
    ),
    "interleaved": (lambda: R(7).window(3).interleave(lambda w: w, 2), [0, 3, 1, 4, 2, 5, 6]),
    "zipped structures": (
        lambda: (
            Dataset.from_tensor_slices({"n": [1, 2, 3], "s": ["a", "b", "c"]})
            .window(2)
            .map(Dataset.zip)
            .interleave(lambda w: w, 2)
        ),
        [{"n": 1, "s": b"a"}, {"n": 3, "s": b"c"}, {"n": 2, "s": b"b"}],
    ),
    "windows of windows": (
        lambda: R(8).window(2).window(2).interleave(lambda w: w, 2),
        [[0, 1], [4, 5], [2, 3], [6, 7]],
    ),
    "arrays behind a function": (
        lambda: R(4).map(lambda x: [[x, x]]).window(2).interleave(lambda w: w, 2),
        [[0, 0], [2, 2], [1, 1], [3, 3]],
    ),
    "listed": (
        lambda: Dataset.from_tensor_slices([R(2).map(lambda x: -x), R(5, 8)]).interleave(
            lambda d: d, 2
        ),
        [0, 5, -1, 6, 7],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_a_state_holds_datasets(name):
    check_contract(*CASES[name])


def test_windows_of_records_are_saved(tmp_path):
    path = write_records(tmp_path / "records", [b"a", b"b", b"c", b"d"])
    check_contract(
        lambda: TFRecordDataset(path).window(2).interleave(lambda w: w, 2), [b"a", b"c", b"b", b"d"]
    )


def test_a_restored_window_knows_its_spec():
    first, second = (iter(R(4).window(2).window(1).interleave(lambda w: w, 2)) for _ in "ab")
    next(first)
    second.set_state(first.get_state())
    assert next(second).element_spec == R(1).element_spec


def test_a_dataset_with_a_function_is_refused():
    mapped = R(4).window(2).map(lambda w: w.map(lambda x: x + 1))
    iterator = iter(mapped.interleave(lambda w: w, 2))
    assert [next(iterator), next(iterator)] == [1, 3]
    with pytest.raises(TypeError, match="Map dataset.*inside the function"):
        iterator.get_state()
    assert plain(list(iterator)) == [2, 4]


def test_other_listed_datasets_are_noticed():
    first, second = (
        iter(Dataset.from_tensor_slices([R(stop)]).interleave(lambda d: d)) for stop in (3, 4)
    )
    next(first), next(first)
    with pytest.raises(FailedPreconditionError, match="other datasets"):
        second.set_state(first.get_state())


def test_a_signed_url_in_a_window_is_not_stored():
    def build(signature):
        names = [f"http://127.0.0.1/{n}?X-Amz-Signature={signature}" for n in range(4)]
        return iter(Dataset.from_tensor_slices(names).window(2).interleave(lambda w: w, 2))

    first, second = build("earlier"), build("later")
    next(first), next(first)
    state = first.get_state()
    assert b"127.0.0.1" in state and b"earlier" not in state
    second.set_state(state)
    assert [name.endswith(b"=later") for name in second] == [True] * 2
