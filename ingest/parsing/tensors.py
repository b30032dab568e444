"""Arrays to and from bytes, and sparse values to arrays."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from ingest.engine.node import check_count
from ingest.errors import InvalidArgumentError
from ingest.formats.decoding import SIZE_LIMIT
from ingest.values.composite import SparseTensor
from ingest.values.dtypes import STRING, Array, as_dtype, dtype_name, filled, object_array, to_array

# For each dtype: its number, the field that may list its values, and the dtype of those.
LAYOUTS = {
    np.dtype(name): layout
    for name, layout in {
        "float32": (1, "floats", "float32"),
        "float64": (2, "doubles", "float64"),
        "int32": (3, "small_ints", "int32"),
        "uint8": (4, "small_ints", "uint8"),
        "int16": (5, "small_ints", "int16"),
        "int8": (6, "small_ints", "int8"),
        "object": (7, "strings", "object"),
        "complex64": (8, "complex64_parts", "float32"),
        "int64": (9, "int64s", "int64"),
        "bool": (10, "bools", "bool"),
        "uint16": (17, "small_ints", "uint16"),
        "complex128": (18, "complex128_parts", "float64"),
        "float16": (19, "float16_bits", "uint16"),
        "uint32": (22, "uint32s", "uint32"),
        "uint64": (23, "uint64s", "uint64"),
    }.items()
}


def one_string(value: Any, name: str) -> bytes:
    """`value` as bytes, if it is one string."""
    if type(value) is bytes:
        return value
    value = value[()] if isinstance(value, np.ndarray) and not value.ndim else value
    if not isinstance(value, (bytes, bytearray, memoryview)):
        raise InvalidArgumentError(f"{name} must be bytes, not {type(value).__name__}")
    return bytes(value)


def decode_raw(
    input_bytes: Any,
    out_type: Any,
    little_endian: bool = True,
    fixed_length: int | None = None,
    name: str | None = None,
) -> Array:
    """The numbers in each string, on a new last axis. `fixed_length` pads or cuts strings."""
    dtype = as_dtype(out_type)
    if dtype == STRING:
        raise InvalidArgumentError("out_type must be a numeric dtype")
    if type(input_bytes) is bytes and fixed_length is None:
        return _numbers(input_bytes, len(input_bytes), dtype, little_endian)
    array = to_array(input_bytes)
    if array.size and array.dtype != STRING:
        raise InvalidArgumentError(f"input_bytes must be bytes, not {array.dtype}")
    strings = array.ravel().tolist()
    if fixed_length is not None:
        size = check_count("fixed_length", fixed_length)
        strings = [string[:size].ljust(size, b"\0") for string in strings]
    else:
        size, *others = sorted(set(map(len, strings))) or [0]
        if others:
            raise InvalidArgumentError(
                f"the strings have lengths {size} and {others[-1]}; fixed_length pads them"
            )
    values = _numbers(b"".join(strings), size, dtype, little_endian)
    return values.reshape(*array.shape, size // dtype.itemsize)


def _numbers(data: bytes, size: int, dtype: np.dtype[Any], little_endian: bool) -> Array:
    """A new vector of the numbers in `data`, which is made of strings of `size` bytes."""
    if size % dtype.itemsize:
        raise InvalidArgumentError(f"{size} bytes are not a whole number of {dtype} values")
    return np.frombuffer(data, _stored(dtype, bool(little_endian))).astype(dtype)


@functools.lru_cache(64)
def _stored(dtype: np.dtype[Any], little_endian: bool) -> np.dtype[Any]:
    return dtype.newbyteorder("<" if little_endian else ">")


@functools.cache
def _protobuf() -> tuple[Any, type[Exception]]:
    """The message and its error. An import in each call would take longer than the parsing."""
    from google.protobuf.message import DecodeError

    from ingest.formats.protos.tensor_pb2 import Tensor

    return Tensor, DecodeError


def _layout(dtype: np.dtype[Any]) -> tuple[int, str, str]:
    if dtype not in LAYOUTS:
        raise InvalidArgumentError(f"a serialized tensor cannot hold {dtype}")
    return LAYOUTS[dtype]


def serialize_tensor(tensor: Any, name: str | None = None) -> bytes:
    """An array with its shape and dtype, in TensorFlow's encoding."""
    array = to_array(tensor)
    _require_fit(array.shape, array.dtype)
    message = _protobuf()[0](dtype=_layout(array.dtype.newbyteorder("="))[0])
    message.shape.SetInParent()
    for size in array.shape:
        message.shape.axis.add(size=size)
    if array.dtype == STRING:
        message.strings.extend(array.flat)
    else:
        message.content = array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()
    serialized: bytes = message.SerializeToString()
    return serialized


def parse_tensor(serialized: Any, out_type: Any, name: str | None = None) -> Any:
    """The array that `serialize_tensor` encoded, which must have the dtype `out_type`."""
    message_type, decode_error = _protobuf()
    dtype = as_dtype(out_type)
    try:
        message = message_type.FromString(one_string(serialized, "serialized"))
    except decode_error:
        raise InvalidArgumentError("the bytes are not a serialized tensor") from None
    if message.dtype != _layout(dtype)[0]:
        names = {layout[0]: dtype_name(known) for known, layout in LAYOUTS.items()}
        found = names.get(message.dtype, f"the dtype numbered {message.dtype}")
        raise InvalidArgumentError(f"expected a tensor of {dtype_name(dtype)}, but found {found}")
    shape = _checked_shape(message.shape.SerializeToString(), dtype)
    try:
        values = _values(message, dtype, shape).reshape(shape)
    except (ValueError, OverflowError) as error:
        raise InvalidArgumentError(f"the serialized tensor is malformed: {error}") from None
    return values if shape else values[()]


@functools.lru_cache(64)
def _checked_shape(serialized: bytes, dtype: np.dtype[Any]) -> tuple[int, ...]:
    stated = _protobuf()[0]().shape.FromString(serialized)
    shape = tuple(axis.size for axis in stated.axis)
    if stated.unknown_rank or min(shape, default=0) < 0:
        raise InvalidArgumentError("the serialized tensor has no definite shape")
    _require_fit(shape, dtype)
    return shape


def _require_fit(shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    if math.prod(shape) * dtype.itemsize >= SIZE_LIMIT:
        raise InvalidArgumentError(f"a tensor of shape {shape} is over the limit of 2 GiB")


def _values(message: Any, dtype: np.dtype[Any], shape: tuple[int, ...]) -> Array:
    if content := message.content:
        if dtype == STRING:
            raise ValueError("its strings are not in the list of strings")
        return np.frombuffer(content, _stored(dtype, True)).astype(dtype)
    _, field, listed_dtype = LAYOUTS[dtype]
    items = list(getattr(message, field))
    listed = object_array(items) if dtype == STRING else np.array(items, listed_dtype).view(dtype)
    count = math.prod(shape)
    if len(listed) > count:
        raise ValueError(f"its shape holds {count} values, but it lists {len(listed)}")
    # A run at the end is stored as one value.
    values = filled(count, dtype, listed[-1] if len(listed) else None)
    values[: len(listed)] = listed
    return values


def to_dense(
    sp_input: SparseTensor,
    default_value: Any = None,
    validate_indices: bool = True,
    name: str | None = None,
) -> Array:
    """A SparseTensor as an array. With `validate_indices`, an index may not come twice."""
    if not isinstance(sp_input, SparseTensor):
        raise TypeError(f"to_dense takes a SparseTensor, not {type(sp_input).__name__}")
    if _is_full_vector(sp_input):
        return sp_input.values.copy()
    dense = sp_input.to_dense(default_value)
    if validate_indices and len(sp_input.indices) > 1:
        places = np.sort(
            np.ravel_multi_index(tuple(sp_input.indices.T), dense.shape), kind="stable"
        )
        if len(repeated := places[1:][places[1:] == places[:-1]]):
            index = list(map(int, np.unravel_index(repeated[0], dense.shape)))
            raise InvalidArgumentError(f"the sparse index {index} comes more than once")
    return dense


def _is_full_vector(sparse: SparseTensor) -> bool:
    """Whether it lists every place in order, as the VarLenFeature of one record does."""
    shape = sparse.values.shape
    return (
        len(shape) == 1
        and sparse.shape == shape
        and sparse.indices.tobytes() == np.arange(shape[0], dtype=np.int64).tobytes()
    )
