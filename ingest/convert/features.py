"""The features of Examples of any origin, as Arrow columns. An absent feature is a null."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from ingest.convert.arrow import string_parts, to_arrow
from ingest.convert.options import Options
from ingest.convert.schemas import is_list, leaves
from ingest.errors import InvalidArgumentError
from ingest.formats.fields import FeatureListReader, FeatureReader, Field, FieldReader
from ingest.formats.schema import FeatureSchema, Schema
from ingest.values.dtypes import STRING, Array, as_dtype
from ingest.values.spans import Spans

# The column that holds a SequenceExample's feature lists, whose names its context may also use.
FEATURE_LISTS = "feature_lists"

Key = tuple[bool, str]  # whether it is a feature list, and its name


def _is_ambiguous(feature: FeatureSchema, records: int) -> bool:
    """Whether its having no values may mean either an empty list or a null."""
    return feature.lengths.empty > 0 and feature.lengths.count < records


def _field(name: str, feature: FeatureSchema, records: int) -> Field:
    is_scalar = not feature.steps and feature.width == 1 and feature.present == records
    dtype = as_dtype(feature.dtype(name) if feature.kinds else "int64")
    return Field(name, dtype, () if is_scalar else None)


def _read(reader: FieldReader, records: Spans) -> Iterator[tuple[str, Any, Array | None]]:
    """Each field's name, its column in Arrow, and where it is present if the reader knows."""
    columns, rows, cause, present = reader.read(records)
    if cause:
        raise InvalidArgumentError(f"{records.place(rows)}: {cause}")
    for field, column in zip(reader.fields, columns, strict=True):
        yield field.key, to_arrow(column), present.get(field.key)


def _with_nulls(lists: Any, present: Array) -> Any:
    return pa.ListArray.from_arrays(lists.offsets, lists.values, mask=pa.array(~present))


class ExampleDecoder:
    """Turns the Examples that `schema` describes into batches, in which strings are binary."""

    def __init__(self, schema: Schema, options: Options) -> None:
        records = schema.records
        typed = {name: it for name, it in schema.features.items() if it.kinds}
        wanted = {name: it for name, it in typed.items() if options.wants(name)}
        # Only a reader of all features tells which are absent, and it takes longer.
        complete = any(_is_ambiguous(feature, records) for feature in wanted.values())
        features = typed if complete else wanted
        self._features = FeatureReader([_field(*it, records) for it in features.items()], complete)
        # The features that some records lack, and whether the others have one value of each.
        self._optional = {
            name: it.lengths.shortest == it.lengths.longest == 1
            for name, it in features.items()
            if it.lengths.count < records
        }
        lists = schema.feature_lists if options.wants(FEATURE_LISTS) else {}
        self._lists = FeatureListReader([_field(*it, records) for it in lists.items()], True)

    def decode(self, records: Spans) -> Any:
        columns = {}
        for name, array, present in _read(self._features, records):
            if name in self._optional and is_list(array.type):
                has_values = np.diff(array.offsets) > 0
                present = has_values if present is None else present
                is_scalar = self._optional[name]
                places = pa.array(array.offsets.to_numpy()[:-1], mask=~present)
                array = array.values.take(places) if is_scalar else _with_nulls(array, present)
            columns[name] = array
        if self._lists.fields:
            found = list(_read(self._lists, records))
            steps = [
                _with_nulls(array, present) for _, array, present in found if present is not None
            ]
            columns[FEATURE_LISTS] = pa.StructArray.from_arrays(steps, [it[0] for it in found])
        return pa.record_batch(columns or {"": pa.nulls(len(records))})


def binary_features(records: Spans, schema: Schema, known: set[Key], options: Options) -> set[Key]:
    """The features, besides those `known`, that hold bytes which are not text in `records`."""
    found = set()
    for is_steps, reader in (False, FeatureReader), (True, FeatureListReader):
        fields = [
            Field(name, STRING)
            for name, feature in (schema.feature_lists if is_steps else schema.features).items()
            if list(feature.kinds) == ["string"]
            and (is_steps, name) not in known
            and options.wants(FEATURE_LISTS if is_steps else name)
        ]
        for name, array, _ in _read(reader(fields), records) if fields else ():
            if not holds_text(array):
                found.add((is_steps, name))
    return found


def holds_text(array: Any) -> bool:
    """Whether all the bytes in `array`, if it has any, are text."""
    return all(_is_text(leaf) for leaf in leaves(array) if leaf.type == pa.binary())


def _is_text(strings: Any) -> bool:
    try:
        strings.cast(pa.string())
    except pa.ArrowInvalid:
        return False
    return bool(string_parts(strings)[0].all())  # packed numbers are often valid, but hold NULs


def wire_type(name: str, feature: FeatureSchema, is_binary: bool) -> Any:
    if not feature.kinds and not feature.steps:
        return pa.null()
    try:
        dtype = feature.dtype(name) if feature.kinds else "int64"
    except InvalidArgumentError as error:
        raise InvalidArgumentError(f"{error} (see --columns)") from None
    leaf = pa.binary() if is_binary else pa.type_for_alias(dtype)
    if feature.steps:
        return pa.list_(pa.list_(leaf))
    return leaf if feature.lengths.shortest == feature.lengths.longest == 1 else pa.list_(leaf)
