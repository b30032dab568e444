"""Dtype rules, specs, cardinality, and the refusals that come when a pipeline is built."""

import logging

import numpy as np
import pytest
from support import exact, plain, until_error, write_records

import ingest
from ingest import Dataset, InvalidArgumentError, TensorSpec
from ingest.dataset.options import Options
from ingest.values.specs import DatasetSpec, TensorArraySpec
from ingest.values.tensor_array import TensorArray

R, slices = Dataset.range, Dataset.from_tensor_slices


class Counted:
    def __init__(self, function=lambda x: x):
        self.function, self.calls = function, 0

    def __call__(self, *arguments):
        self.calls += 1
        return self.function(*arguments)


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (1, "int32"),
        ([1, 2**40], "int64"),
        ([np.int64(1)], "int32"),
        (np.int64(1), "int64"),
        ([1, 2.5], "float32"),
        ([], "float32"),
        (np.float64(1), "float64"),
        (1j, "complex128"),
        (True, "bool"),
        (["é", b"\0"], "object"),
        ([(1, 2), (3, 4)], "int32"),
    ],
)
def test_python_values_get_tensorflows_dtypes(value, dtype):
    assert Dataset.from_tensors(value).element_spec == TensorSpec(np.shape(value), dtype)


def test_slices_of_a_list_of_ints():
    batches = list(slices(np.arange(15).reshape(3, 5).tolist()).batch(2))
    assert [(batch.shape, batch.dtype) for batch in batches] == [((2, 5), "i4"), ((1, 5), "i4")]


def test_a_dict_is_sliced_leaf_by_leaf():
    a, b = np.array([1.0, 2.0]), np.arange(4.0).reshape(2, 2)
    pairs = slices({"a": a, "b": b}).map(lambda row: (row["a"], row["b"]))
    assert exact(list(pairs)) == exact(list(slices((a, b)))) == exact(list(zip(a, b)))


def test_a_source_keeps_its_own_copy():
    array = np.zeros(2)
    datasets = slices(array), Dataset.from_tensors(array).unbatch()
    array += 1
    assert plain(list(datasets)) == [[0, 0], [0, 0]]


def test_shuffling_after_batching_moves_whole_batches():
    batches = plain(R(10).batch(6).shuffle(10).map(lambda x: x + 10))
    assert sorted(batches) == [list(range(10, 16)), list(range(16, 20))]


def test_shuffle_and_repeat():
    assert plain(R(9).shuffle(1)) == list(range(9))
    assert plain(R(50).shuffle(50)) != plain(R(50).shuffle(50))
    assert len(set(R(50).repeat(2).shuffle(100, seed=0).take(50))) < 50
    assert len(set(R(50).shuffle(100).repeat(2).take(50))) == 50
    for endless in R(2).repeat(), R(2).repeat(-1):
        assert len(list(endless.take(1001))) == 1001


def test_an_epoch_of_images():
    images = np.arange(5000, dtype=np.float32).repeat(784).reshape(5000, 28, 28, 1)
    shuffled = slices(images).shuffle(5000)
    batches = list(shuffled.batch(512))
    assert list(map(len, batches)) == [512] * 9 + [392]
    assert sorted(np.concatenate(batches)[:, 27, 27, 0]) == list(range(5000))
    assert list(map(len, shuffled.batch(512, drop_remainder=True))) == [512] * 9
    assert "shape=(None, 28, 28, 1), dtype=float32" in repr(shuffled.batch(512))


def test_zip_reports_nested_types_and_shapes():
    fields = {"a": np.zeros(4, "float32"), "b": np.zeros((4, 100), "int32")}
    zipped = Dataset.zip((slices(np.zeros((4, 10))), slices(fields)))
    assert zipped.output_types == (np.float64, {"a": np.float32, "b": np.int32})
    assert zipped.output_shapes == ((10,), {"a": (), "b": (100,)})


@pytest.mark.parametrize(("shape", "width"), [([None], 10), ([11], 11)])
def test_padding_behind_a_map(shape, width):
    batches = slices(np.zeros((4, 10))).map(lambda x: x + 1).padded_batch(2, padded_shapes=shape)
    assert plain(batches) == [[[1] * 10 + [0] * (width - 10)] * 2] * 2
    assert batches.output_shapes == (None, *shape)


def test_a_spec_is_learned_once_from_one_element_and_never_by_repr():
    function = Counted(lambda x: {"a": np.zeros((2, x), "int8"), "b": "text"})
    mapped = R(5).map(function, ingest.AUTOTUNE)
    dataset = mapped.padded_batch(2, drop_remainder=True)
    assert "after reading" in repr(dataset) and function.calls == 0
    wanted = {"a": TensorSpec([2, None, None], "int8"), "b": TensorSpec([2], "string")}
    assert dataset.element_spec == wanted
    assert mapped.output_shapes["b"] == () and "int8" in repr(dataset) and function.calls == 1


def test_learning_a_spec_uses_up_nothing():
    shuffled = R(10).shuffle(10, 42).map(lambda x: x)
    shared = (n for n in range(3))
    generated = Dataset.from_generator(lambda: shared, "int64").map(lambda x: x)
    assert shuffled.element_spec == generated.element_spec == TensorSpec([], "int64")
    assert plain(shuffled) == [5, 9, 6, 4, 7, 1, 2, 8, 3, 0]
    assert plain(generated) == [0, 1, 2]
    with pytest.raises(ingest.FailedPreconditionError, match="used up"):
        list(generated)


def test_learning_a_spec_fills_no_cache(tmp_path):
    dataset = R(1).cache(tmp_path / "cache").map(lambda x: x)
    assert dataset.element_spec == TensorSpec([], "int64")
    assert list(tmp_path.iterdir()) == []


def test_concatenating_in_a_loop():
    dataset = R(0)
    for n in range(1500):
        dataset = dataset.concatenate(R(1)) if n % 2 else R(1).concatenate(dataset)
    assert len(list(dataset)) == 1500


def test_specs_of_windows_and_of_uneven_batches():
    scalar = TensorSpec([], "int64")
    assert R(4).enumerate().window(2).element_spec == (DatasetSpec(scalar),) * 2
    assert R(4).map(np.arange).ragged_batch(2).element_spec == ingest.RaggedTensorSpec(
        [None, None], "int64", 1
    )
    assert R(4).batch(2, True).ragged_batch(2).element_spec == TensorSpec([None, 2], "int64")
    assert R(4).batch(2, True).concatenate(R(3).batch(3, True)).output_shapes == [None]
    assert R(8).batch(4, True).rebatch(2).output_shapes == [2]


def test_tensor_arrays_are_elements():
    def prefixes(n):
        array = TensorArray("int32", dynamic_size=True)
        for index in range(n):
            array = array.write(index, np.arange(index + 1))
        return array

    dataset = R(1, 3).map(prefixes)
    assert isinstance(dataset.element_spec, TensorArraySpec)
    assert plain(dataset.map(lambda array: array.concat())) == [[0], [0, 0, 1]]
    constant = Dataset.from_tensors(TensorArray("int32", 3).unstack([4, 5])).repeat(2)
    written = constant.map(lambda array: array.write(0, array.read(0) + 1).stack())
    assert plain(written) == [[5, 5, 0]] * 2


def test_cardinality_len_and_bool():
    unknown, endless = R(3).filter(lambda x: True), R(3).repeat()
    assert (len(R(7).batch(2)), unknown.cardinality(), endless.cardinality()) == (4, -2, -1)
    assert len(Dataset.zip(endless, R(5)).window(2).shard(2, 0)) == 2
    assert R(0) and unknown
    for dataset, word in (unknown, "unknown"), (endless, "infinite"):
        with pytest.raises(TypeError, match=word):
            len(dataset)


@pytest.mark.parametrize(
    ("rest", "calls"),
    [
        (lambda d: d.enumerate().take(3), 3),
        (lambda d: d.shard(3, 1).take(2), 5),
        (lambda d: d.window(3, 2).take(2), 5),
        (lambda d: d.batch(2).unbatch().take(3), 4),
        (lambda d: d.flat_map(lambda _: R(2)).take(3), 2),
        (lambda d: d.unique().scan(0, lambda s, x: (s, x)).take(3), 3),
        (lambda d: d.bucket_by_sequence_length(lambda x: x % 2, [1], [3, 3]).take(1), 5),
        (lambda d: Dataset.choose_from_datasets([d, R(9)], R(2).repeat()).take(5), 3),
    ],
)
def test_user_code_runs_no_further_than_a_take_needs(rest, calls):
    function = Counted()
    list(rest(R(100).map(function)))
    assert function.calls == calls


def test_reduce_and_get_single_element():
    assert exact(R(5).reduce(0, lambda count, _: count + np.int32(1))) == exact(np.int32(5))
    assert plain(R(0).reduce({"a": [1]}, lambda state, _: None)) == {"a": [1]}
    assert R(4).enumerate().reduce(np.int64(0), lambda total, pair: total + sum(pair)) == 12
    assert plain(R(3).batch(3).get_single_element()) == [0, 1, 2]
    for dataset in R(0), R(1).repeat():
        with pytest.raises(InvalidArgumentError, match="exactly one"):
            dataset.get_single_element()


def test_sampling_follows_the_weights():
    inputs = [Dataset.from_tensors(n).repeat() for n in range(3)]
    mixed = Dataset.sample_from_datasets(inputs, [6, 0, 2], seed=0).batch(8000).take(1)
    assert np.bincount(mixed.get_single_element()) / 8000 == pytest.approx(
        [0.75, 0, 0.25], abs=0.02
    )
    unseeded = Dataset.sample_from_datasets([R(40), R(40, 80)])
    assert plain(unseeded) == plain(unseeded) and sorted(unseeded) == list(range(80))


@pytest.mark.parametrize("initial", [None, [0.9, 0.1]])
def test_resampling_reaches_the_target(initial):
    resampled = R(20_000).rejection_resample(lambda x: x % 10 == 0, [0.5, 0.5], initial, seed=0)
    classes, values = resampled.batch(20_000).get_single_element()
    assert classes.mean() == pytest.approx(0.5, abs=0.03)
    assert (classes == (values % 10 == 0)).all()


def test_options_merge_and_are_copied():
    first, second = Options(), Options()
    first.threading.private_threadpool_size, first.deterministic = 1, True
    second.experimental_deterministic = False
    dataset = R(3).with_options(first).batch(2).with_options(second)
    first.threading.private_threadpool_size = 9
    merged = dataset.options()
    assert (merged.threading.private_threadpool_size, merged.deterministic) == (1, False)
    with pytest.raises(AttributeError):
        first.determinstic = True


def test_ignore_errors_logs_what_it_drops(caplog):
    with caplog.at_level(logging.WARNING):
        assert plain(R(3).map(lambda x: 2 // int(x)).ignore_errors(log_warning=True)) == [2, 1]
    assert "ZeroDivisionError" in caplog.text


def test_ignore_errors_lets_through_what_is_no_elements_fault(tmp_path):
    with pytest.raises(FileNotFoundError):
        list(ingest.TFRecordDataset(tmp_path / "absent").repeat().ignore_errors())
    with pytest.raises(AttributeError):
        list(R(3).map(lambda x: x.numpy()).ignore_errors())


def test_ignore_errors_gives_up_on_endless_failures(monkeypatch):
    monkeypatch.setattr("ingest.ops.ignoring._ENDLESS_FAILURES", 50)
    assert plain(R(99).map(lambda x: 1 // 0).ignore_errors()) == []
    with pytest.raises(ingest.FailedPreconditionError, match="ZeroDivisionError"):
        list(Dataset.counter().map(lambda x: 1 // 0).ignore_errors())


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_ignore_errors_never_shifts_zipped_files(tmp_path):
    path = tmp_path / "records"
    write_records(path, [b"zero", b"one", b"two"])
    path.write_bytes(path.read_bytes().replace(b"one", b"ONE"))
    records = ingest.TFRecordDataset(path)
    assert plain(records.enumerate().ignore_errors()) == [(0, b"zero"), (1, b"two")]
    good, error = until_error(Dataset.zip(records, R(3)).ignore_errors())
    assert good == [(b"zero", 0)] and isinstance(error, ingest.DataLossError)


@pytest.mark.parametrize(
    ("build", "error", "words"),
    [
        (lambda: slices(([1, 2], [1, 2, 3])), ValueError, "equal first dimensions"),
        (lambda: slices(np.array(1)), ValueError, "scalar"),
        (lambda: slices([[1], [1, 2]]), ValueError, "uneven"),
        (lambda: slices([1.7e9 + 1]), ValueError, "NumPy array"),
        (lambda: R(2**40, output_type="int32"), ValueError, "does not fit"),
        (lambda: Dataset.zip([R(1), R(1)]), TypeError, "not list"),
        (lambda: R(1).concatenate(slices([1])), TypeError, "int64.*int32"),
        (lambda: R(1).concatenate(R(1).enumerate()), TypeError, "same structure"),
        (lambda: R(1).shard(2, 2), ValueError, "below num_shards"),
        (lambda: R(1).unbatch(), ValueError, "scalars"),
        (lambda: R(1).padded_batch(1, [2]), ValueError, "cannot pad"),
        (lambda: R(1).padded_batch(1, padding_values=0.5), ValueError, "does not fit"),
        (lambda: R(1).padded_batch(1, padding_values=[0]), ValueError, "scalar"),
        (lambda: R(1).enumerate().padded_batch(1, [[], []]), ValueError, "structure"),
        (lambda: R(1).bucket_by_sequence_length(len, [1], [1]), ValueError, "2 batch sizes"),
        (lambda: R(1).map(abs, executor="gpu"), ValueError, "'thread' or 'process'"),
        (lambda: R(1).apply(lambda _: None), TypeError, "must be a Dataset"),
        (lambda: Dataset.from_generator(iter([]), "int64"), TypeError, "callable"),
        (lambda: Dataset.from_generator(list), TypeError, "output_signature"),
        (lambda: Dataset.sample_from_datasets([R(1)], [-1]), ValueError, "none negative"),
        (lambda: list(Dataset.counter(120, 5, "int8")), ingest.FailedPreconditionError, "dtype"),
    ],
)
def test_refusals(build, error, words):
    with pytest.raises(error, match=words):
        build()


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ([2**53 + 1, 0.5], "would be rounded"),
        ([np.int64(2**53 + 1), np.float64(0.5)], "would be rounded"),
        (np.ma.array([1, 2], mask=[0, 1]), "lose its mask"),
        ([np.ma.array([1, 2], mask=[0, 1])], "lose its mask"),
    ],
)
def test_no_value_changes_on_its_way_into_an_array(value, message):
    with pytest.raises(ingest.InvalidArgumentError, match=message):
        list(ingest.Dataset.range(1).map(lambda _: {"x": value}))
    with pytest.raises(ingest.InvalidArgumentError, match=message):
        ingest.Dataset.from_tensor_slices(value)
