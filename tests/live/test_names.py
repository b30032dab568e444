"""Small parts of `ingest.tf`, each expression evaluated here and in TensorFlow."""

import collections

import numpy as np
import pytest

from ingest import tf

Point = collections.namedtuple("Point", "y x")
NAMES = {
    "np": np,
    "Point": Point,
    "OrderedDict": collections.OrderedDict,
    "defaultdict": collections.defaultdict,
    "nested": {"b": [1, (2, None)], "a": Point(3, "text"), "c": {}},
    "matrix": [[5, 0, 7, 0], [0, 0, 0, 0], [6, 1, 2, 3]],
    "cube": np.arange(12).reshape(2, 3, 2) % 5 // 2,
}
EXPRESSIONS = [
    "tf.nest.flatten(nested)",
    "tf.nest.flatten(7)",
    "[tf.nest.is_nested(x) for x in ([], (), {}, 'a', b'a', {1}, None, np.ones(2))]",
    "tf.nest.pack_sequence_as(nested, list('vwxyz'))",
    "tf.nest.pack_sequence_as(OrderedDict(b=0, a=0), [1, 2])",
    "tf.nest.pack_sequence_as(defaultdict(list, b=0, a=0), [1, 2])",
    "tf.nest.pack_sequence_as(nested, [1])",
    "tf.nest.pack_sequence_as(0, [1])",
    "tf.nest.map_structure(str, nested)",
    "tf.nest.map_structure(max, {'a': 1, 'b': 4}, OrderedDict(b=2, a=3))",
    "tf.nest.map_structure(max, [1, 2], (3, 0))",
    "tf.nest.map_structure(max, [1, 2], (3, 0), check_types=False)",
    "tf.nest.map_structure(max, [1, 2], [3])",
    "tf.nest.map_structure(max, [1, 2], [3, [4]])",
    "tf.nest.map_structure(max, {'a': 1}, {'b': 1})",
    "tf.nest.map_structure(max, {'a': 1}, {'b': 1}, check_types=False)",
    "tf.nest.map_structure(max, Point(1, 2), (3, 0))",
    "tf.nest.map_structure(max)",
    "tf.nest.flatten([range(2), {'a': 1}.values(), 'ab', b'cd'])",
    "tf.nest.map_structure(abs, [range(-2, 0), {'a': -1}.values()])",
    "tf.errors.NotFoundError(None, None, 'why').message",
    "tf.errors.DataLossError(None, None, 'why').message",
    "tf.errors.DataLossError(node_def=None, op=None, message='why').message",
    "tf.errors.OutOfRangeError(node_def=None, op=None, message='why').message",
    "list(tf.data.experimental.from_list([tf.data.Dataset.range(2)] * 2).flat_map(lambda d: d))",
    "tf.RaggedTensor.from_tensor(matrix)",
    "tf.RaggedTensor.from_tensor(matrix, padding=0, row_splits_dtype=tf.int32)",
    "tf.RaggedTensor.from_tensor(matrix, lengths=[9, -1, 2])",
    "tf.RaggedTensor.from_tensor([['a', ''], ['', 'b']], padding='')",
    "tf.RaggedTensor.from_tensor(np.ones((2, 0)), padding=0)",
    "tf.RaggedTensor.from_tensor(cube, padding=[0, 0])",
    "tf.RaggedTensor.from_tensor(cube, ragged_rank=2)",
    "tf.RaggedTensor.from_tensor(cube, padding=0, ragged_rank=2)",
    "tf.RaggedTensor.from_tensor(cube, lengths=[1, 0, 2, 2, 1, 0], ragged_rank=2)",
    "tf.RaggedTensor.from_tensor(cube, lengths=([3, 1], [1, 0, 2, 2]))",
    "tf.RaggedTensor.from_tensor(matrix, [1, 1, 1], 0)",
    "tf.RaggedTensor.from_tensor([1, 2])",
    "tf.ragged.constant([[1, 2], [], [3], []]).to_sparse()",
    "tf.ragged.constant([[['a'], []], [], [['b', 'c']]]).to_sparse()",
    "tf.RaggedTensor.from_tensor(cube, lengths=[1, 2]).to_sparse()",
    "iter(tf.data.Dataset.range(3).batch(2, True)).element_spec.shape.as_list()",
    "iter(tf.data.Dataset.range(4, 6)).get_next_as_optional().get_value()",
    "[it.get_next_as_optional().has_value() for it in [iter(tf.data.Dataset.range(1))] * 3]",
    "tf.data.experimental.get_next_as_optional(iterator=iter(tf.data.Dataset.range(0)))"
    ".get_value()",
    "iter(tf.data.Dataset.range(0)).get_next_as_optional().element_spec.shape.as_list()",
    "tf.experimental.Optional.from_value((1, {'a': [2.5]})).get_value()",
    "tf.experimental.Optional.empty(tf.TensorSpec([2])).element_spec.shape.as_list()",
    "list(tf.data.experimental.from_list([([1], 2.5), ([2, 3], 1.0)]))",
    "tf.data.experimental.from_list([[1], [2, 3]]).element_spec.shape.as_list()",
    "tf.data.experimental.from_list([])",
    "tf.ragged.constant([[[1], []], [[2, 3, 4]]]).bounding_shape()",
    "tf.RaggedTensor.from_row_lengths([1, 2], [0, 2], validate=False).row_starts()",
    "tf.RaggedTensor.from_row_splits([1, 2], [0, 0, 2], name='x').row_limits()",
    "([3] + tf.TensorSpec.from_tensor(tf.constant([1, 2])).shape + [None]).as_list()",
    "tf.compat.v1.parse_single_example(b'', {'a': tf.compat.v1.VarLenFeature(tf.int64)})",
    "tf.compat.v1.decode_raw(b'ab', tf.compat.v1.uint8)",
    "sorted(name for name in dir(tf.errors) if name.endswith('Error'))",
    *(
        f"tf.data.Dataset.from_tensor_slices([[np.{dtype}(1)]]).get_single_element()"
        for dtype in ("int8", "uint8", "int64", "uint64", "float16", "float64", "complex64")
    ),
    "tf.constant([np.uint32(2**31)])",
    "tf.constant([np.uint64(2**63)])",
    "tf.constant(np.int8(1))",
    "tf.constant([np.int8(1), np.float32(2)])",
]


def comparable(value):
    if hasattr(value, "row_splits"):
        return comparable((value.values, value.row_splits))
    if hasattr(value, "dense_shape"):
        return comparable((value.indices, value.values, value.dense_shape))
    if isinstance(value, (list, tuple, dict)):
        items = value.items() if isinstance(value, dict) else value
        return type(value), list(map(comparable, items))
    if hasattr(value, "dtype") or isinstance(value, bool):
        array = np.asarray(value)
        return array.dtype, array.shape, array.tolist()
    return value


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_an_expression_gives_what_tensorflow_does(tensorflow, expression):
    try:
        expected = eval(expression, NAMES | {"tf": tensorflow})
    except (TypeError, ValueError, tensorflow.errors.InvalidArgumentError) as error:
        with pytest.raises(TypeError if isinstance(error, TypeError) else ValueError):
            eval(expression, NAMES | {"tf": tf})
    else:
        assert comparable(eval(expression, NAMES | {"tf": tf})) == comparable(expected)
