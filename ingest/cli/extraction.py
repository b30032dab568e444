"""The values of a bytes feature, each with a file name that is safe anywhere."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ingest.cli.contents import IMAGES, UNKNOWN, as_text, content_of
from ingest.errors import InvalidArgumentError, OpError
from ingest.formats.survey import as_example
from ingest.values.spans import Spans

# All but letters, digits, hyphens and decimal points.
_UNSAFE = re.compile(r"(?:(?!(?<=\d)\.\d)[^\w-])+")
# At four bytes a character, a name stays under the usual limit of 255 bytes.
_LONGEST_LABEL = 48
_SAMPLE_RECORDS, _SAMPLE_BYTES = 100, 32 << 20
_LISTED_NAMES = 20


class Item(NamedTuple):
    """`position` is the record's number, then a step and an index where there are several."""

    value: bytes
    position: tuple[int, ...]
    label: str

    def caption(self) -> str:
        return "-".join(map(str, self.position)) + f": {self.label}" * bool(self.label)

    def file_name(self) -> str:
        """Unique by the position alone, and never more than one part of a path."""
        record, *within = self.position
        parts = [f"{record:08}", *(f"{index:04}" for index in within)]
        content = content_of(self.value)
        is_text = content == UNKNOWN and as_text(self.value) is not None
        stem = "-".join(parts) + f"_{self.label}" * bool(self.label)
        return stem + (".txt" if is_text else content.suffix)


def whole_records(chunks: Iterable[Spans], first: int) -> Iterator[Item]:
    records = itertools.chain.from_iterable(chunk.rows() for chunk in chunks)
    return (Item(record, (number,), "") for number, record in enumerate(records, first))


def feature_values(
    chunks: Iterable[Spans], first: int, feature: str | None, label: str | None
) -> Iterator[Item]:
    """The values of `feature`, or with None of the one feature that is plainly meant."""
    examples = _examples(chunks)
    sample, error = _sample(examples)
    if not sample:
        raise error or InvalidArgumentError("there are no records to extract from")
    choices = _bytes_features(example for example, _ in sample)
    feature = _choose(choices) if feature is None else feature
    if label is not None and not any(label in example.context.feature for example, _ in sample):
        raise InvalidArgumentError(f"the first {len(sample)} records have no feature {label!r}")
    is_found = False
    for number, (example, place) in enumerate(itertools.chain(sample, examples), first):
        text = _label(example, label)
        for step, held in _lists_in(example, feature):
            if (kind := held.WhichOneof("kind")) not in ("bytes_list", None):
                raise InvalidArgumentError(
                    f"{place}: {feature!r} is a {kind}, not bytes; {_offer(choices)}"
                )
            values = held.bytes_list.value
            for index, value in enumerate(values):
                is_found = True
                yield Item(value, (number, *step, *[index] * (len(values) > 1)), text)
    if error:
        raise error
    if not is_found:
        raise InvalidArgumentError(f"no record has a value for {feature!r}; {_offer(choices)}")


def _examples(chunks: Iterable[Spans]) -> Iterator[tuple[Any, str | None]]:
    for chunk in chunks:
        for row, record in enumerate(chunk.rows()):
            if (example := as_example(record)) is None:
                raise InvalidArgumentError(
                    f"{chunk.place(row)}: the record is not an Example; --records saves it whole"
                )
            yield example, chunk.place(row)


def _sample(examples: Iterator[Any]) -> tuple[list[Any], OpError | None]:
    """The first examples, and the error that ended them, which has to wait for its turn."""
    sample, size = [], 0
    try:
        for example, place in itertools.islice(examples, _SAMPLE_RECORDS):
            sample.append((example, place))
            if (size := size + example.ByteSize()) > _SAMPLE_BYTES:
                break
    except OpError as error:
        return sample, error
    return sample, None


def _lists_in(example: Any, name: str) -> Iterator[tuple[tuple[int, ...], Any]]:
    """The Features under `name`, each with its step if it is in a feature list."""
    if name in example.feature_lists.feature_list:
        steps = example.feature_lists.feature_list[name].feature
        yield from (((step,), held) for step, held in enumerate(steps))
    elif name in example.context.feature:
        yield (), example.context.feature[name]


def _bytes_features(examples: Iterable[Any]) -> dict[str, bool]:
    """The features that hold bytes, and whether each one's first value is an image."""
    found = {}
    for example in examples:
        for name in (*example.context.feature, *example.feature_lists.feature_list):
            for _, held in _lists_in(example, name):
                if name not in found and held.bytes_list.value:
                    found[name] = content_of(held.bytes_list.value[0]) in IMAGES
    return found


def _choose(choices: dict[str, bool]) -> str:
    likely = [name for name, is_image in choices.items() if is_image] or list(choices)
    if len(likely) != 1:
        raise InvalidArgumentError(f"name a --feature; {_offer(choices)}")
    return likely[0]


def _offer(choices: Iterable[str]) -> str:
    names = sorted(choices)
    if not names:
        return "the first records have no bytes features"
    more = ", ..." * (len(names) > _LISTED_NAMES)
    return f"the bytes features are {', '.join(map(repr, names[:_LISTED_NAMES]))}{more}"


def _label(example: Any, name: str | None) -> str:
    if name is None or name not in example.context.feature:
        return ""
    held = example.context.feature[name]
    values = [
        *(value.decode(errors="replace") for value in held.bytes_list.value),
        *np.array(held.float_list.value, np.float32),
        *held.int64_list.value,
    ]
    return _UNSAFE.sub("_", " ".join(map(str, values))).strip("_")[:_LONGEST_LABEL]
