"""Putting elements together again from the features that they were taken apart into."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ingest import kernels
from ingest.formats import fields, floats, logical, restoring
from ingest.formats.logical import Field, Group, Path, Schema, feature_name
from ingest.formats.parser import Parser
from ingest.formats.partitions import Misfit
from ingest.formats.restoring import numbers_in, require
from ingest.values.codec import namedtuple_class
from ingest.values.columns import Column, Dense, Lists, Objects, Struct
from ingest.values.composite import RaggedTensor, SparseTensor, row_coordinates, splits_of
from ingest.values.dtypes import STRING, Array
from ingest.values.logical import Nullable, Text
from ingest.values.spans import Spans
from ingest.values.specs import (
    NoneTensorSpec,
    RaggedTensorSpec,
    SparseTensorSpec,
    TensorSpec,
)
from ingest.values.structure import rebuild

_INT64 = np.dtype(np.int64)


class Assembler(Parser):
    """Gives elements of `schema`. If that is part of what was written, `whole` is all of it."""

    def __init__(self, schema: Schema, whole: Schema | None = None) -> None:
        self._schema, self._whole = schema, whole or schema
        wanted = list(_wire_fields(schema, (), nullable=False))
        self._reader = fields.FeatureReader(wanted)
        # A nullable part is None in the records that hold none of these features.
        self._signs = dict(_signs_of_nullables(self._whole, ()))
        keys = {key for signs in self._signs.values() for key in signs}
        self._presence = _Presence([fields.Field(key, _INT64) for key in keys]) if keys else None
        self.row_bytes = 8 + sum(8 * max(field.width, 3) for field in wanted)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._schema, self._whole)

    def __str__(self) -> str:
        return ", ".join(f"{name}: {field}" for name, field in logical.leaves(self._schema))

    def spec(self) -> Any:
        return _spec(self._schema)

    def _parse(self, records: Spans) -> tuple[Any, str | None]:
        columns, rows, cause, _ = self._reader.read(records)
        by_key = {field.key: it for field, it in zip(self._reader.fields, columns, strict=True)}
        try:
            present = self._presence.of(records.slice(0, rows)) if self._presence else {}
            return self._build(self._schema, (), np.arange(rows), by_key, present), cause
        except Misfit as misfit:
            parsed, earlier = self._parse(records.slice(0, misfit.row))
            return parsed, earlier or f"{misfit.cause}; the record does not match the manifest"

    def _build(
        self,
        schema: Schema,
        path: Path,
        rows: Array,
        columns: dict[str, Column],
        present: dict[str, Array],
    ) -> Column:
        """One part of the elements in `rows`, the records in which its parent is not None."""
        if isinstance(schema, Field) and schema.dtype is None:
            return Nullable(Objects([]), np.zeros(len(rows), bool))
        valid = None
        if schema.nullable:
            valid = np.any([present[key][rows] for key in self._signs[path]], axis=0)
            rows = rows[valid]
        column: Column
        if isinstance(schema, Group):
            children = [
                self._build(child, (*path, key), rows, columns, present)
                for key, child in zip(schema.keys, schema.children, strict=True)
            ]
            column = Struct(_container(schema), children, len(rows))
        else:
            name = feature_name(path)
            own = {mark: columns[name + mark] for mark in ("", *_marks(schema))}
            if len(rows) < len(own[""]):
                own = {mark: part.take(rows) for mark, part in own.items()}
            try:
                column = _leaf(schema, own)
            except Misfit as misfit:
                raise Misfit(int(rows[misfit.row]), f"feature {name!r}: {misfit.cause}") from None
        return column if valid is None else Nullable(column, valid)


class _Presence(fields.FeatureReader):
    def of(self, records: Spans) -> dict[str, Array]:
        """Which records hold each key, with a kind or without."""
        found = np.full((len(self._keys), 3), -1)
        marks = np.empty((len(self._keys), len(records)), bool)
        reached = kernels.presence.mark(records.table, self._tables[0], found, marks)
        if reached < len(records):
            raise Misfit(reached, "its encoding is not the one that ingest writes")
        return dict(zip(self._keys, marks, strict=True))


def _signs_of_nullables(schema: Schema, path: Path) -> Iterator[tuple[Path, list[str]]]:
    if schema.nullable:
        yield path, list(_signs(schema, path))
    if isinstance(schema, Group):
        for key, child in zip(schema.keys, schema.children, strict=True):
            yield from _signs_of_nullables(child, (*path, key))


def _signs(schema: Schema, path: Path) -> Iterator[str]:
    if isinstance(schema, Field):
        yield feature_name(path)
        return
    yield feature_name(path) + logical.PRESENT
    for key, child in zip(schema.keys, schema.children, strict=True):
        yield from _signs(child, (*path, key))


def _container(group: Group) -> Any:
    if group.container == "dict":
        return dict.fromkeys(group.keys)
    nones = (None,) * len(group.keys)
    if group.container == "tuple":
        return nones
    return namedtuple_class(group.name[0], group.name[1], group.keys)._make(nones)


def _dtype(field: Field) -> np.dtype[Any]:
    return STRING if field.dtype in (logical.STR, logical.BYTES) else np.dtype(field.dtype)


def _spec(schema: Schema) -> Any:
    if isinstance(schema, Group):
        return rebuild(_container(schema), map(_spec, schema.children))
    if schema.dtype is None:
        return NoneTensorSpec()
    shape, dtype = schema.shape, _dtype(schema)
    if schema.layout == "dense":
        return TensorSpec(shape, dtype)
    if schema.layout == "sparse":
        return SparseTensorSpec((None,) * len(shape), dtype)
    splits = np.int32 if schema.layout == "ragged32" else np.int64
    return RaggedTensorSpec((None, *shape[1:]), dtype, schema.ragged_rank, splits)


def _inner_shape(field: Field) -> tuple[int, ...] | None:
    """The sizes after the first axis and the ragged ones, if they say how values are grouped."""
    inner: Any = field.shape[1 + field.ragged_rank :]
    return inner if all(inner) and not field.indexed and not (inner and field.null_items) else None


def _marks(field: Field) -> list[str]:
    """The endings of the other features that a leaf is made from."""
    marks = [f"{logical.LENGTHS}{depth}" for depth in range(field.ragged_rank)]
    marks += [logical.NULLS] * field.null_items + [logical.INDICES] * field.indexed
    return marks + [logical.SHAPE] * (_inner_shape(field) is None)


def _wire_fields(schema: Schema, path: Path, nullable: bool) -> Iterator[fields.Field]:
    nullable = nullable or schema.nullable
    if isinstance(schema, Group):
        for key, child in zip(schema.keys, schema.children, strict=True):
            yield from _wire_fields(child, (*path, key), nullable)
    elif schema.dtype is not None:
        name, dtype, marks = feature_name(path), _dtype(schema), _marks(schema)
        is_plain = schema.layout == "dense" and dtype.kind != "c" and schema.float64 != "raw"
        is_fixed = is_plain and not nullable and not marks and all(schema.shape)
        shape: Any = schema.shape if is_fixed and not (dtype == STRING and schema.shape) else None
        wire = STRING if schema.float64 == "raw" else restoring.wire_dtype(dtype)
        yield fields.Field(name, wire, shape)
        yield from (fields.Field(name + mark, _INT64) for mark in marks)


def _typed(wire: Column, field: Field) -> Column:
    if isinstance(wire, Spans):
        return Text(wire) if field.dtype == logical.STR else wire
    assert isinstance(wire, Dense)
    array = wire.array
    if field.float64 == "decimal":
        array = floats.by_decimal_form(array.reshape(-1)).reshape(array.shape)
    return Dense(restoring.cast(array, _dtype(field)))


def _leaf(field: Field, own: dict[str, Any]) -> Column:
    flat = own[""]
    if not isinstance(flat, Lists):
        return _typed(flat, field)
    if field.float64 == "raw":
        assert isinstance(flat.values, Spans)
        splits = splits_of(flat.values.lengths)[flat.splits]
        require(np.diff(splits) % 8 == 0, "its bytes are not float64 values")
        flat = Lists(Dense(flat.values.packed()[0].view("<f8")), splits // 8)
    parts = 2 if _dtype(field).kind == "c" else 1
    require(flat.lengths() % parts == 0, "it holds half a complex number")
    flat = Lists(_typed(flat.values, field), flat.splits // parts)
    if field.null_items:
        flat = _with_null_items(flat, own[logical.NULLS])
    if not field.shape:
        return restoring.single(flat)
    row_lengths = [own[f"{logical.LENGTHS}{depth}"] for depth in range(field.ragged_rank)]
    inner = _inner_shape(field)
    if inner is None:
        return _one_by_one(field, flat, own, row_lengths)
    rows = restoring.nested(restoring.grouped(flat, inner), row_lengths, field.layout)
    if field.layout == "dense" and field.shape[0] is not None:
        return restoring.of_length(rows, field.shape[0])
    return rows


def _with_null_items(flat: Lists, nulls: Lists) -> Lists:
    splits = flat.splits + nulls.splits
    rows, places = row_coordinates(nulls.splits)[0], numbers_in(nulls)
    is_inside = (places >= 0) & (places < np.diff(splits)[rows])
    valid = np.ones(splits[-1], bool)
    valid[(splits[rows] + places)[is_inside]] = False
    items = Nullable(flat.values, valid)
    require(items.ranks[splits[1:]] == flat.splits[1:], "its Nones lie outside its values")
    return Lists(items, splits)


def _one_by_one(field: Field, flat: Lists, own: dict[str, Any], row_lengths: list[Lists]) -> Column:
    """Elements whose shapes differ in more than their first size, which no column holds."""
    extras = [own[logical.SHAPE], *([own[logical.INDICES]] if field.indexed else row_lengths)]
    elements: list[Any] = []
    for values, shape, *rest in zip(flat.rows(), *[it.rows() for it in extras], strict=True):
        try:
            elements.append(_element(field, values, shape.tolist(), rest))
        except ValueError as error:
            raise Misfit(len(elements), str(error)) from None
    return Objects(elements)


def _element(field: Field, values: Array, shape: list[int], rest: list[Array]) -> Any:
    if field.indexed:
        if not shape:
            return SparseTensor(np.arange(len(values)), values, [len(values)])
        return SparseTensor(rest[0], values, shape)
    if len(shape) != len(field.shape) - field.ragged_rank or min(shape) < 0:
        raise ValueError(f"{shape} is not its shape")
    first = int(rest[-1].sum()) if rest else shape[0]
    if first * math.prod(shape[1:]) != len(values):
        raise ValueError(f"its values do not fill the shape {shape}")
    element: Any = values.reshape(first, *shape[1:])
    for lengths in reversed(rest):
        splits = splits_of(lengths).astype(np.int32 if field.layout == "ragged32" else np.int64)
        element = RaggedTensor.from_row_splits(element, splits)
    return element
