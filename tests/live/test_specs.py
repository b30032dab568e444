"""Specs, cardinalities and uneven batches beside TensorFlow's."""

import numpy as np
import pytest
from support import exact

import ingest

SOURCES = {
    "matrices": "D.from_tensor_slices(np.arange(42.0).reshape(7, 3, 2))",
    "uneven": "D.from_tensor_slices(np.arange(14, dtype='int32').reshape(7, 2)).batch(3)",
    "strings": "D.from_tensor_slices({'b': ['x', 'yy', ''], 'a': ([1, 2, 3], [.5, 1, 2])})"
    ".batch(2)",
    "generated": "D.from_generator(lambda: (np.ones((n, 4 - n), 'int64') for n in range(5)), "
    "output_signature=lib.TensorSpec([None, None], 'int64'))",
}
STEPS = [
    "padded_batch(2)",
    "padded_batch(2, drop_remainder=True)",
    "ragged_batch(2)",
    "ragged_batch(2, True, 'int32')",
    "ragged_batch(2).unbatch().batch(3)",
    "unbatch()",
    "rebatch(1)",
    "enumerate().shard(2, 1)",
    "window(2, 1, 2)",
    "window(2, drop_remainder=True)",
]
REFUSED_BY_TENSORFLOW = {
    ("generated", "ragged_batch(2, True, 'int32')"),
    ("generated", "rebatch(1)"),
}


def outline(spec):
    if isinstance(spec, (dict, tuple)):
        return [outline(part) for part in (spec.values() if isinstance(spec, dict) else spec)]
    if type(spec).__name__ == "DatasetSpec":
        return "dataset", outline(spec.element_spec)
    dtype = np.dtype(getattr(spec.dtype, "as_numpy_dtype", spec.dtype))
    return type(spec).__name__, spec.shape.as_list(), dtype, getattr(spec, "ragged_rank", None)


def converted(tf, value):
    if isinstance(value, dict):
        return {key: converted(tf, part) for key, part in value.items()}
    if isinstance(value, tuple):
        return tuple(converted(tf, part) for part in value)
    if isinstance(value, tf.data.Dataset):
        return ingest.Dataset.from_generator(
            lambda: (converted(tf, part) for part in value), value.element_spec.dtype.as_numpy_dtype
        )
    if isinstance(value, tf.RaggedTensor):
        return ingest.RaggedTensor(converted(tf, value.values), value.row_splits.numpy())
    if isinstance(value, tf.SparseTensor):
        return ingest.SparseTensor(*converted(tf, (value.indices, value.values, value.dense_shape)))
    return value.numpy()


@pytest.mark.parametrize(
    "program",
    [
        *(
            f"{source}.{step}"
            for name, source in SOURCES.items()
            for step in STEPS
            if (name, step) not in REFUSED_BY_TENSORFLOW
        ),
        f"{SOURCES['uneven']}.sparse_batch(2, [3, 4])",
        f"{SOURCES['generated']}.sparse_batch(2, [6, 4])",
        f"{SOURCES['generated']}.padded_batch(2, [5, None], np.int64(7))",
        f"{SOURCES['uneven']}.bucket_by_sequence_length(lambda x: x[0, 0] // 3, [4, 6], [1, 2, 2], "
        "pad_to_bucket_boundary=True)",
    ],
)
def test_program(tensorflow, program):
    ours = eval(program, {"np": np, "lib": ingest, "D": ingest.Dataset})
    theirs = eval(program, {"np": np, "lib": tensorflow, "D": tensorflow.data.Dataset})
    assert outline(ours.element_spec) == outline(theirs.element_spec)
    if theirs.cardinality() != -2:
        assert ours.cardinality() == theirs.cardinality()
    assert exact(list(ours)) == exact([converted(tensorflow, element) for element in theirs])
