"""What a set of records holds, and the features that parse all of it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias, TypeVar

from ingest.errors import InvalidArgumentError
from ingest.formats.features import FixedLenFeature, RaggedFeature

RecordKind: TypeAlias = Literal[
    "example", "sequence_example", "protobuf", "bytes", "mixed", "empty"
]
# By the field numbers of Feature's lists.
DTYPE_NAMES = {1: "string", 2: "float32", 3: "int64"}


@dataclass(frozen=True)
class Lengths:
    """The lengths of `count` lists, of which `empty` have none of the `total` items."""

    count: int = 0
    empty: int = 0
    total: int = 0
    shortest: int = 0
    longest: int = 0

    def __add__(self, other: Lengths) -> Lengths:
        if not self.count or not other.count:
            return self if self.count else other
        return Lengths(
            self.count + other.count,
            self.empty + other.empty,
            self.total + other.total,
            min(self.shortest, other.shortest),
            max(self.longest, other.longest),
        )


@dataclass(frozen=True)
class FeatureSchema:
    """One feature: its lists of values by dtype name, and how often it is there with no kind.

    For a feature list these count steps, and `steps` has the number of steps in each record.
    """

    kinds: Mapping[str, Lengths] = field(default_factory=dict)
    kindless: int = 0
    steps: Lengths | None = None

    def __add__(self, other: FeatureSchema) -> FeatureSchema:
        steps = self.steps + other.steps if self.steps and other.steps else None
        return FeatureSchema(
            _merged(self.kinds, other.kinds), self.kindless + other.kindless, steps
        )

    @property
    def lengths(self) -> Lengths:
        """Of all the lists that have a kind."""
        return sum(self.kinds.values(), Lengths())

    @property
    def present(self) -> int:
        """The number of records that have the key, with or without values."""
        return self.steps.count if self.steps else self.lengths.count + self.kindless

    @property
    def width(self) -> int | None:
        """The number of values, if it is the same wherever the key is and is not 0."""
        lengths = self.lengths
        is_fixed = not self.kindless and 0 < lengths.shortest == lengths.longest
        return lengths.longest if is_fixed else None

    def dtype(self, name: str) -> str:
        """The one dtype that it has."""
        if len(self.kinds) > 1:
            unit = "steps" if self.steps else "records"
            found = " and ".join(f"{kind} in {n.count:,}" for kind, n in self.kinds.items())
            raise InvalidArgumentError(
                f"feature {name!r} is {found} of the {unit}, so no one dtype parses it; "
                "leave it out of the features, or read the files that differ separately"
            )
        return next(iter(self.kinds))


@dataclass(frozen=True)
class Schema:
    """What `records` records hold. Schemas of separate records add up with `+`.

    Of the records, `protobuf` are messages of another type and `raw` are no protobuf at all;
    `foreign_place` is where the first of either was read.
    """

    records: int = 0
    features: Mapping[str, FeatureSchema] = field(default_factory=dict)
    feature_lists: Mapping[str, FeatureSchema] = field(default_factory=dict)
    protobuf: int = 0
    raw: int = 0
    foreign_place: str | None = None

    def __add__(self, other: Schema) -> Schema:
        return Schema(
            self.records + other.records,
            _merged(self.features, other.features),
            _merged(self.feature_lists, other.feature_lists),
            self.protobuf + other.protobuf,
            self.raw + other.raw,
            self.foreign_place or other.foreign_place,
        )

    @property
    def examples(self) -> int:
        return self.records - self.protobuf - self.raw

    @property
    def kind(self) -> RecordKind:
        if self.examples == self.records:
            if self.feature_lists:
                return "sequence_example"
            return "example" if self.records else "empty"
        if self.features or self.feature_lists:
            return "mixed"
        return "bytes" if self.raw else "protobuf"

    def require_examples(self) -> None:
        """Raise unless there are records, and all of them are Examples or SequenceExamples."""
        if not self.records:
            raise InvalidArgumentError("there are no records to infer features from")
        if self.examples == self.records:
            return
        what = "raw bytes" if self.raw else "protobuf messages of another type"
        if self.kind == "mixed":
            cause = (
                f"found {what} among the Examples ({self.records - self.examples:,} of "
                f"{self.records:,} records); leave out the files that hold them"
            )
        else:
            cause = f"the records are {what}, not Examples; `ingest head` shows what they hold"
        raise InvalidArgumentError(
            f"{self.foreign_place}: {cause}" if self.foreign_place else cause
        )

    def specs(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """The features and the sequence features that parse every record and lose no value.

        A key that never has a kind has no values either, and is left out.
        """
        self.require_examples()
        features = {
            name: self._spec(name, feature)
            for name, feature in self.features.items()
            if feature.kinds
        }
        # Ragged, so that a batch has no padding to be mistaken for steps.
        lists = {
            name: RaggedFeature(feature.dtype(name))
            for name, feature in self.feature_lists.items()
            if feature.kinds
        }
        if not features and not lists:
            raise InvalidArgumentError(f"none of the {self.records:,} records has a value to parse")
        return features, lists

    def _spec(self, name: str, feature: FeatureSchema) -> Any:
        if feature.width and feature.present == self.records:
            shape = [] if feature.width == 1 else [feature.width]
            return FixedLenFeature(shape, feature.dtype(name))
        return RaggedFeature(feature.dtype(name))


_Part = TypeVar("_Part", Lengths, FeatureSchema)


def _merged(first: Mapping[str, _Part], second: Mapping[str, _Part]) -> dict[str, _Part]:
    merged = dict(first)
    for name, part in second.items():
        merged[name] = merged[name] + part if name in merged else part
    return dict(sorted(merged.items()))
