"""What to say about a TensorFlow name that is not here."""

from __future__ import annotations

from collections.abc import Callable
from typing import NoReturn

import numpy as np

_TODAYS_NAMES = {
    "contrib": "tf.data and tf.data.experimental",
    "python_io": "tf.io.TFRecordWriter and tf.data.TFRecordDataset",
    "tf_record_iterator": "tf.data.TFRecordDataset",
    "parse_example": "tf.io.parse_example",
    "parse_single_example": "tf.io.parse_single_example",
    "parse_single_sequence_example": "tf.io.parse_single_sequence_example",
    "FixedLenFeature": "tf.io.FixedLenFeature",
    "FixedLenSequenceFeature": "tf.io.FixedLenSequenceFeature",
    "VarLenFeature": "tf.io.VarLenFeature",
    "decode_raw": "tf.io.decode_raw",
    "read_file": "tf.io.read_file",
    "sparse_tensor_to_dense": "tf.sparse.to_dense",
    "set_random_seed": "tf.random.set_seed",
    "decode_csv": "tf.io.decode_csv",
    "make_csv_dataset": "tf.data.experimental.CsvDataset",
    "gfile": "fsspec, or Dataset.list_files and tf.io.read_file",
    "matching_files": "Dataset.list_files",
    "strings": "the methods of bytes, such as split",
    "convert_to_tensor": "tf.constant or numpy.asarray",
    "placeholder": "the values themselves, and a new dataset for new values",
    "Tensor": "numpy.ndarray",
    "resize": "Pillow",
    **dict.fromkeys(
        ("function", "py_func", "py_function", "numpy_function"), "the function itself"
    ),
}
_NUMPY_NAMES = {
    "cast": "ndarray.astype",
    "concat": "concatenate",
    "clip_by_value": "clip",
    "gather": "take",
    "one_hot": "eye(depth)[indices]",
    "range": "arange",
    "random_uniform": "random.default_rng().uniform",
    "random_normal": "random.default_rng().normal",
    "fill": "full",
}


def missing_names(module: str) -> Callable[[str], NoReturn]:
    """A `__getattr__` for the module of this name."""
    path = module.removeprefix("ingest.")

    def explain(name: str) -> NoReturn:
        raise AttributeError(f"ingest has no {path}.{name}; {_advice(path, name)}")

    return explain


def _advice(path: str, name: str) -> str:
    if name in _TODAYS_NAMES:
        return f"use {_TODAYS_NAMES[name]}"
    if path.startswith(("tf.data", "tf.io", "tf.train", "tf.errors")):
        return "docs/migrating.md lists what there is of TensorFlow"
    bare = f"random_{name}" if path == "tf.random" else name.removeprefix("reduce_")
    equivalent = _NUMPY_NAMES.get(bare, bare if bare in np.__all__ else None)
    suggestion = f"use numpy.{equivalent}" if equivalent else "use NumPy"
    return f"elements are NumPy values and functions are plain Python, so {suggestion}"
