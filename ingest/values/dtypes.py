"""Dtypes, and the rules that turn Python values into arrays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from ingest.errors import InvalidArgumentError

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]

STRING = np.dtype(object)
_INT32 = np.iinfo(np.int32)


def as_dtype(dtype: Any) -> np.dtype[Any]:
    """The NumPy dtype for anything `numpy.dtype` takes. Strings are objects."""
    if dtype is None:
        raise TypeError("a dtype is required, such as 'int64', 'float32' or 'string'")
    resolved = STRING if isinstance(dtype, str) and dtype == "string" else np.dtype(dtype)
    return STRING if resolved.kind in "SUT" else resolved


def dtype_name(dtype: np.dtype[Any]) -> str:
    return "string" if dtype == STRING else dtype.name


def object_array(items: Sequence[Any]) -> Array:
    """A vector of exactly these objects, whatever NumPy would make of them."""
    return np.fromiter(items, object, len(items))


def filled(shape: Any, dtype: np.dtype[Any], value: Any = None) -> Array:
    """An array full of `value`, or of 0, False or b''."""
    if dtype != STRING:
        return np.zeros(shape, dtype) if value is None else np.full(shape, value, dtype)
    array = np.empty(shape, dtype)
    array[...] = to_array(b"" if value is None else value)
    return array


def to_array(value: Any, *, wide: bool = False) -> Array:
    """`value` as an array, by TensorFlow's rules. Arrays keep their dtype; text becomes bytes.

    Python numbers become int32 (int64 if one needs it) and float32, and so do listed NumPy
    integers. If `wide`, Python numbers become 64-bit and NumPy's keep their dtype.
    """
    if type(value) is np.ndarray and value.dtype.kind not in "OSUT":
        return value
    _refuse_masked(value)
    if not isinstance(value, (bytes, str)) and hasattr(value, "__array__"):
        array = np.asarray(value)
        if array.dtype.kind not in "OSUT":
            return array
        leaves = array.astype(object, copy=False)
    elif isinstance(value, (list, tuple)) and value and all(map(_is_numeric_array, value)):
        if len({(part.shape, part.dtype) for part in value}) > 1:
            raise InvalidArgumentError("the arrays in a list must share one shape and dtype")
        return np.array(value)
    else:
        try:
            leaves = np.array(value, dtype=object)
        except ValueError as error:
            raise InvalidArgumentError(_UNEVEN) from error
    return _typed(leaves, value, wide)


def cast_exactly(value: Any, dtype: np.dtype[Any]) -> Array:
    """`value` as a new array of `dtype`. Floats may round; any other change is an error."""
    _refuse_masked(value)
    array = to_array(value, wide=True) if dtype == STRING else np.asarray(value)
    if array.dtype == dtype or not array.size:
        return array.astype(dtype)
    if array.dtype == object and dtype != STRING:
        array = to_array(array, wide=True)
    if dtype != STRING and array.dtype.kind in ("biufc" if dtype.kind == "c" else "biuf"):
        with np.errstate(over="ignore", invalid="ignore"):
            cast = array.astype(dtype)
        is_kept = cast == array if dtype.kind in "biu" else np.isfinite(cast) == np.isfinite(array)
        if is_kept.all():
            return cast
    raise InvalidArgumentError(f"{value!r:.60} does not fit the dtype {dtype_name(dtype)}")


_UNEVEN = "the lists have uneven lengths; use a RaggedTensor or from_generator"


def _refuse_masked(value: Any) -> None:
    """NumPy would hand over the values under a mask as if they were data."""
    if isinstance(value, (list, tuple)) and value and isinstance(value[0], (np.ndarray, list)):
        for part in value:
            _refuse_masked(part)
    elif isinstance(value, np.ndarray) and hasattr(value, "mask") and np.ma.is_masked(value):
        raise InvalidArgumentError("a masked array would lose its mask; use its filled() values")


def _is_numeric_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind not in "OSUT"


def _typed(leaves: Array, value: Any, wide: bool) -> Array:
    items = leaves.ravel().tolist()
    kinds = set(map(type, items))

    def all_are(*allowed: type) -> bool:
        return all(issubclass(kind, allowed) for kind in kinds)

    if not kinds:
        empty = np.float64 if wide else np.float32
        return leaves if isinstance(value, np.ndarray) else leaves.astype(empty)
    if kinds == {bytes}:
        return leaves
    if all_are(bytes, str, bytearray):
        encoded = [item.encode() if isinstance(item, str) else bytes(item) for item in items]
        return object_array(encoded).reshape(leaves.shape)
    if all_are(bool, np.bool_):
        return leaves.astype(bool)
    if kinds & {bool, np.bool_} or not all_are(int, float, complex, np.number):
        if any(issubclass(kind, (list, tuple, np.ndarray)) for kind in kinds):
            raise InvalidArgumentError(_UNEVEN)
        names = ", ".join(sorted(kind.__name__ for kind in kinds))
        raise InvalidArgumentError(f"cannot make one array from values of type {names}")
    if not all_are(int, np.integer) and not all_are(float, np.floating):
        for item in items:
            if isinstance(item, (int, np.integer)) and not _fits_float64(int(item)):
                raise InvalidArgumentError(f"the integer {item} would be rounded among floats")
    first = value
    while isinstance(first, (list, tuple)):
        first = first[0]
    if _is_numeric_array(first) or all_are(np.number if wide else np.floating):
        return np.array(value.tolist() if isinstance(value, np.ndarray) else value)
    if all_are(int, np.integer):
        return _integers(leaves, wide)
    if not all_are(int, float, np.integer, np.floating):
        return leaves.astype(np.complex128)
    exact = leaves.astype(np.float64)
    return exact if wide or np.float64 in kinds else _narrowed(exact)


def _fits_float64(number: int) -> bool:
    return number.bit_length() < 1024 and float(number) == number


def _integers(leaves: Array, wide: bool) -> Array:
    try:
        array = leaves.astype(np.int64)
    except OverflowError as error:
        raise InvalidArgumentError("an integer does not fit int64; use a NumPy array") from error
    fits = not wide and array.min() >= _INT32.min and array.max() <= _INT32.max
    return array.astype(np.int32) if fits else array


def _narrowed(exact: Array) -> Array:
    with np.errstate(over="ignore", invalid="ignore"):
        narrow = exact.astype(np.float32)
        spoiled = (np.abs(narrow - exact) >= 0.5) | ((narrow == 0) & (exact != 0))
    if spoiled.any():
        raise InvalidArgumentError(
            f"Python floats become float32, which would turn {float(exact[spoiled][0])!r} into "
            f"{float(narrow[spoiled][0])!r}; pass a NumPy array of the dtype that you want"
        )
    return narrow
