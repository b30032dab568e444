"""`ingest.tf`, and TensorFlow 1's way to iterate."""

import numpy as np
import pytest
from support import exact, example, plain, python

import ingest
from ingest import tf

Dataset = tf.data.Dataset


def fetch_all(session, fetches):
    values = []
    with pytest.raises(tf.errors.OutOfRangeError):
        while True:
            values.append(session.run(fetches))
    return plain(values)


def test_a_one_shot_iterator_ends_with_out_of_range():
    dataset = Dataset.from_tensor_slices(list(range(1, 13))).batch(5)
    batch = dataset.make_one_shot_iterator().get_next()
    for _ in range(2):  # each session makes its own pass
        with tf.Session() as session:
            assert fetch_all(session, batch) == [[1, 2, 3, 4, 5], [6, 7, 8, 9, 10], [11, 12]]
            assert fetch_all(session, batch) == []


def test_from_tensors_of_a_list_is_one_element():
    element = Dataset.from_tensors([1, 2, 3]).make_one_shot_iterator().get_next()
    assert fetch_all(tf.Session(), element) == [[1, 2, 3]]


@pytest.mark.parametrize(
    ("shapes", "padding"), [([None], []), ([11], [0]), ([tf.compat.v1.Dimension(None)], [])]
)
def test_an_initializable_iterator_starts_again(shapes, padding):
    rows = np.arange(40).reshape(4, 10)
    dataset = Dataset.from_tensor_slices(rows).map(lambda x: x + 1)
    iterator = dataset.padded_batch(2, padded_shapes=shapes).make_initializable_iterator()
    batch = iterator.get_next()
    padded = [row + padding for row in (rows + 1).tolist()]
    with tf.Session() as session:
        with pytest.raises(tf.errors.FailedPreconditionError, match="initializer"):
            session.run(batch)
        assert session.run(iterator.initializer) is None
        assert batch.eval().tolist() == padded[:2]
        iterator.initializer.run()
        assert fetch_all(session, batch) == [padded[:2], padded[2:]]


def test_an_iterator_from_a_structure_serves_several_datasets():
    train, test = Dataset.range(3).enumerate(), Dataset.range(7, 8).enumerate()
    iterator = tf.compat.v1.data.Iterator.from_structure(train.output_types, train.output_shapes)
    _, value = iterator.get_next()
    with tf.Session() as session:
        for dataset, expected in (train, [0, 1, 2]), (test, [7]):
            session.run(iterator.make_initializer(dataset))
            assert fetch_all(session, value) == expected


def test_one_run_fetches_one_element():
    dataset = Dataset.from_tensor_slices(({"a": [1, 2, 3], "b": [4, 5, 6]}, [7.0, 8.0, 9.0]))
    iterator = tf.compat.v1.data.make_one_shot_iterator(dataset)
    features, label = iterator.get_next()
    assert (label.shape, label.dtype) == ((), tf.float32)
    assert iterator.output_types == ({"a": tf.int32, "b": tf.int32}, tf.float32)
    with tf.compat.v1.Session() as session:
        assert session.run([features, {"y": label}, label]) == [{"a": 1, "b": 4}, {"y": 7}, 7]
        assert session.run((label, iterator.get_next()[1])) == (8, 9)


def test_an_iterator_moves_to_another_dataset():
    iterator = Dataset.range(2).make_initializable_iterator()
    session = tf.Session()
    session.run(iterator.make_initializer(Dataset.range(5, 7)))
    assert fetch_all(session, iterator.get_next()) == [5, 6]


def test_an_empty_mapped_dataset_is_out_of_range():
    element = Dataset.range(0).map(lambda x: x).make_one_shot_iterator().get_next()
    assert fetch_all(tf.Session(), element) == []


def test_misuse_of_sessions_is_explained():
    element = Dataset.range(2).make_one_shot_iterator().get_next()
    with pytest.raises(TypeError, match="Session.run"):
        np.sum([element])
    with tf.Session() as session, pytest.raises(ingest.InvalidArgumentError, match="fed"):
        session.run(element, feed_dict={element: 1})
    with pytest.raises(ingest.FailedPreconditionError, match="closed"):
        session.run(element)
    with pytest.raises(ingest.FailedPreconditionError, match="pass a session"):
        element.eval()


@pytest.mark.parametrize(
    ("module", "name", "advice"),
    [
        (tf, "random_uniform", r"numpy.random.default_rng\(\).uniform"),
        (tf.random, "normal", r"numpy.random.default_rng\(\).normal"),
        (tf, "reduce_sum", "numpy.sum"),
        (tf, "contrib", "use tf.data"),
        (tf, "FixedLenFeature", "use tf.io.FixedLenFeature"),
        (tf.compat.v1, "py_func", "the function itself"),
        (tf.data.experimental, "service", "migrating"),
    ],
)
def test_a_missing_name_points_the_way(module, name, advice):
    with pytest.raises(AttributeError, match=f"{name}; .*{advice}"):
        getattr(module, name)


def test_the_names_are_ingests_own():
    for name in dir(tf.io):
        if not name.startswith("_") and name != "missing_names":
            assert getattr(tf.io, name) is getattr(ingest, name)
    assert tf.compat.v1.data.TFRecordDataset is tf.data.TFRecordDataset is ingest.TFRecordDataset


def test_importing_tf_loads_no_compiler():
    done = python("-c", "import sys; from ingest import tf; print('numba' in sys.modules)")
    assert done.stdout.strip() == "False", done.stderr


def test_constants():
    assert exact(tf.constant([1, 2])) == exact(np.int32([1, 2]))
    assert exact(tf.constant(1, tf.float64, [2])) == exact(np.float64([1, 1]))
    assert exact(tf.constant(1.5)) == exact(np.float32(1.5))
    assert tf.constant("é") == "é".encode()
    with pytest.raises(ingest.InvalidArgumentError):
        tf.constant(1.5, tf.int32)
    nested = [[[1, 2], [3, 4]], [], [[5, 6]]]
    assert tf.ragged.constant(nested).ragged_rank == 2
    assert tf.ragged.constant(nested, ragged_rank=1).values.shape == (3, 2)
    assert tf.ragged.constant(nested).to_list() == nested


def test_the_older_spellings_apply_their_methods():
    old, numbers = tf.data.experimental, Dataset.range(4)
    assert plain(numbers.apply(old.map_and_batch(lambda x: 2 * x, 3))) == [[0, 2, 4], [6]]
    assert plain(numbers.batch(3).apply(old.unbatch())) == [0, 1, 2, 3]
    assert plain(numbers.apply(old.take_while(lambda x: x < 2))) == [0, 1]
    repeated = numbers.apply(old.shuffle_and_repeat(4, 2, seed=1))
    assert plain(repeated) == plain(numbers.shuffle(4, 1).repeat(2))
    assert old.cardinality(old.Counter()) == tf.data.INFINITE_CARDINALITY
    parse = old.parse_example_dataset({"x": tf.io.FixedLenFeature([], tf.int64)})
    assert plain(Dataset.from_tensors([example(x=[3])]).apply(parse)) == [{"x": [3]}]


def test_the_small_helpers():
    assert tf.compat.as_bytes("é") == tf.compat.as_bytes(b"\xc3\xa9") == b"\xc3\xa9"
    assert tf.compat.as_str(b"\xc3\xa9") == tf.compat.as_text("é") == "é"
    assert np.zeros(2)[:, tf.newaxis].shape == (2, 1)
    old = tf.data.experimental
    assert old.get_structure(Dataset.range(1)) == tf.TensorSpec((), tf.int64)
    mixed = Dataset.range(2).apply(old.parallel_interleave(lambda _: Dataset.range(2), 2))
    assert plain(mixed) == [0, 0, 1, 1]


def test_decode_csv_takes_text():
    assert plain(tf.io.decode_csv("é,b", ["", ""])) == ["é".encode(), b"b"]
    assert plain(tf.io.decode_csv(["a,b", ",d"], ["x", ""])) == [[b"a", b"x"], [b"b", b"d"]]


def test_ragged_rows_are_sliced_as_lists_are():
    rows = [[1, 2, 3], [], [4], [5, 6]]
    ragged = tf.ragged.constant(rows)
    ends = None, -5, -2, -1, 0, 1, 2, 5
    for cut in (slice(start, stop) for start in ends for stop in ends):
        assert ragged[1:, cut].to_list() == [row[cut] for row in rows[1:]]
        assert ragged[0, cut].tolist() == rows[0][cut]
    assert ragged[3, 1] == 6
    with pytest.raises(ValueError, match="one slice"):
        ragged[:, 0]


def test_ragged_values_from_other_forms():
    Ragged = tf.RaggedTensor
    assert Ragged.from_value_rowids([1, 2, 3], [0, 0, 2]).to_list() == [[1, 2], [], [3]]
    assert Ragged.from_value_rowids([], [], 2).to_list() == [[], []]
    sparse = tf.SparseTensor([[0, 0], [0, 1], [2, 0]], [1, 2, 3], [4, 2])
    assert Ragged.from_sparse(sparse).to_list() == [[1, 2], [], [3], []]
    nested = tf.ragged.constant([[[1], [2, 3]], []])
    assert nested.with_flat_values(nested.flat_values * 2).to_list() == [[[2], [4, 6]], []]
    for rows, count in ([1, 0], None), ([-1, 0], None), ([0, 2], 2):
        with pytest.raises(ingest.InvalidArgumentError, match="must rise"):
            Ragged.from_value_rowids([1, 2], rows, count)
    with pytest.raises(ingest.InvalidArgumentError, match="from the left"):
        Ragged.from_sparse(tf.SparseTensor([[0, 1]], [1], [1, 2]))
