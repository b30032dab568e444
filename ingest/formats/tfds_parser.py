"""Parsing the Examples that TensorFlow Datasets writes, into its nested elements."""

from __future__ import annotations

import math
import zlib
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np

from ingest.errors import InvalidArgumentError
from ingest.formats import fields, restoring
from ingest.formats.decoding import SIZE_LIMIT
from ingest.formats.logical import Group, Path, feature_name
from ingest.formats.parser import Parser
from ingest.formats.partitions import Misfit
from ingest.formats.tfds_features import Leaf, Shape
from ingest.values import structure
from ingest.values.columns import Column, Dense, Lists, Objects, Struct
from ingest.values.composite import RaggedTensor
from ingest.values.dtypes import STRING, Array, as_dtype, object_array
from ingest.values.spans import Spans
from ingest.values.specs import RaggedTensorSpec, Spec, TensorSpec

ImageDecoder: TypeAlias = Callable[..., Array]
Columns: TypeAlias = dict[str, Any]

_INT64 = np.dtype(np.int64)
# Decoding can make a record far larger. These stand in for unknown sizes, to keep chunks small.
_GUESSED_SIZE, _GUESSED_LENGTH = 256, 64


class TfdsParser(Parser):
    """Gives the elements that a tree from `read_features` describes."""

    def __init__(self, tree: Any, decode_image: ImageDecoder | None) -> None:
        self._tree, self._decode_image = tree, decode_image
        self._parts = _parts_of(tree, (), decode_image)
        parts = structure.flatten(self._parts)
        self._reader = fields.FeatureReader([field for part in parts for field in part.fields])
        self.row_bytes = 8 + sum(part.row_bytes for part in parts)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._tree, self._decode_image)

    def __str__(self) -> str:
        return ", ".join(f"{part.name}: {part.spec}" for part in structure.flatten(self._parts))

    def spec(self) -> Any:
        return structure.map_structure(lambda part: part.spec, self._parts)

    def _parse(self, records: Spans) -> tuple[Any, str | None]:
        read, rows, cause, _ = self._reader.read(records)
        columns = {field.key: it for field, it in zip(self._reader.fields, read, strict=True)}

        def build(part: _Tensor | _Encoded) -> Column:
            try:
                return part.build(columns)
            except Misfit as misfit:
                raise Misfit(misfit.row, f"feature {part.name!r}: {misfit.cause}") from None

        try:
            return Struct.of(structure.map_structure(build, self._parts), rows), cause
        except Misfit as misfit:
            parsed, earlier = self._parse(records.slice(0, misfit.row))
            return parsed, earlier or misfit.cause


def _parts_of(tree: Any, path: Path, decode_image: ImageDecoder | None) -> Any:
    if isinstance(tree, Group):
        pairs = zip(tree.keys, tree.children, strict=True)
        return {key: _parts_of(child, (*path, key), decode_image) for key, child in pairs}
    name = feature_name(path)
    if tree.unknown:
        raise InvalidArgumentError(
            f"feature {name!r} is a {tree.unknown}, which only its own Python class can decode; "
            "leave it out with columns=[...]"
        )
    if tree.encoding == "image" and decode_image is None:
        tree = Leaf(lengths=tree.lengths)
    if tree.encoding == "none" and tree.shape.count(None) < 2:
        return _Tensor(name, tree)
    return _Encoded(name, tree, decode_image)


def _spec(leaf: Leaf) -> Spec:
    if len(leaf.lengths) < 2:
        return TensorSpec(leaf.lengths + leaf.shape, leaf.dtype)
    shape = (None,) * len(leaf.lengths) + leaf.shape
    return RaggedTensorSpec(shape, leaf.dtype, len(leaf.lengths) - 1)


class _Tensor:
    """A leaf that is stored as its values. Sequences within sequences have row lengths too."""

    def __init__(self, name: str, leaf: Leaf) -> None:
        self.name, self.spec = name, _spec(leaf)
        self._dtype = as_dtype(leaf.dtype)
        wire = restoring.wire_dtype(self._dtype)
        depth = len(leaf.lengths) - 1
        sizes: list[Any] = [*([None] if depth > 0 else leaf.lengths), *leaf.shape]
        self._shape = tuple(sizes)
        if self._shape.count(None) > 1 or 0 in self._shape:
            raise InvalidArgumentError(
                f"feature {name!r} has the shape {self.spec.shape}, which its values do not "
                "settle; leave it out with columns=[...]"
            )
        if depth > 0:
            lengths = [f"{name}/ragged_row_lengths_{level}" for level in range(depth)]
            self.fields = [fields.Field(f"{name}/ragged_flat_values", wire)]
            self.fields += [fields.Field(key, _INT64) for key in lengths]
        elif None in self._shape:
            self.fields = [fields.Field(name, wire)]
        else:
            default = _default(self._dtype, math.prod(self._shape)) if leaf.optional else None
            self.fields = [fields.Field(name, wire, self._shape, default)]
        self.row_bytes = sum(8 * max(field.width, 3) for field in self.fields)

    def build(self, columns: Columns) -> Column:
        flat, *row_lengths = (columns[field.key] for field in self.fields)
        if None not in self._shape:
            return self._typed(flat)
        flat = Lists(self._typed(flat.values), flat.splits)
        known = tuple(size for size in self._shape if size is not None)
        rows = restoring.grouped(flat, known)
        if self._shape[0] is None:
            return restoring.nested(rows, row_lengths, "ragged") if row_lengths else rows
        before = self._shape.index(None)
        return Objects(
            [row.reshape(*known[:before], len(row), *known[before:]) for row in rows.rows()]
        )

    def _typed(self, wire: Column) -> Column:
        return Dense(restoring.cast(wire.array, self._dtype)) if isinstance(wire, Dense) else wire


def _default(dtype: np.dtype[Any], count: int) -> Array | Spans:
    """What an optional feature is when it is absent, as the kernel copies it."""
    if dtype == STRING:
        return Spans.of_bytes([b""] * count)
    least = 0 if dtype.kind == "b" else (np.finfo if dtype.kind == "f" else np.iinfo)(dtype).min
    with np.errstate(over="ignore"):
        return np.full(count, least).astype(restoring.wire_dtype(dtype))


class _Encoded:
    """A leaf with a string for each item, and with its shape if more than one size is unknown."""

    def __init__(self, name: str, leaf: Leaf, decode_image: ImageDecoder | None) -> None:
        if leaf.encoding == "none":
            raise InvalidArgumentError(f"feature {name!r} has unknown sizes but no encoding")
        self.name, self.spec = name, _spec(leaf)
        self._leaf, self._decode_image = leaf, decode_image
        self._dtype = np.dtype(leaf.dtype)
        strings = Leaf(lengths=leaf.lengths)
        self._stored = [_Tensor(name, strings)]
        if leaf.encoding != "image" and leaf.shape.count(None) > 1:
            shapes = replace(strings, dtype="int64", shape=(len(leaf.shape),))
            self._stored = [_Tensor(f"{name}/value", strings), _Tensor(f"{name}/shape", shapes)]
        self.fields = [field for part in self._stored for field in part.fields]
        self.row_bytes = (
            self._dtype.itemsize
            * math.prod(size or _GUESSED_SIZE for size in leaf.shape)
            * math.prod(length or _GUESSED_LENGTH for length in leaf.lengths)
        )

    def build(self, columns: Columns) -> Column:
        elements: list[Any] = []
        for stored in zip(*(part.build(columns).rows() for part in self._stored), strict=True):
            try:
                elements.append(self._element(*stored))
            except (ValueError, zlib.error) as error:
                raise Misfit(len(elements), str(error)) from None
        return Objects(elements)

    def _element(self, data: Any, shape: Any = None) -> Any:
        if isinstance(data, RaggedTensor):
            values = self._element(data.values, None if shape is None else shape.values)
            return RaggedTensor(values, data.row_splits)
        if isinstance(data, bytes):
            return self._item(data, self._leaf.shape if shape is None else tuple(shape))[()]
        pairs = zip(data, [None] * len(data) if shape is None else shape, strict=True)
        items = [self._element(*pair) for pair in pairs]
        if not items:
            return np.empty((0, *(size or 0 for size in self._leaf.shape)), self._dtype)
        is_even = all(first.shape == second.shape for first, second in pairwise(items))
        return np.stack(items) if is_even else object_array(items)

    def _item(self, data: bytes, shape: Shape) -> Array:
        if self._leaf.encoding == "image":
            return self._image(data)
        if self._leaf.encoding == "zlib":
            inflater = zlib.decompressobj()
            data = inflater.decompress(data, SIZE_LIMIT)
            if not inflater.eof:
                raise ValueError("its zlib stream is cut short, or over the limit of 2 GiB")
        values = np.frombuffer(data, self._dtype.newbyteorder("<")).astype(self._dtype)
        return values.reshape([-1 if size is None else size for size in shape])

    def _image(self, data: bytes) -> Array:
        assert self._decode_image is not None
        shape = self._leaf.shape
        if self._dtype == np.float32:  # the four bytes of each value are a PNG's channels
            image = self._decode_image(data, 4, expand_animations=False).view("<f4")
        else:
            image = self._decode_image(data, shape[-1], self._dtype, expand_animations=False)
        image = image[..., 0] if len(shape) == 2 else image
        if not TensorSpec(shape).shape.is_compatible_with(image.shape):
            raise ValueError(f"the image has the shape {image.shape}, not {shape}")
        return image
