"""Parsing serialized Examples into columns."""

from __future__ import annotations

import functools
import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from ingest import kernels
from ingest.errors import InvalidArgumentError
from ingest.formats.features import Features, FixedLenFeature, RaggedFeature, VarLenFeature
from ingest.values.columns import Column, Dense, Layout, Lists, Struct, address_of
from ingest.values.composite import splits_of
from ingest.values.dtypes import STRING, Array, as_dtype, dtype_name, to_array
from ingest.values.spans import Spans
from ingest.values.specs import RaggedTensorSpec, SparseTensorSpec, Spec, TensorSpec

# By the field numbers of Feature's lists.
KINDS = {STRING: 1, np.dtype(np.float32): 2, np.dtype(np.int64): 3}
_DTYPES = {kind: dtype for dtype, kind in KINDS.items()}
_ANY_COUNT = -1


@dataclass(frozen=True, eq=False)
class _Output:
    """One result: a `shape` (with its `default`) if it is fixed, or else a `layout`."""

    name: str
    key: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...] = ()
    default: Array | None = None
    layout: Layout = "dense"

    @property
    def width(self) -> int:
        return math.prod(self.shape) if self.layout == "dense" else _ANY_COUNT

    def spec(self) -> Spec:
        if self.layout == "dense":
            return TensorSpec(self.shape, self.dtype)
        if self.layout == "sparse":
            return SparseTensorSpec([None], self.dtype)
        return RaggedTensorSpec(
            [None], self.dtype, 0, "int32" if self.layout == "ragged32" else "int64"
        )


def _output(name: str, feature: Any) -> _Output:
    if not isinstance(feature, (FixedLenFeature, VarLenFeature, RaggedFeature)):
        raise TypeError(f"expected a FixedLenFeature, VarLenFeature or RaggedFeature: {feature!r}")
    dtype = as_dtype(feature.dtype)
    if dtype not in KINDS:
        raise ValueError(f"an Example holds int64, float32 or string, not {dtype}")
    if isinstance(feature, VarLenFeature):
        return _Output(name, name, dtype, layout="sparse")
    if isinstance(feature, RaggedFeature):
        if feature.partitions:
            raise ValueError("partitions are not supported")
        layout: Layout = "ragged32" if as_dtype(feature.row_splits_dtype) == np.int32 else "ragged"
        return _Output(name, feature.value_key or name, dtype, layout=layout)
    shape = TensorSpec(feature.shape).shape
    if not shape.is_fully_defined() or 0 in shape:
        raise ValueError(f"the shape {shape} must have fixed sizes above 0; see RaggedFeature")
    default = (
        None
        if feature.default_value is None
        else _default(feature.default_value, dtype, shape.dims)
    )
    return _Output(name, name, dtype, shape.dims, default)


def _default(value: Any, dtype: np.dtype[Any], shape: tuple[int, ...]) -> Array:
    """A default as the kernel copies it."""
    array = to_array(value, wide=True).ravel()
    if (array.dtype == STRING) != (dtype == STRING) or not np.can_cast(
        array.dtype, dtype, "same_kind"
    ):
        raise ValueError(f"the default {value!r} is not {dtype_name(dtype)}")
    if array.size != math.prod(shape):
        raise ValueError(f"the default {value!r} does not have the shape {shape}")
    return _lasting_spans(tuple(array)).table if dtype == STRING else array.astype(dtype)


@functools.cache
def _lasting_spans(strings: tuple[bytes, ...]) -> Spans:
    """Never freed, since parsed columns point at default strings without owning them."""
    return Spans.of_bytes(strings)


def _allocate(dtype: np.dtype[Any], *shape: int) -> Array:
    return np.empty((*shape, 2), np.int64) if dtype == STRING else np.empty(shape, dtype)


class ExampleParser:
    """A features dict, checked and laid out for the kernel."""

    def __init__(self, features: Features) -> None:
        if not features or not hasattr(features, "items"):
            raise InvalidArgumentError("features must be a dict with at least one feature")
        self._features = dict(features)
        outputs = []
        for name, feature in features.items():
            try:
                if not isinstance(name, str):
                    raise TypeError("its name must be a str")
                outputs.append(_output(name, feature))
            except (TypeError, ValueError) as error:
                raise InvalidArgumentError(f"feature {name!r}: {error}") from None
        # TensorFlow's order of results.
        ranks = {"sparse": 0, "dense": 1}
        self._outputs = sorted(outputs, key=lambda out: (ranks.get(out.layout, 2), out.name))
        self._like = dict.fromkeys(output.name for output in self._outputs)
        self._keys = {key: number for number, key in enumerate({out.key for out in outputs})}
        # Outputs of one dtype and shape are allocated together.
        self._groups: dict[Any, list[int]] = defaultdict(list)
        for index, output in enumerate(self._outputs):
            self._groups[output.dtype, output.shape, output.width].append(index)
        self.row_bytes = sum(8 * max(output.width, 3) for output in outputs)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._features,)

    def __str__(self) -> str:
        return ", ".join(f"{out.name}: {out.spec()}" for out in self._outputs)

    def spec(self) -> dict[str, Spec]:
        return {output.name: output.spec() for output in self._outputs}

    @functools.cached_property
    def _tables(self) -> tuple[Array, Array, Spans]:
        """The kernel's hash table and outputs, and the names that the first points at."""
        names = _lasting_spans(tuple(key.encode() for key in self._keys))
        keys = np.full((1 << (8 * len(names)).bit_length(), 5), -1, np.int64)
        kernels.example.index_keys(names.table, keys)
        outputs = [
            (
                self._keys[out.key],
                KINDS[out.dtype],
                out.width,
                0 if out.default is None else address_of(out.default),
            )
            for out in self._outputs
        ]
        return keys, np.array(outputs, np.int64), names

    def parse(self, records: Spans) -> tuple[Column, InvalidArgumentError | None]:
        """The features of the records before the first that does not fit, and that one's error."""
        targets = np.empty(len(self._outputs), np.int64)
        arrays: list[Any] = [None] * len(targets)
        for (dtype, shape, width), members in self._groups.items():
            # The spare rows keep columns of 2**k rows from sharing cache sets.
            size = len(members), len(records) + 16 * (width == 1)
            block = np.empty((*size, 3), np.int64) if width < 0 else _allocate(dtype, *size, *shape)
            targets[members] = address_of(block) + block.strides[0] * np.arange(len(members))
            for index, array in zip(members, block, strict=True):
                arrays[index] = array
        records, error = self._decode(records, targets)
        count = len(records)
        columns = [
            _column(output, array[:count], records.owners)
            for output, array in zip(self._outputs, arrays, strict=True)
        ]
        return Struct(self._like, columns, count), error

    def _decode(self, records: Spans, targets: Array) -> tuple[Spans, InvalidArgumentError | None]:
        """Run the kernel. Returns the records that it decoded, rewritten where they had to be."""
        keys, outputs, _ = self._tables
        found = np.empty((len(self._keys), 3), np.int64)
        row, rewritten = 0, -1
        while True:
            row, status, index, detail = kernels.example.parse(
                records.table, row, keys, outputs, targets, found
            )
            if status == kernels.example.DONE:
                return records, None
            usual = (
                _rewrite(records, row)
                if status == kernels.example.UNUSUAL and row != rewritten
                else None
            )
            if usual is None:
                place = records.place(row)
                cause = _explain(status, self._outputs[index], detail)
                return records.slice(0, row), InvalidArgumentError(
                    f"{place}: {cause}" if place else cause
                )
            if rewritten < 0:
                records = Spans(records.table.copy(), records.owners.copy())
            records.table[row, :2], records.owners[row] = usual.table[0], usual.owners[0]
            rewritten = row


def _rewrite(records: Spans, row: int) -> Spans | None:
    """A record in the usual encoding, as protobuf reads it. None if protobuf refuses it."""
    from google.protobuf.message import DecodeError

    from ingest.formats.protos.example_pb2 import ExampleEntries

    try:
        example = ExampleEntries.FromString(records.slice(row, row + 1).rows()[0])
    except DecodeError:
        return None
    example.DiscardUnknownFields()
    for entry in example.features.entry:
        entry.key = entry.key
        entry.value.SetInParent()
    return Spans.of_bytes([example.SerializeToString()])


def _explain(status: int, output: _Output, detail: int) -> str:
    if status == kernels.example.UNUSUAL:
        return "the record is not a valid Example"
    wanted = dtype_name(output.dtype)
    start = f"feature {output.key!r}: expected"
    if status == kernels.example.WRONG_KIND:
        return f"{start} {wanted} values, but found a list of {dtype_name(_DTYPES[detail])}"
    start += f" {output.width} {wanted} value{'s' * (output.width != 1)}"
    if status == kernels.example.MISSING:
        return f"{start}, but found no such feature, or one with no kind; give it a default_value"
    return f"{start}, but found {detail}; RaggedFeature takes any number"


def _column(output: _Output, array: Array, owners: Array) -> Column:
    if output.layout != "dense":
        counts = array[:, 2]
        splits = splits_of(counts)
        values = _allocate(output.dtype, int(splits[-1]))
        kernels.example.decode_lists(array, KINDS[output.dtype], address_of(values))
        flat = Spans(values, owners.repeat(counts)) if output.dtype == STRING else Dense(values)
        return Lists(flat, splits, output.layout)
    if output.dtype != STRING:
        return Dense(array)
    if not output.shape:
        return Spans(array, owners)
    column: Column = Spans(array.reshape(-1, 2), owners.repeat(output.width))
    for size in reversed(output.shape):
        column = Lists(column, np.arange(0, len(column) + 1, size))
    return column
