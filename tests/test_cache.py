"""Filling and serving, in memory and in a file."""

import collections
import itertools
import os
import threading

import cloudpickle
import numpy as np
import pytest
from cache_samples import awkward_elements
from contract import SETTINGS, check_contract, iterate, stream
from support import exact, plain, write_records

import ingest
from ingest import Dataset
from ingest.errors import FailedPreconditionError, InvalidArgumentError, NotFoundError
from ingest.ops.sources import Slices
from ingest.values.columns import Objects

# TensorFlow's first order for range(10).shuffle(10, seed=42).
SHUFFLED = [5, 9, 6, 4, 7, 1, 2, 8, 3, 0]


@pytest.fixture(params=["memory", "file"])
def name(request, tmp_path):
    return tmp_path / "made" / "cache" if request.param == "file" else ""


def counted(dataset):
    calls = []
    return dataset.map(lambda x: (calls.append(x), x)[1]), calls


def take(iterator, count):
    return plain(list(itertools.islice(iterator, count)))


def fail_at_two(x):
    if x == 2:
        raise KeyError(x)
    return x


def test_the_input_runs_once(name):
    source, calls = counted(Dataset.range(5))
    dataset = source.cache(name)
    assert plain(dataset.repeat(2)) == [0, 1, 2, 3, 4] * 2
    assert plain(dataset) == [0, 1, 2, 3, 4]
    assert len(calls) == 5


@pytest.mark.parametrize("cache", ["memory", "no file", "file"])
@pytest.mark.parametrize(
    ("source", "after", "expected"),
    [
        (lambda: Dataset.range(0), lambda d: d.repeat(), []),
        (lambda: Dataset.range(5).batch(2), lambda d: d.repeat(2), [[0, 1], [2, 3], [4]] * 2),
        (lambda: Dataset.range(10).shuffle(10, 42), lambda d: d.repeat(2), SHUFFLED * 2),
        (lambda: Dataset.range(4).map(np.arange), lambda d: d, [[], [0], [0, 1], [0, 1, 2]]),
        (lambda: Dataset.range(4).map(fail_at_two), lambda d: d.repeat(2), [0, 1, KeyError, 3] * 2),
        (
            lambda: Dataset.range(10).shuffle(10, 42),
            lambda d: d.repeat(2).map(abs).prefetch(30),
            SHUFFLED * 2,
        ),
    ],
)
def test_contract(tmp_path, cache, source, after, expected):
    names = {
        "memory": itertools.repeat(""),
        "no file": (tmp_path / str(number) for number in itertools.count()),
        "file": itertools.repeat(tmp_path / "cache"),
    }[cache]
    check_contract(lambda: after(source().cache(next(names))), expected)


@pytest.mark.parametrize("settings", [SETTINGS[0], SETTINGS[3]])
def test_every_kind_of_element_comes_back_exactly(name, settings):
    elements = awkward_elements()
    runs = [[element] * 2 for element in elements] + [elements]
    for number, run in enumerate(runs):
        dataset = Dataset(Slices(Objects(run), ingest.TensorSpec())).cache(
            name and f"{name}{number}"
        )
        for _ in range(2):
            assert exact(list(iterate(dataset, settings))) == exact(run)


def test_large_and_uneven_elements_cross_blocks(name):
    def element(index):
        return {
            "ids": np.arange(index % 7 * 20_000),
            "text": b"x" * 2001 * int(index),
            "index": index,
        }

    dataset = Dataset.range(40).map(element).cache(name)
    expected = exact([element(index) for index in np.arange(40)])
    assert exact(list(dataset)) == exact(list(dataset)) == expected


@pytest.mark.parametrize(
    "after", [lambda d: d, lambda d: d.shuffle(2, seed=0), lambda d: d.batch(2)]
)
def test_changing_an_array_inside_an_object_array_leaves_the_cache_alone(after):
    def uneven(_):
        return np.fromiter([np.zeros(1), np.zeros(2)], object)

    dataset = after(Dataset.range(4).map(uneven).cache())
    for _ in range(3):
        cells = [cell for element in dataset for cell in element.flat]
        assert len(cells) == 8
        for cell in cells:
            assert not cell.any()
            cell[:] = 1


def test_changing_a_large_element_leaves_the_cache_alone(name):
    dataset = Dataset.range(600_000).batch(100_000).cache(name)
    for _ in range(3):
        for start, batch in zip(range(0, 600_000, 100_000), dataset, strict=True):
            assert (batch == np.arange(start, start + 100_000)).all()
            batch[:] = -1


@pytest.mark.parametrize(
    "after", [lambda d: d, lambda d: d.prefetch(100), lambda d: d.repeat().prefetch(100)]
)
def test_an_abandoned_pass_publishes_nothing(name, tmp_path, after):
    source, calls = counted(Dataset.range(5))
    dataset = source.cache(name)
    assert plain(after(dataset).take(2)) == [0, 1]
    with iter(after(dataset)) as iterator:
        next(iterator)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]
    calls.clear()
    assert plain(dataset) == plain(calls) == [0, 1, 2, 3, 4]


def test_learning_the_spec_fills_nothing(tmp_path):
    assert Dataset.range(1).cache(tmp_path / "c").map(abs).element_spec.dtype == np.int64
    assert not os.listdir(tmp_path)


def test_take_before_the_cache_is_cached(name):
    source, calls = counted(Dataset.range(100))
    assert plain(source.take(3).cache(name).repeat(2)) == [0, 1, 2] * 2
    assert len(calls) == 3


def test_a_pass_with_an_error_publishes_nothing(name):
    dataset = Dataset.range(4).map(fail_at_two).cache(name)
    for _ in range(2):
        assert plain(stream(iter(dataset))) == [[0], [1], [KeyError], [3]]


def test_only_a_shuffle_before_the_cache_is_frozen(name):
    dataset = Dataset.range(50).shuffle(50).cache(name)
    assert plain(dataset) == plain(dataset) == plain(dataset.take(20)) + plain(dataset.skip(20))
    after = dataset.shuffle(50)
    assert plain(after) != plain(after)


def test_a_copy_of_a_memory_cache_keeps_its_order():
    dataset = Dataset.range(50).shuffle(50).cache()
    order = plain(dataset)
    assert plain(cloudpickle.loads(cloudpickle.dumps(dataset))) == order


def test_iterators_and_threads_fill_one_cache_at_once(name):
    dataset = Dataset.range(3000).map(abs).cache(name)
    results = []
    threads = [threading.Thread(target=lambda: results.append(plain(dataset))) for _ in range(4)]
    for thread in threads:
        thread.start()
    pairs = plain(Dataset.zip(dataset, dataset))
    for thread in threads:
        thread.join()
    assert pairs == [(index, index) for index in range(3000)]
    assert [*results, plain(dataset)] == [list(range(3000))] * 5
    assert not name or os.listdir(name.parent) == ["cache"]


def test_only_a_memory_cache_holds_objects_that_are_not_data(tmp_path):
    thing = collections.Counter
    assert list(Dataset.range(1).map(lambda _: thing).cache().repeat(2)) == [thing] * 2
    with pytest.raises(TypeError, match="not data.*in memory"):
        list(Dataset.range(1).map(lambda _: thing).cache(tmp_path / "c"))
    assert not os.listdir(tmp_path)


@pytest.mark.filterwarnings("ignore::ingest.engine.damage.DamageWarning")
def test_skipped_records_are_reported_on_every_pass(name, tmp_path):
    path = tmp_path / "records"
    write_records(path, [b"one", b"two", b"six"])
    path.write_bytes(path.read_bytes().replace(b"two", b"tw0"))
    dataset = ingest.TFRecordDataset(path, on_corrupt="skip").cache(name).prefetch(9)
    for _ in range(2):
        iterator = iter(dataset)
        assert list(iterator) == [b"one", b"six"]
        assert [(damage.path, damage.offset) for damage in iterator.damage] == [(str(path), 19)]
        path.unlink(missing_ok=True)


class TestSavedState:
    def test_saved_while_filling_and_restored_on_the_cache(self, tmp_path):
        path = tmp_path / "records"
        write_records(path, [b"a", b"b", b"c"])
        iterator = iter(ingest.TFRecordDataset(path).cache(tmp_path / "c"))
        next(iterator)
        state = iterator.get_state()
        list(ingest.TFRecordDataset(path).cache(tmp_path / "c"))
        path.unlink()
        iterator.set_state(state)
        assert list(iterator) == [b"b", b"c"]

    @pytest.mark.parametrize("was_cached", [False, True])
    @pytest.mark.parametrize("is_cached", [False, True])
    def test_a_random_order_goes_on_whatever_became_of_the_cache(
        self, tmp_path, was_cached, is_cached
    ):
        def build():
            return Dataset.range(50).shuffle(50).cache(tmp_path / "c")

        if was_cached:
            list(build())
        iterator = iter(build())
        take(iterator, 20)
        state, rest = iterator.get_state(), take(iterator, 99)
        (tmp_path / "c").unlink()
        if is_cached:
            list(build())
        restored = iter(build())
        restored.set_state(state)
        assert take(restored, 99) == rest
        assert len(rest) == 30

    def test_a_resumed_fill_publishes_no_part(self, tmp_path):
        dataset = Dataset.range(9).map(abs).cache(tmp_path / "c")
        with iter(dataset) as iterator:
            take(iterator, 5)
        restored = iter(dataset)
        restored.set_state(iterator.get_state())
        assert take(restored, 9) == [5, 6, 7, 8]
        assert plain(dataset) == plain(Dataset.load(tmp_path / "c")) == list(range(9))

    @pytest.mark.filterwarnings("ignore:serving")
    def test_the_place_in_another_pipelines_cache_goes_with_it(self, tmp_path):
        list(Dataset.range(5).cache(tmp_path / "c"))
        iterator = iter(Dataset.range(10, 20).cache(tmp_path / "c"))
        next(iterator)
        (tmp_path / "c").unlink()
        iterator.set_state(iterator.get_state())
        with pytest.raises(FailedPreconditionError, match="removed or replaced"):
            next(iterator)


class TestSaveAndLoad:
    @pytest.mark.parametrize("compression", [None, "GZIP"])
    def test_round_trip(self, tmp_path, compression):
        Dataset.range(3).save(tmp_path / "saved")
        dataset = Dataset.range(6).batch(3, drop_remainder=True)
        dataset.save(tmp_path / "saved", compression)
        loaded = Dataset.load(tmp_path / "saved", dataset.element_spec, compression)
        assert (len(loaded), loaded.element_spec) == (2, dataset.element_spec)
        check_contract(lambda: Dataset.load(tmp_path / "saved"), [[0, 1, 2], [3, 4, 5]])

    def test_reader_func_gets_the_shards(self, tmp_path):
        Dataset.range(3).save(tmp_path, shard_func=lambda x: x % 2)
        loaded = Dataset.load(tmp_path, reader_func=lambda shards: shards.interleave(lambda d: d))
        assert plain(loaded) == [0, 1, 2]

    def test_load_waits(self, tmp_path):
        threading.Timer(0.05, Dataset.range(2).save, [tmp_path / "saved"]).start()
        assert plain(Dataset.load(tmp_path / "saved", wait=True)) == [0, 1]

    def test_a_failed_save_keeps_the_old_file(self, tmp_path):
        Dataset.range(2).save(tmp_path / "saved")
        with pytest.raises(KeyError):
            Dataset.range(5).map(fail_at_two).save(tmp_path / "saved")
        assert plain(Dataset.load(tmp_path / "saved")) == [0, 1]
        assert os.listdir(tmp_path) == ["saved"]

    def test_refusals(self, tmp_path):
        with pytest.raises(NotFoundError):
            list(Dataset.load(tmp_path))
        with pytest.raises(InvalidArgumentError, match="endless"):
            Dataset.range(2).repeat().save(tmp_path)
        with pytest.raises(InvalidArgumentError, match="compression"):
            Dataset.range(2).save(tmp_path, "rar")
        with pytest.raises(InvalidArgumentError, match="on_stale"):
            Dataset.range(2).cache(tmp_path, on_stale="refresh")
        Dataset.range(2).save(tmp_path)
        with pytest.raises(InvalidArgumentError, match="float32.*int64"):
            Dataset.load(tmp_path, ingest.TensorSpec((), "float32"))

    def test_each_pipeline_has_its_own_snapshot(self, tmp_path):
        for count in 2, 3, 2:
            assert plain(Dataset.range(count).snapshot(tmp_path / "s")) == list(range(count))
        assert len(os.listdir(tmp_path / "s")) == 2

    def test_fingerprints_follow_operators_data_and_code(self):
        def all_of_them():
            sources = [Dataset.from_tensor_slices(data) for data in ([1, 2], [1, 3])]
            datasets = [d.map(f) for d in sources for f in (lambda x: x + 1, lambda x: x + 2)]
            return [d.fingerprint() for d in [*datasets, sources[0].shuffle(2)]]

        assert all_of_them() == all_of_them()
        assert len(set(all_of_them())) == 5
