"""The ways in which records become the columns of Ray's blocks. Each can be pickled."""

from __future__ import annotations

import dataclasses
import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ingest.convert.arrow import to_arrow, to_batch
from ingest.convert.examples import ExampleSource
from ingest.convert.features import FEATURE_LISTS
from ingest.convert.options import Options
from ingest.convert.schemas import conformed_batch
from ingest.errors import InvalidArgumentError
from ingest.formats import logical
from ingest.formats.example import ExampleParser, SequenceParser
from ingest.formats.features import Features
from ingest.formats.manifest import Manifest
from ingest.formats.schema import Schema
from ingest.ray.tensors import with_tensors
from ingest.values.columns import Struct
from ingest.values.spans import Spans
from ingest.values.specs import TensorSpec

Decode = Callable[[Spans], Any]
RECORD_COLUMN = "record"
_SAMPLE_ADVICE = "; full_survey=True finds the columns in every record, not in a sample"


class Decoding(ABC):
    @property
    @abstractmethod
    def names(self) -> list[str]:
        """The columns that there are to choose from."""

    @abstractmethod
    def decoder(self, columns: Sequence[str] | None) -> Decode:
        """A function from records to a table of these columns, or of all."""


class Raw(Decoding):
    @property
    def names(self) -> list[str]:
        return [RECORD_COLUMN]

    def decoder(self, columns: Sequence[str] | None) -> Decode:
        return lambda records: pa.table({RECORD_COLUMN: to_arrow(records)})


@dataclass(frozen=True)
class Parsed(Decoding):
    """By a features dict, and one for feature lists. Inferred ones must cover every record."""

    features: Features
    lists: Features
    is_inferred: bool = False

    @classmethod
    def inferred(cls, sample: Schema, columns: Sequence[str] | None) -> Parsed:
        try:
            sample.require_examples()
        except InvalidArgumentError as error:
            raise InvalidArgumentError(f"{error}; raw=True reads records as bytes") from None
        if columns is not None:  # so that a feature of mixed kinds can be left out
            known = [*sample.features, *[FEATURE_LISTS] * bool(sample.feature_lists)]
            require_columns(columns, known, _SAMPLE_ADVICE)
            sample = dataclasses.replace(
                sample,
                features={name: it for name, it in sample.features.items() if name in columns},
                feature_lists=sample.feature_lists if FEATURE_LISTS in columns else {},
            )
        return cls(*sample.specs(), is_inferred=True)

    @property
    def names(self) -> list[str]:
        return [*self.features, *[FEATURE_LISTS] * bool(self.lists)]

    def decoder(self, columns: Sequence[str] | None) -> Decode:
        names = list(columns or self.names)
        features = {name: it for name, it in self.features.items() if name in names}
        complete = self.is_inferred and columns is None
        has_lists = bool(self.lists) and FEATURE_LISTS in names
        parser = (
            SequenceParser(features, self.lists, complete)
            if has_lists
            else ExampleParser(features, complete)
        )
        specs: Any = parser.spec()
        shapes = _tensor_shapes(
            (name, spec.dtype, tuple(spec.shape))
            for name, spec in (specs[0] if has_lists else specs).items()
            if type(spec) is TensorSpec
        )

        def decode(records: Spans) -> Any:
            chunk: Any
            chunk, error = parser.parse(records)
            if error:
                raise InvalidArgumentError(f"{error}{_SAMPLE_ADVICE * self.is_inferred}")
            if has_lists:
                context, lists, _ = chunk.columns
                parts = dict(zip(context.like, context.columns, strict=True))
                chunk = Struct.of(parts | {FEATURE_LISTS: lists}, len(chunk))
            return with_tensors(to_batch(chunk).select(names), shapes)

        return decode


@dataclass(frozen=True)
class Converted(Decoding):
    """As `ingest convert` reads them: by a manifest, or by the `findings` of a full survey."""

    manifest: Manifest | None
    findings: list[Any]
    options: Options

    def _source(self, columns: Sequence[str] | None) -> ExampleSource:
        options = dataclasses.replace(self.options, columns=columns or self.options.columns)
        source = ExampleSource([], options, self.manifest)
        source.settle(self.findings)
        return source

    @functools.cached_property
    def schema(self) -> Any:
        return self._source(None).schema

    @property
    def names(self) -> list[str]:
        return list(self.schema.names)

    def decoder(self, columns: Sequence[str] | None) -> Decode:
        source = self._source(columns)
        decode, shapes = source.decoder(), _tensor_shapes(self._whole_fields())
        return lambda records: with_tensors(conformed_batch(decode(records), source.schema), shapes)

    def _whole_fields(self) -> Iterable[tuple[str, Any, tuple[Any, ...]]]:
        schema = self.manifest and self.manifest.schema
        fields: Mapping[Any, Any] = (
            dict(zip(schema.keys, schema.children, strict=True))
            if isinstance(schema, logical.Group)
            else {"value": schema}
        )
        for name, field in fields.items():
            is_whole = isinstance(field, logical.Field) and not (field.nullable or field.null_items)
            if is_whole and field.dtype not in (None, logical.STR, logical.BYTES):
                yield str(name), field.dtype, field.shape


def _tensor_shapes(
    columns: Iterable[tuple[str, Any, tuple[Any, ...]]],
) -> dict[str, tuple[int, ...]]:
    return {
        name: shape
        for name, dtype, shape in columns
        if shape and all(shape) and np.dtype(dtype).kind in "biuf"
    }


def require_columns(wanted: Sequence[str], known: Sequence[str], advice: str = "") -> None:
    for name in wanted:
        if name not in known:
            shown = ", ".join(map(repr, known[:20])) + ", ..." * (len(known) > 20)
            raise InvalidArgumentError(f"there is no column {name!r}; there are {shown}{advice}")
