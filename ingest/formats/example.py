"""Parsing serialized Examples and SequenceExamples into columns."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from itertools import islice
from typing import Any

import numpy as np

from ingest.errors import InvalidArgumentError
from ingest.formats.features import Features
from ingest.formats.fields import FeatureListReader, FeatureReader, FieldReader
from ingest.formats.parser import Parser
from ingest.formats.partitions import Misfit
from ingest.formats.results import Result, feature_list_result, feature_result
from ingest.values.bundles import Bundled, Places
from ingest.values.columns import Column, Dense, Lists, Objects, Struct
from ingest.values.dtypes import Array
from ingest.values.spans import Spans
from ingest.values.specs import Spec, TensorSpec

_BEYOND_SPEC = ("default_value", "value_key", "index_key", "partitions")


class _Part:
    """The results that come from one of a record's two maps."""

    def __init__(
        self,
        features: Features | None,
        result_of: Callable[[str, Any], Result],
        reader: type[FieldReader],
        complete: bool,
    ) -> None:
        if not isinstance(features, Mapping | None):
            raise InvalidArgumentError(f"features must be a dict, not {type(features).__name__}")
        self.features = dict(features or {})
        results = []
        for name, feature in self.features.items():
            try:
                if not isinstance(name, str):
                    raise TypeError("its name must be a str")
                results.append((name, result_of(name, feature)))
            except (TypeError, ValueError) as error:
                raise InvalidArgumentError(f"{reader.noun} {name!r}: {error}") from None
        self.results = dict(sorted(results, key=lambda item: (item[1].rank, item[0])))
        self.padded = [name for name, out in self.results.items() if out.padding is not None]
        fields = [field for result in self.results.values() for field in result.fields]
        self.row_bytes = sum(8 * max(field.width, 3) for field in fields)
        self._reader = reader(fields, complete, bundling=reader is FeatureReader)
        # A bundled field is the only one of its result.
        owners = [index for index, out in enumerate(self.results.values()) for _ in out.fields]
        bundles = [tuple(owners[index] for index in members) for members in self._reader.bundles]
        alone = sorted(set(owners).difference(*bundles))
        self._places: Places = (*alone, *bundles)
        named = list(self.results.items())
        self._unbundled = [named[index] for index in alone]
        self._like = dict.fromkeys(self.results)
        self._builds = any(result.build for result in self.results.values())

    def __str__(self) -> str:
        def described(name: str) -> str:
            options = {key: getattr(self.features[name], key, None) for key in _BEYOND_SPEC}
            given = [
                f" {key}={item!r}"
                for key, item in options.items()
                if item is not None and np.size(item)
            ]
            return f"{name}: {self.results[name].spec}{''.join(given)}"

        return ", ".join(map(described, self.results))

    def spec(self) -> dict[str, Spec]:
        return {name: result.spec for name, result in self.results.items()}

    def parse(self, records: Spans) -> tuple[Struct, str | None]:
        columns, rows, cause, _ = self._reader.read(records)
        while True:
            try:
                built = self._build(columns)
                if self._reader.bundles:
                    return Bundled(self._like, built, self._places, rows), cause
                return Struct(self._like, built, rows), cause
            except Misfit as misfit:
                rows, cause = misfit.row, misfit.cause
                columns = [column.slice(0, rows) for column in columns]

    def _build(self, columns: list[Column]) -> list[Column]:
        if not self._builds:
            return columns
        built, unused = [], iter(columns)
        for name, result in self._unbundled:
            own = list(islice(unused, len(result.fields)))
            try:
                built.append(result.build(*own) if result.build else own[0])
            except Misfit as misfit:
                raise Misfit(misfit.row, f"{self._reader.noun} {name!r}: {misfit.cause}") from None
        return [*built, *unused]

    def batch(self, parsed: Any, splits: Array) -> Column:
        """The batches between `splits`, each padded to its longest sequence."""
        if not self.padded:
            return Lists(parsed, splits)
        columns: list[Column] = []
        for result, column in zip(self.results.values(), parsed.columns, strict=True):
            if result.padding is None:
                columns.append(Lists(column, splits))
            else:
                batches = Lists(column.values, column.splits, "ragged").batches(splits)
                columns.append(Objects([batch.to_tensor(result.padding) for batch in batches]))
        return Struct(self._like, columns, len(splits) - 1)


class ExampleParser(Parser):
    """Gives a dict of `features`. If `complete`, a record that holds anything else is an error."""

    def __init__(self, features: Features, complete: bool = False) -> None:
        self._features = _Part(features, feature_result, FeatureReader, complete)
        if not features:
            raise InvalidArgumentError("features must be a dict with at least one feature")
        self._no_lists = FeatureListReader([], complete) if complete else None
        self.row_bytes = self._features.row_bytes

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._features.features, self._no_lists is not None)

    def __str__(self) -> str:
        return str(self._features)

    def spec(self) -> dict[str, Spec]:
        return self._features.spec()

    def _parse(self, records: Spans) -> tuple[Struct, str | None]:
        parsed, cause = self._features.parse(records)
        if self._no_lists:
            _, rows, stray, _ = self._no_lists.read(records.slice(0, len(parsed)))
            if stray:
                return parsed.slice(0, rows), stray
        return parsed, cause

    def batch(self, parsed: Any, splits: Array) -> Column:
        return self._features.batch(parsed, splits)


class SequenceParser(Parser):
    """Gives three dicts: the context, the feature lists, and the lengths of the dense lists."""

    def __init__(
        self,
        context_features: Features | None,
        sequence_features: Features | None,
        complete: bool = False,
    ) -> None:
        self._context = _Part(context_features, feature_result, FeatureReader, complete)
        self._lists = _Part(sequence_features, feature_list_result, FeatureListReader, complete)
        if not (context_features or sequence_features):
            raise InvalidArgumentError("context_features and sequence_features are both empty")
        self._complete = complete
        self.row_bytes = self._context.row_bytes + self._lists.row_bytes

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._context.features, self._lists.features, self._complete)

    def __str__(self) -> str:
        return f"context [{self._context}], feature lists [{self._lists}]"

    def spec(self) -> tuple[dict[str, Spec], ...]:
        lengths: dict[str, Spec] = dict.fromkeys(self._lists.padded, TensorSpec((), np.int64))
        return self._context.spec(), self._lists.spec(), lengths

    def _parse(self, records: Spans) -> tuple[Struct, str | None]:
        context, cause = self._context.parse(records)
        lists, earlier = self._lists.parse(records.slice(0, len(context)))
        rows = len(lists)
        by_name: dict[str, Any] = dict(zip(lists.like, lists.columns, strict=True))
        lengths = Struct.of(
            {name: Dense(by_name[name].lengths()) for name in self._lists.padded}, rows
        )
        return Struct((None,) * 3, [context.slice(0, rows), lists, lengths], rows), earlier or cause

    def batch(self, parsed: Any, splits: Array) -> Column:
        context, lists, lengths = parsed.columns
        parts = [self._context.batch(context, splits), self._lists.batch(lists, splits)]
        return Struct(parsed.like, [*parts, Lists(lengths, splits)], len(splits) - 1)
