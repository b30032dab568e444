"""Turning what a user's function returns into an element."""

from __future__ import annotations

from typing import Any

import numpy as np

from ingest.values.composite import RaggedTensor, SparseTensor
from ingest.values.dtypes import STRING, Array, object_array, to_array
from ingest.values.specs import is_dataset
from ingest.values.structure import children, flatten, is_nested, outline, rebuild, same_container
from ingest.values.tensor_array import TensorArray

COMPOSITES = (RaggedTensor, SparseTensor, TensorArray)
IMMUTABLE = frozenset({bytes, type(None), *(np.dtype(code).type for code in "?bhilqBHILQefdFDMm")})
_FIXED_CELLS = IMMUTABLE | {str}


def to_element(result: Any, source: Any = None) -> Any:
    """`result` as an element that shares no array with the function that made it.

    Python numbers become 64-bit. `str` becomes bytes, as in TensorFlow, unless the element that
    it was made from, `source`, holds `str`. Objects that are not data pass through.
    """
    kind = type(result)
    if kind is tuple or kind is list:  # at the top, TensorFlow takes a list for a tuple
        return tuple(
            [item if type(item) in IMMUTABLE else _convert(item, source) for item in result]
        )
    return result if kind in IMMUTABLE else _convert(result, source)


def next_state(result: Any, state: Any, source: Any) -> Any:
    """`result` as the state that follows `state` in a scan or a reduction."""
    if type(result) is list:
        result = tuple(result) if isinstance(state, tuple) else to_array(result, wide=True)
    if is_nested(state) != is_nested(result) or (
        is_nested(state) and not same_container(state, result)
    ):
        raise TypeError(f"the state changed its structure: {outline(state)} to {outline(result)}")
    return to_element(result, source)


def _convert(value: Any, source: Any) -> Any:
    kind = type(value)
    if kind is np.ndarray and value.dtype.kind not in "OSUT":
        return value.copy() if value.ndim else value[()]
    if isinstance(value, dict):
        converted = value.copy() if kind is dict else dict(value.items())
        if not IMMUTABLE.issuperset(map(type, value.values())):
            for key, item in value.items():
                if type(item) not in IMMUTABLE:
                    converted[key] = _convert(item, source)
        return converted
    if isinstance(value, tuple):
        return rebuild(value, to_element(tuple(value), source))
    if kind is float:
        return np.float64(value)
    if kind is bool:
        return np.bool_(value)
    if kind is int and -(2**63) <= value < 2**63:
        return np.int64(value)
    if isinstance(value, COMPOSITES):
        return value.copy()
    if isinstance(value, (str, list, np.ndarray)) and _holds_text(source) and _holds_text(value):
        return np.array(value, dtype=object)[()]
    if isinstance(value, np.ndarray) and value.dtype == STRING and not _holds_text(value):
        return value.copy()[()]
    if isinstance(value, (int, float, complex, str, bytes, bytearray, list, np.ndarray)):
        return to_array(value, wide=True).copy()[()]
    return value


def source_value(value: Any) -> Any:
    """A leaf as a source keeps it: a copy, so that later changes to the original do not show."""
    if type(value) is np.ndarray and value.dtype.kind not in "OSUT":
        return _convert(value, None)
    if value is None or is_dataset(value):
        return value
    if isinstance(value, COMPOSITES):
        return value.copy()
    if isinstance(value, list) and value and all(map(is_dataset, value)):
        return object_array(value)
    array = to_array(value)
    is_fixed = isinstance(value, (np.memmap, list))
    return (array if is_fixed else array.copy())[()]


def _holds_text(value: Any) -> bool:
    for leaf in flatten(value):
        if isinstance(leaf, RaggedTensor):
            leaf = leaf.flat_values
        while isinstance(leaf, list) and leaf:
            leaf = leaf[0]
        if isinstance(leaf, np.ndarray) and leaf.size:
            leaf = leaf.flat[0]
        if isinstance(leaf, str):
            return True
    return False


def copy_element(element: Any) -> Any:
    if is_nested(element):
        return rebuild(element, [copy_element(child) for child in children(element)])
    if isinstance(element, np.ndarray):
        return with_own_cells(element.copy())
    if type(element) is list:
        return list(map(copy_element, element))
    return element.copy() if isinstance(element, COMPOSITES) else element


def with_own_cells(array: Array) -> Array:
    """`array` or, if it holds objects that can be changed, an array of copies of them."""
    if array.dtype != STRING or _FIXED_CELLS.issuperset(map(type, array.flat)):
        return array
    return object_array(list(map(copy_element, array.flat))).reshape(array.shape)


def element_bytes(element: Any) -> int:
    """About how much memory `element` takes."""
    if isinstance(element, np.ndarray):
        if element.dtype.kind != "O" or not element.size:
            return element.nbytes + 32
        sample = element.flat[:: max(1, element.size // 8)]
        return element.size * sum(map(element_bytes, sample)) // len(sample)
    if isinstance(element, (bytes, str)):
        return len(element) + 40
    if isinstance(element, np.generic):
        return 40
    if is_nested(element):
        return sum(map(element_bytes, children(element)))
    return int(getattr(element, "nbytes", 0)) + 32
