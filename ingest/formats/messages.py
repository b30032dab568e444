"""One dict as a serialized Example, for which columns would cost more than they save."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ingest.errors import InvalidArgumentError
from ingest.formats import floats, logical
from ingest.formats.encoding import NO_KIND
from ingest.formats.flattening import unwritable
from ingest.formats.protos.example_pb2 import Example
from ingest.formats.shredding import store
from ingest.values.columns import Dense
from ingest.values.composite import RaggedTensor, SparseTensor
from ingest.values.dtypes import STRING, to_array
from ingest.values.spans import Spans


def serialize(element: Mapping[Any, Any], float64: floats.Float64Option) -> bytes:
    example = Example()
    example.features.SetInParent()
    try:
        _add(example.features.feature, element, float64, "")
    except UnicodeEncodeError as error:
        raise InvalidArgumentError(f"{error.object!r:.60} is not valid Unicode") from None
    return example.SerializeToString(deterministic=True)


def _add(features: Any, element: Mapping[Any, Any], float64: floats.Float64Option, at: str) -> None:
    for key, value in element.items():
        if not isinstance(key, str):
            raise InvalidArgumentError(f"a feature's name must be a str, not {key!r}")
        name, kind = at + key, type(value)
        if kind is bytes or kind is str:
            _new(features, name).bytes_list.value.append(value if kind is bytes else value.encode())
        elif kind is np.int64 or (kind is int and -(2**63) <= value < 2**63):
            _new(features, name).int64_list.value.append(value)
        elif kind is np.float32 or (isinstance(value, float) and _fits(value, float64, name)):
            _new(features, name).float_list.value.append(value)
        elif isinstance(value, Mapping):
            _add(features, value, float64, f"{name}/")
        elif getattr(getattr(value, "DESCRIPTOR", None), "name", None) == "Feature":
            _new(features, name).MergeFromString(value.SerializeToString())
        elif value is not None:
            _add_array(features, name, value, floats.mode_of(float64, name))


def _fits(value: float, float64: floats.Float64Option, name: str) -> bool:
    mode = floats.mode_of(float64, name)
    return mode == "narrow" or (mode == "error" and floats.survives(value))


def _new(features: Any, name: str) -> Any:
    if name in features:
        raise InvalidArgumentError(f"two values need the feature name {name!r}; rename one")
    return features[name]


def _add_array(features: Any, name: str, value: Any, mode: str) -> None:
    if isinstance(value, np.ma.MaskedArray):
        raise unwritable((name,), "a masked array, whose mask would be lost")
    if isinstance(value, (RaggedTensor, SparseTensor)):
        raise InvalidArgumentError(
            f"feature {name!r} is a {type(value).__name__}; write its arrays as features, or use "
            "Dataset.write"
        )
    try:
        array = to_array(value, wide=True)
    except InvalidArgumentError as error:
        raise InvalidArgumentError(f"feature {name!r}: {error}") from None
    if array.dtype.kind in "cmM":
        raise InvalidArgumentError(
            f"feature {name!r} is {array.dtype}, which an Example cannot say; turn it into "
            "numbers, or use Dataset.write, whose manifest keeps the dtype"
        )
    feature = _new(features, name)
    if array.ndim > 1:
        _new(features, name + logical.SHAPE).int64_list.value.extend(array.shape)
    if array.dtype == STRING:
        feature.bytes_list.value.extend(array.ravel().tolist())
        return
    field, (values, _, states) = store(Dense(array.ravel()), array.size, 1, mode, (name,))
    logical.check_plain_integers(name, field)
    if mode == "error":
        field.misfits.require_none(name)
    if states is not None and states[0] == NO_KIND:
        feature.SetInParent()
    elif isinstance(values, Spans):
        feature.bytes_list.value.extend(values.rows())
    else:
        numbers = feature.int64_list if values.array.dtype == np.int64 else feature.float_list
        numbers.value.extend(values.array.tolist())
