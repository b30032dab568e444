"""Columns and plain data to bytes and back, without pickle.

An encoding is: the size of a JSON tree (8 bytes, little-endian), the tree, and the arrays that
it refers to, each starting at a multiple of 16 bytes. A list in the tree is a tag and its
arguments. Whoever stores an encoding adds a version and a checksum.
"""

from __future__ import annotations

import collections
import functools
import json
import math
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any, get_args

import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from ingest.errors import FailedPreconditionError
from ingest.values.columns import Column, Dense, Layout, Lists, Objects, Struct
from ingest.values.compact import LARGE_STRING_BYTES
from ingest.values.composite import RaggedTensor, SparseTensor
from ingest.values.dtypes import Array, object_array
from ingest.values.logical import Nullable, Text
from ingest.values.spans import FILE, Spans, file_name, file_number
from ingest.values.specs import (
    DatasetSpec,
    NoneTensorSpec,
    RaggedTensorSpec,
    SparseTensorSpec,
    Spec,
    TensorArraySpec,
    TensorSpec,
    is_dataset,
)
from ingest.values.tensor_array import TensorArray

_ALIGNMENT = 16
_SPECS: dict[str, Any] = {
    kind.__name__: kind
    for kind in (TensorSpec, RaggedTensorSpec, SparseTensorSpec, NoneTensorSpec, TensorArraySpec)
}
_DTYPE_CODE = re.compile(r"[<>|][biufcmMSUV]\d+(\[\w+\])?")
# Quotes inside JSON strings are escaped, so this matches nothing but a column's own tree.
_SPANS = re.compile(rb'\["Spans",\["array","\|u1",(\d+),(\d+)\],\["array","<i8",(\d+),(\d+)\]')
_SEARCHED_BYTES = 4096

Conversion = Callable[[Any], Any]


def encode(value: Any, from_dataset: Conversion | None = None) -> list[bytes | memoryview]:
    """The pieces that, joined, are the encoding of `value`. They may borrow its arrays.

    `from_dataset` gives the data that stands for a dataset. Without it, one is refused.
    """
    encoder = _Encoder(from_dataset)
    tree = json.dumps(encoder.tree(value), separators=(",", ":")).encode()
    tree += b" " * (-(8 + len(tree)) % _ALIGNMENT)
    return [len(tree).to_bytes(8, "little"), tree, *encoder.pieces]


def find_large_strings(read: Callable[[int, int], Array], size: int) -> Iterator[tuple[int, Array]]:
    """The offset and lengths of runs of large strings, in an encoding of `size` bytes.

    `read(offset, count)` may give wrong or too few bytes: the runs stay in order and in bounds.
    """
    head = read(0, min(size, _SEARCHED_BYTES)).tobytes()
    area = end = 8 + int.from_bytes(head[:8], "little")
    for match in _SPANS.finditer(head[:area]):
        start, total, lengths_start, count = map(int, match.groups())
        start, lengths_start = area + start, area + lengths_start
        is_inside = end <= start <= lengths_start - total and lengths_start + 8 * count <= size
        if is_inside and 0 < LARGE_STRING_BYTES * count <= total:
            found = read(lengths_start, 8 * count)
            lengths = np.frombuffer(found, "<i8", len(found) // 8)
            if sum(lengths.tolist()) == total and lengths.min() >= 0:
                end = start + total
                yield start, lengths


def left_out(run_bytes: int) -> int:
    """How much of a run's room is left out, so that the arrays behind it stay aligned."""
    return run_bytes - run_bytes % _ALIGNMENT


def decode(
    data: Array, strings: Mapping[int, Spans] | None = None, to_dataset: Conversion | None = None
) -> Any:
    """The value encoded in a uint8 array, which its arrays are views of.

    `strings` holds runs of `find_large_strings`, by offset, which `data` has `left_out`.
    `to_dataset` undoes the `from_dataset` of `encode`.
    Raises ValueError if `data` is not an encoding.
    """
    size = int.from_bytes(data[:8].tobytes(), "little")
    made = {offset - 8 - size: spans for offset, spans in (strings or {}).items()}
    decoder = _Decoder(data[8 + size :], made, to_dataset)
    try:
        return decoder.value(json.loads(data[8 : 8 + size].tobytes()))
    except (TypeError, LookupError, AttributeError, OverflowError, RecursionError) as error:
        raise ValueError(f"malformed encoding: {error}") from error


class _Encoder:
    def __init__(self, from_dataset: Conversion | None) -> None:
        self._from_dataset = from_dataset
        self.pieces: list[bytes | memoryview] = []
        self._size = 0

    def tree(self, value: Any) -> Any:
        if isinstance(value, (np.ndarray, np.generic)):
            return self._array(value)
        if value is None or isinstance(value, (bool, int, float, str)):
            return value
        if isinstance(value, bytes):
            return ["bytes", self._array(np.frombuffer(value, np.uint8))]
        if isinstance(value, Column):
            return self._column(value)
        if isinstance(value, RaggedTensor):
            return self._tagged("ragged", value.values, value.row_splits)
        if isinstance(value, SparseTensor):
            return self._tagged("sparse", value.indices, value.values, value.dense_shape)
        if isinstance(value, TensorArray):
            empty = np.empty(0, value.dtype)
            return self._tagged("tensor_array", empty, value.dynamic_size, list(value.arrays))
        if type(value).__name__ in _SPECS and isinstance(value, Spec):
            return self._spec(value)
        if isinstance(value, dict):
            return self._tagged("dict", list(value), list(value.values()))
        if isinstance(value, tuple) and hasattr(value, "_fields"):
            kind = type(value)
            names = kind.__module__, kind.__qualname__, list(value._fields)
            return self._tagged("namedtuple", *names, list(value))
        if isinstance(value, (tuple, list)):
            return self._tagged("tuple" if isinstance(value, tuple) else "list", *value)
        if isinstance(value, DatasetSpec):
            return self._tagged("dataset_spec", value.element_spec, value.shape.dims)
        if self._from_dataset and is_dataset(value):
            return self._tagged("dataset", self._from_dataset(value))
        raise TypeError(f"cannot store a {type(value).__name__}: it is not data")

    def _tagged(self, tag: str, *arguments: Any) -> list[Any]:
        return [tag, *map(self.tree, arguments)]

    def _array(self, value: Array | np.generic) -> list[Any]:
        array = np.asarray(value)
        if isinstance(value, (np.str_, np.bytes_)):  # an array would drop their trailing zeros
            text = str.__str__(value) if isinstance(value, str) else bytes(value)
            return self._tagged("numpy_text", text)
        if array.dtype.hasobject and array.dtype != object:
            raise TypeError(f"cannot store an array of dtype {array.dtype}")
        if array.dtype == object:
            items = array.ravel().tolist()
            is_bytes = set(map(type, items)) == {bytes}
            column = Spans.of_bytes(items) if is_bytes else Objects(items)
            return self._tagged("object_array", column, list(array.shape))
        flat = np.ascontiguousarray(array).reshape(-1)
        start = self._append([flat.view(np.uint8).data] if array.nbytes else [], array.nbytes)
        tag = "array" if isinstance(value, np.ndarray) else "scalar"
        return [tag, self._dtype(array.dtype), start, *array.shape]

    def _dtype(self, dtype: np.dtype[Any]) -> Any:
        if dtype.names is not None:
            return self.tree(dtype_to_descr(dtype))
        # The code of a dtype from another package, such as bfloat16, would be that of raw bytes.
        return f"{dtype.type.__module__}:{dtype.name}" if dtype.isbuiltin == 2 else dtype.str

    def _spec(self, spec: Spec) -> list[Any]:
        dims = None if spec.shape.dims is None else list(spec.shape.dims)
        arguments: list[Any] = [type(spec).__name__, dims, np.empty(0, spec.dtype)]
        if isinstance(spec, RaggedTensorSpec):
            arguments += [spec.ragged_rank, spec.row_splits_dtype.name]
        if isinstance(spec, TensorArraySpec):
            arguments += [spec.dynamic_size, spec.infer_shape]
        return self._tagged("spec", *arguments)

    def _column(self, column: Column) -> list[Any]:
        if isinstance(column, Dense):
            return self._tagged("Dense", column.array)
        if isinstance(column, Struct):
            return self._tagged("Struct", column.like, column.length, *column.columns)
        if isinstance(column, Lists):
            return self._tagged("Lists", column.values, column.splits, column.layout)
        if isinstance(column, Text):
            return self._tagged("Text", column.spans)
        if isinstance(column, Nullable):
            return self._tagged("Nullable", column.values, column.valid)
        if isinstance(column, Spans):
            places, names = column.table[:, FILE:].copy(), []
            if places.size:
                numbers, places[:, 0] = np.unique(places[:, 0], return_inverse=True)
                names = [file_name(number) for number in numbers]
            data = self._strings(column)
            return ["Spans", data, *map(self.tree, (column.lengths, places, *names))]
        return self._tagged("Objects", *column.rows())

    def _strings(self, column: Spans) -> list[Any]:
        """The strings end to end, as an array. Large `bytes` objects are borrowed, not copied."""
        size = int(column.lengths.sum())
        if not column.whole or size < LARGE_STRING_BYTES * len(column):
            return self._array(column.packed()[0])
        return ["array", "|u1", self._append(column.rows(), size), size]

    def _append(self, pieces: list[Any], size: int) -> int:
        """Add the bytes of one array, and return where they start."""
        start, padding = self._size, bytes(-size % _ALIGNMENT)
        self.pieces += [*pieces, padding] if padding else pieces
        self._size += size + len(padding)
        return start


class _Decoder:
    def __init__(
        self, arrays: Array, strings: Mapping[int, Spans], to_dataset: Conversion | None
    ) -> None:
        self._arrays, self._strings, self._to_dataset = arrays, strings, to_dataset
        self._gaps = [(at, left_out(int(run.lengths.sum()))) for at, run in strings.items()]

    def value(self, tree: Any) -> Any:
        if not isinstance(tree, list):
            return tree
        tag, *arguments = tree
        if tag in ("array", "scalar"):
            array = self._array(*arguments)
            return array if tag == "array" else array[()]
        if tag == "Spans":
            return self._spans(*arguments)
        if tag == "dataset" and self._to_dataset:
            return self._to_dataset(*map(self.value, arguments))
        return _BUILDERS[tag](*map(self.value, arguments))

    def _spans(self, data_tree: Any, *others: Any) -> Spans:
        lengths, places, *names = map(self.value, others)
        # An empty array may start where a run does.
        spans = self._strings.get(data_tree[2]) if self._strings and data_tree[3] else None
        if spans is None:
            data = _checked(self.value(data_tree), np.ndarray)
            spans = Spans.of_packed(data, lengths.astype(np.int64, casting="safe").ravel())
        if not places.size:
            return spans
        table = np.column_stack([spans.table, places.astype(np.int64).reshape(len(spans), 3)])
        table[:, FILE] = np.array([file_number(name) for name in names])[table[:, FILE]]
        return Spans(table, spans.owners, spans.whole)

    def _array(self, dtype_code: Any, start: int, *shape: int) -> Array:
        is_code = isinstance(dtype_code, str)
        dtype = _dtype(dtype_code) if is_code else descr_to_dtype(self.value(dtype_code))
        if dtype.hasobject or min((start, *shape)) < 0:
            raise ValueError("malformed array")
        for at, size in reversed(self._gaps):
            start -= size * (at < start)
        return np.frombuffer(self._arrays, dtype, math.prod(shape), start).reshape(shape)


@functools.lru_cache(maxsize=256)
def _dtype(code: str) -> np.dtype[Any]:
    if _DTYPE_CODE.fullmatch(code):
        return np.dtype(code)
    package, name = code.split(":")
    if name not in np.sctypeDict:
        raise FailedPreconditionError(f"this data has the dtype {name}; import {package} first")
    return np.dtype(name)


def _checked(value: Any, kind: Any) -> Any:
    if not isinstance(value, kind) or (isinstance(value, np.ndarray) and not value.ndim):
        raise ValueError(f"found a {type(value).__name__} out of place")
    return value


def _lists(values: Column, splits: Array, layout: Any) -> Lists:
    # Kernels copy by these splits, so they are checked like any offset from a file.
    splits = splits.astype(np.int64, casting="safe")
    if (
        splits.ndim != 1
        or splits[0]
        or splits[-1] != len(values)
        or (splits[1:] < splits[:-1]).any()
    ):
        raise ValueError("malformed row splits")
    if layout not in get_args(Layout):
        raise ValueError("malformed layout")
    return Lists(_checked(values, Column), splits, layout)


def _nullable(values: Column, valid: Array) -> Nullable:
    if valid.dtype != bool or valid.ndim != 1 or valid.sum() != len(_checked(values, Column)):
        raise ValueError("malformed validity mask")
    return Nullable(values, valid)


def _tensor_array(empty: Array, dynamic_size: bool, arrays: list[Any]) -> TensorArray:
    rebuilt = TensorArray(empty.dtype, 0, dynamic_size)
    rebuilt.arrays = _checked(arrays, list)
    return rebuilt


def _struct(like: Any, length: int, *columns: Column) -> Struct:
    lengths = {len(_checked(column, Column)) for column in columns} | {_checked(length, int)}
    if len(_checked(like, (tuple, dict))) != len(columns) or len(lengths) > 1 or length < 0:
        raise ValueError("malformed structure")
    return Struct(like, columns, length)


@functools.cache
def namedtuple_class(module: str, name: str, fields: tuple[str, ...]) -> Any:
    """The program's own class if it is loaded, or else one like it. Nothing is imported."""
    known = getattr(sys.modules.get(module), "__dict__", {}).get(name)
    is_tuple_class = isinstance(known, type) and issubclass(known, tuple)
    if is_tuple_class and getattr(known, "_fields", None) == fields:
        return known
    return collections.namedtuple(name.rpartition(".")[2], fields, rename=True)


_BUILDERS: dict[str, Any] = {
    "bytes": lambda array: array.tobytes(),
    "tuple": lambda *items: items,
    "list": lambda *items: list(items),
    "dict": lambda keys, values: dict(zip(keys, values, strict=True)),
    "namedtuple": lambda module, name, fields, items: namedtuple_class(
        module, name, tuple(fields)
    )._make(items),
    "object_array": lambda column, shape: object_array(column.rows()).reshape(shape),
    "ragged": RaggedTensor,
    "sparse": SparseTensor,
    "tensor_array": _tensor_array,
    "numpy_text": lambda text: (np.bytes_ if type(text) is bytes else np.str_)(text),
    "spec": lambda kind, dims, empty, *more: _SPECS[kind](dims, empty.dtype, *more),
    "dataset_spec": DatasetSpec,
    "Dense": lambda array: Dense(_checked(array, np.ndarray)),
    "Struct": _struct,
    "Lists": _lists,
    "Text": lambda spans: Text(_checked(spans, Spans)),
    "Nullable": _nullable,
    "Objects": lambda *items: Objects(list(items)),
}
