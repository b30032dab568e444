"""A restored iterator goes on in the same order, wherever the randomness lies."""

import itertools
import os

import pytest
from contract import SETTINGS, iterate
from support import plain

import ingest
from ingest import Dataset


@pytest.fixture(params=[None, 7], ids=["no global seed", "global seed"])
def global_seed(request):
    ingest.set_seed(request.param)
    yield lambda: ingest.set_seed(request.param)
    ingest.set_seed(None)


def check_resuming(build, saved_from=None, is_exact=True, before_restoring=lambda: None):
    """Save at each place, and restore into a dataset that is built anew, as in a new process."""
    for saving, restoring in (SETTINGS[0], SETTINGS[3]), (SETTINGS[3], SETTINGS[1]):
        iterator, states, elements = iterate((saved_from or build)(), saving), [], []
        while len(states) == len(elements):
            states.append(iterator.get_state())
            elements += plain(list(itertools.islice(iterator, 1)))
        assert len(elements) > 1
        for done, state in enumerate(states):
            before_restoring()
            resumed = iterate(build(), restoring)
            resumed.set_state(state)
            resumed.set_state(resumed.get_state())
            rest, wanted = plain(list(resumed)), elements[done:]
            assert (rest == wanted) if is_exact else (sorted(rest) == sorted(wanted)), done


def five_from(start):
    return Dataset.range(5 * start, 5 * start + 5)


def shuffled(start):
    return five_from(start).shuffle(5)


INNER_SHUFFLES = {
    "interleave": lambda: Dataset.range(5).interleave(shuffled, 2),
    "flat_map": lambda: Dataset.range(4).flat_map(shuffled).batch(3),
    "repeated": lambda: Dataset.range(2).interleave(shuffled, 2, 2).repeat(3).prefetch(2),
    "nested": lambda: Dataset.range(2).flat_map(lambda _: Dataset.range(3).interleave(shuffled, 2)),
    "among small plans": lambda: Dataset.range(24).interleave(
        lambda n: shuffled(n) if n % 8 == 5 else Dataset.from_tensors(n), 3
    ),
    "windows": lambda: Dataset.range(20).window(5).flat_map(lambda it: it.shuffle(5)).batch(2),
    "groups": lambda: Dataset.range(20).group_by_window(
        lambda n: n % 2, lambda _, it: it.shuffle(5), 5
    ),
    "a cache twice": lambda: (it := Dataset.range(3).flat_map(shuffled).cache()).concatenate(it),
    "a held cache": lambda: Dataset.range(2).flat_map(shuffled).cache().repeat(4),
    "cached": lambda: Dataset.range(3).flat_map(shuffled).cache().batch(2).repeat(2),
}


@pytest.mark.parametrize("name", INNER_SHUFFLES)
def test_a_shuffle_without_a_seed_that_a_function_builds(name, global_seed):
    check_resuming(INNER_SHUFFLES[name], before_restoring=global_seed)


def test_such_shuffles_differ_from_one_another(global_seed):
    dataset = Dataset.range(2).flat_map(lambda _: Dataset.range(30).shuffle(30)).batch(30)
    pairs = plain(Dataset.zip(dataset, dataset).repeat(2))
    orders = [*itertools.chain(*pairs), *plain(dataset.concatenate(dataset).skip(2).repeat(3))[4:]]
    assert len(set(map(tuple, orders))) == len(orders) == 10


def test_only_a_global_seed_gives_them_the_same_order_in_each_run():
    def run(seed):
        ingest.set_seed(seed)
        return plain(Dataset.range(9).flat_map(shuffled))

    assert run(1) == run(1) != run(2)
    assert run(None) != run(None)


@pytest.mark.parametrize("seed", [2, None])
@pytest.mark.parametrize("cycle", [1, 2])
def test_a_shuffle_that_a_function_captures(seed, cycle):
    def build():
        captured = Dataset.range(4).shuffle(4, seed)
        return Dataset.range(4).interleave(lambda _: captured, cycle)

    # Without a seed, the uses that had not begun are random anew.
    check_resuming(build, is_exact=seed is not None)


def test_shuffles_that_are_elements():
    def build():
        parts = [five_from(start).shuffle(5, seed=start) for start in range(3)]
        return Dataset.from_tensor_slices(parts).interleave(lambda it: it, 2).repeat(2)

    check_resuming(build)


BEHIND_A_CACHE = {
    "batch": lambda it: it.batch(2),
    "map": lambda it: it.map(lambda x: x + 1),
    "prefetch": lambda it: it.prefetch(3),
    "shuffle and repeat": lambda it: it.shuffle(3, seed=0).repeat(3),
    "twice": lambda it: it.concatenate(it).batch(3),
    "a second cache": lambda it: it.map(lambda x: x).cache().batch(2),
}


@pytest.mark.parametrize("name", BEHIND_A_CACHE)
@pytest.mark.parametrize("seed", [1, None])
@pytest.mark.parametrize("is_filled", [False, True], ids=["filling", "serving"])
@pytest.mark.parametrize("is_file", [False, True], ids=["memory", "file"])
def test_a_shuffled_cache_that_is_gone(tmp_path, name, seed, is_filled, is_file):
    def remove():
        for path in tmp_path.glob("cache"):
            os.remove(path)

    def build():
        rows = Dataset.range(8).shuffle(8, seed)
        return BEHIND_A_CACHE[name](rows.cache(tmp_path / "cache" if is_file else ""))

    def saved_from():
        remove()
        dataset = build()
        for _ in dataset if is_filled else ():
            pass
        return dataset

    check_resuming(build, saved_from, before_restoring=remove)


def test_a_cache_that_was_filled_in_another_order_meanwhile():
    def filled():
        dataset = Dataset.range(20).shuffle(20).cache().batch(2)
        list(dataset)
        return dataset

    iterator, resumed = iter(filled()), iter(filled())
    next(iterator)
    resumed.set_state(iterator.get_state())
    assert plain(list(resumed)) == plain(list(iterator))


def test_captured_shuffles_that_share_a_seed_keep_their_own_epochs():
    def build():
        parts = [five_from(start).shuffle(5, seed=0) for start in range(4)]
        return Dataset.range(4).flat_map(lambda index: parts[index].take(3))

    check_resuming(build)


def test_a_captured_choice_without_a_seed_stays_the_same_choice():
    def build():
        chosen = Dataset.range(100).shuffle(100, reshuffle_each_iteration=False).take(3)
        return Dataset.range(5).flat_map(lambda _: chosen)

    iterator, resumed = iter(build()), iter(build())
    next(iterator)
    resumed.set_state(iterator.get_state())
    assert list(resumed) == list(iterator)


def test_shuffles_that_a_function_builds_differ_from_epoch_to_epoch(global_seed):
    dataset = Dataset.range(1).flat_map(lambda _: Dataset.range(30).shuffle(30))
    assert len({tuple(plain(dataset.batch(30))[0]) for _ in range(3)}) == 3


def test_a_cache_that_was_filled_again_with_other_inner_seeds(tmp_path):
    def filled():
        (tmp_path / "cache").unlink(missing_ok=True)
        rows = Dataset.range(1).flat_map(lambda _: Dataset.range(100).shuffle(100))
        dataset = rows.cache(tmp_path / "cache")
        list(dataset)
        return dataset

    iterator = iter(filled())
    next(iterator)
    state, rest = iterator.get_state(), list(iterator)
    resumed = iter(filled())
    resumed.set_state(state)
    assert list(resumed) == rest


@pytest.mark.parametrize("cycle", [1, 2])
def test_reading_ahead_leaves_the_epochs_of_a_repeated_shuffle_alone(cycle):
    def build():
        part = Dataset.range(5).shuffle(5, seed=1).repeat(2)
        return Dataset.range(6).interleave(lambda _: part, cycle)

    assert plain(build().prefetch(100)) == plain(build())
    check_resuming(lambda: build().prefetch(2))


@pytest.mark.parametrize("seed", [1, None])
@pytest.mark.parametrize("behind", [lambda it: it, lambda it: it.batch(2)], ids=["rows", "batches"])
def test_a_cache_that_zip_fills_twice_at_once(seed, behind):
    def build():
        rows = behind(Dataset.range(6).shuffle(6, seed).cache()).repeat(3)
        return Dataset.zip(rows, rows)

    check_resuming(build)
