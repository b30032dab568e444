"""Taking elements apart into the features of Examples.

What is written for an element depends on no other element, so shards can be written apart from
each other, and their schemas merged afterwards.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from ingest.errors import InvalidArgumentError
from ingest.formats import floats, logical
from ingest.formats.encoding import NO_KIND, PRESENT, WireFeature
from ingest.formats.flattening import (
    Flat,
    Values,
    as_struct,
    flatten,
    spread,
    unwritable,
    without_nulls,
)
from ingest.formats.logical import Field, Group, Path, Schema, feature_name
from ingest.values.columns import Column, Dense, Objects, Struct, address_of
from ingest.values.composite import row_coordinates, splits_of
from ingest.values.dtypes import Array
from ingest.values.logical import Text
from ingest.values.spans import Spans

Features = dict[str, WireFeature]


def shred(
    column: Column, float64: floats.Float64Option, path: Path = ()
) -> tuple[Schema, Features]:
    """The schema of one or more elements, and their features. A None has no feature."""
    values, valid = without_nulls(column)
    if not len(values):
        return Field(nullable=True), {}
    schema: Schema
    if (struct := as_struct(values, path)) is None:
        schema, features = _shred_leaf(flatten(values, path), len(values), float64, path)
    elif valid is None or path:
        schema, features = _shred_struct(struct, float64, path)
    else:
        raise logical.mismatch(path, "a container", "None")
    if valid is None:
        return schema, features
    spread_out = {name: _with_gaps(feature, valid) for name, feature in features.items()}
    return replace(schema, nullable=True), spread_out


def _with_gaps(feature: WireFeature, valid: Array) -> WireFeature:
    values, splits, states = feature
    ranks = splits_of(valid)
    splits = splits[ranks] if isinstance(splits, np.ndarray) else ranks * splits
    return WireFeature(values, splits, spread(states, valid))


def _shred_struct(
    struct: Struct, float64: floats.Float64Option, path: Path
) -> tuple[Group, Features]:
    group = _group_like(struct.like, path)
    features: Features = {}
    children = []
    for key, column in zip(group.keys, struct.columns, strict=True):
        child, own = shred(column, float64, (*path, key))
        children.append(child)
        features |= own
    states: list[Any] = [feature.states for feature in features.values()]
    if path and not any(state is None for state in states):
        # Without this mark, a container of Nones would be read as None.
        is_bare = ~np.any([np.zeros(len(struct), bool), *states], axis=0)
        nothing = Dense(np.empty(0, np.int64))
        features[feature_name(path) + logical.PRESENT] = WireFeature(nothing, 0, is_bare)
    return replace(group, children=tuple(children)), features


def _group_like(like: Any, path: Path) -> Group:
    if isinstance(like, dict):
        for key in like:
            if not isinstance(key, str) and type(key) is not int:
                raise unwritable(path, f"the key {key!r}, which is neither str nor int")
        return Group("dict", tuple(like), ())
    if hasattr(like, "_fields"):
        return Group("namedtuple", like._fields, (), (type(like).__module__, type(like).__name__))
    return Group("tuple", tuple(range(len(like))), ())


def check_names(schema: Schema) -> None:
    """Raise if two columns would share a feature."""
    names = [name for name, _ in logical.leaves(schema)]
    marks = (logical.SHAPE, logical.LENGTHS, logical.NULLS, logical.INDICES, logical.PRESENT)
    seen, owners = set(), set(names)
    for name in names:
        owner, _, mark = name.rpartition("#")
        is_taken = f"#{mark}".rstrip("0123456789") in marks and (
            owner in owners or any(other.startswith(f"{owner}/") for other in names)
        )
        if name in seen or is_taken:
            raise InvalidArgumentError(f"two columns need the feature name {name!r}; rename one")
        seen.add(name)


def _shred_leaf(
    flat: Flat, count: int, float64: floats.Float64Option, path: Path
) -> tuple[Field, Features]:
    name = feature_name(path)
    extras: Features = {}
    splits = flat.splits
    if flat.valid is not None:
        item_splits = _as_splits(splits, count)
        splits = splits_of(flat.valid)[item_splits]
        places = Dense(row_coordinates(item_splits)[1][~flat.valid])
        null_splits = item_splits - splits
        extras[logical.NULLS] = WireFeature(places, null_splits, np.diff(null_splits) > 0)
    for depth, lengths in enumerate(flat.ragged):
        assert isinstance(lengths.values, Dense)
        sizes = Dense(lengths.values.array.astype(np.int64))
        extras[f"{logical.LENGTHS}{depth}"] = WireFeature(sizes, lengths.splits)
    rank, indexed = flat.shapes.shape[1], _needs_indices(flat, count)
    if indexed is not None:
        assert flat.indices is not None
        indices = Dense(flat.indices.reshape(-1))
        extras[logical.INDICES] = WireFeature(indices, flat.splits * rank, indexed)
    if rank > 1 or indexed is not None:
        shapes = Dense(np.broadcast_to(flat.shapes, (count, rank)).reshape(-1))
        extras[logical.SHAPE] = WireFeature(shapes, rank, indexed)

    field, feature = store(flat.values, splits, count, floats.mode_of(float64, name), path)
    is_even = (flat.shapes == flat.shapes[0]).all(axis=0).tolist()
    shape = [
        size if even else None for size, even in zip(flat.shapes[0].tolist(), is_even, strict=True)
    ]
    field = replace(
        field,
        shape=(*shape[:1], *[None] * len(flat.ragged), *shape[1:]),
        ragged_rank=len(flat.ragged),
        layout=flat.layout,
        indexed=indexed is not None,
        null_items=flat.valid is not None,
        empty=not len(flat.values),
    )
    return field, {name: feature, **{name + mark: extra for mark, extra in extras.items()}}


def _as_splits(splits: Array | int, count: int) -> Array:
    return splits if isinstance(splits, np.ndarray) else np.arange(count + 1) * splits


def _needs_indices(flat: Flat, count: int) -> Array | None:
    """Which elements are SparseTensors that are more than a list, if any is."""
    if flat.indices is None:
        return None
    if flat.shapes.shape[1] != 1:
        return np.ones(count, bool)
    splits = _as_splits(flat.splits, count)
    rows, places = row_coordinates(splits)
    needed: Array = flat.shapes[:, 0] != np.diff(splits)
    needed[rows[flat.indices[:, 0] != places]] = True
    return needed if needed.any() else None


def store(
    values: Values, splits: Array | int, count: int, mode: str, path: Path
) -> tuple[Field, WireFeature]:
    """Turn the values into one of the three types that an Example has."""
    states = None
    if isinstance(values, Objects):
        nothing = WireFeature(Spans.of_bytes([]), 0, np.full(count, NO_KIND))
        return Field(logical.UNTYPED), nothing
    if isinstance(values, (Spans, Text)):
        is_text = isinstance(values, Text)
        spans = values.spans if isinstance(values, Text) else values
        return Field(logical.STR if is_text else logical.BYTES), WireFeature(spans, splits)
    array = np.ascontiguousarray(values.array, values.array.dtype.newbyteorder("="))
    dtype = array.dtype
    if dtype.kind not in "biufcmM" or dtype.char in "gG":
        raise unwritable(path, f"values of dtype {dtype}")
    if dtype.kind in "mM" or dtype == np.uint64:
        bits = array.view(np.int64)
        wrapped = dtype.kind == "u" and bool((bits < 0).any())
        return Field(dtype.name, wrapped=wrapped), WireFeature(Dense(bits), splits)
    if dtype.kind in "biu":
        return Field(dtype.name), WireFeature(Dense(array.astype(np.int64, copy=False)), splits)
    if dtype.kind == "c":
        array, splits = array.view(array.real.dtype), splits * 2
    if array.dtype != np.float64:
        return Field(dtype.name), WireFeature(Dense(array.astype(np.float32, copy=False)), splits)
    if isinstance(splits, np.ndarray) or not splits:  # NumPy makes any empty list float64
        states = np.where(np.diff(_as_splits(splits, count)), PRESENT, NO_KIND)
    if mode == "exact":
        array, bounds = array.astype("<f8", copy=False), 8 * _as_splits(splits, count)
        raw = Spans.within(
            array, np.column_stack([address_of(array) + bounds[:-1], np.diff(bounds)])
        )
        return Field(dtype.name, float64="raw"), WireFeature(raw, 1, states)
    narrow = floats.narrowed(array)
    misfits = floats.find_misfits(array, narrow)
    field = Field(dtype.name, float64=misfits.restoration, misfits=misfits)
    return field, WireFeature(Dense(narrow), splits, states)
