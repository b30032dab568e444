"""Parsing Examples outside a pipeline, or inside a user's function."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ingest.errors import InvalidArgumentError
from ingest.formats.example import ExampleParser, Parser, SequenceParser
from ingest.formats.features import Features
from ingest.formats.parser_cache import parser_for
from ingest.ops.parse import parse_chunk
from ingest.ops.parse_functions import PARSE_FUNCTIONS
from ingest.ops.visiting import Visit, current
from ingest.values.spans import Spans

Results = dict[str, Any]
_AHEAD_BYTES = 8 << 20


def parse_example(
    serialized: Any, features: Features, example_names: Any = None, name: str | None = None
) -> Results:
    """The `features` of one serialized Example, or of a vector of them as a batch."""
    results: Results = _parse(parser_for(ExampleParser, features), serialized, example_names)
    return results


def parse_single_example(
    serialized: Any, features: Features, example_names: Any = None, name: str | None = None
) -> Results:
    """The `features` of one serialized Example."""
    if type(serialized) is not bytes:
        _require_scalar(serialized, "parse_example")
    return parse_example(serialized, features, example_names)


def parse_sequence_example(
    serialized: Any,
    context_features: Features | None = None,
    sequence_features: Features | None = None,
    example_names: Any = None,
    name: str | None = None,
) -> tuple[Results, Results, Results]:
    """The context, feature lists and lengths of one SequenceExample or of a vector of them.

    The lengths are those of each FixedLenSequenceFeature before it was padded.
    """
    parser = parser_for(SequenceParser, context_features, sequence_features)
    context, lists, lengths = _parse(parser, serialized, example_names)
    return context, lists, lengths


def parse_single_sequence_example(
    serialized: Any,
    context_features: Features | None = None,
    sequence_features: Features | None = None,
    example_name: Any = None,
    name: str | None = None,
) -> tuple[Results, Results]:
    """The context and the feature lists of one serialized SequenceExample."""
    _require_scalar(serialized, "parse_sequence_example")
    return parse_sequence_example(serialized, context_features, sequence_features, example_name)[:2]


PARSE_FUNCTIONS.update({parse_example: True, parse_single_example: False})


def _is_scalar(serialized: Any) -> bool:
    return isinstance(serialized, (bytes, str)) or getattr(serialized, "ndim", 1) == 0


def _require_scalar(serialized: Any, alternative: str) -> None:
    if not _is_scalar(serialized):
        raise InvalidArgumentError(
            f"serialized must be bytes, not {type(serialized).__name__}; "
            f"{alternative} takes a batch"
        )


def _parse(parser: Parser, serialized: Any, names: Any) -> Any:
    visit = current.visit
    results = _parse_ahead(visit, parser, serialized) if visit and names is None else None
    if results is not None:
        return results
    is_scalar = _is_scalar(serialized)
    try:
        records = Spans.of_bytes(
            list(np.array(serialized, object).flat if is_scalar else serialized)
        )
    except TypeError as error:
        message = f"serialized must be bytes or a vector of them: {error}"
        raise InvalidArgumentError(message) from None
    parsed, failure = parser.parse(records)
    if failure is None:
        return (parsed if is_scalar else parser.batch(parsed, np.array([0, len(parsed)]))).rows()[0]
    labels = () if names is None else np.ravel(names).tolist()
    if len(parsed) < len(labels):
        raise InvalidArgumentError(f"example {labels[len(parsed)]!r}: {failure}")
    raise failure if is_scalar else InvalidArgumentError(f"record {len(parsed)}: {failure}")


class _Ahead(NamedTuple):
    """The results, not yet handed out, for rows up to `stop`, and the error of that row."""

    results: dict[int, Any]
    stop: int
    error: Exception | None


def _parse_ahead(visit: Visit, parser: Parser, serialized: Any) -> Any:
    """The results for a pipeline's current element, parsed together with those that follow it."""
    place = visit.locate(serialized)
    if place is None:
        return None
    column, row = place
    ahead = visit.notes.get((parser, column))
    if ahead is None or row >= ahead.stop + (ahead.error is not None):
        stop = min(len(column), row + 1 + _AHEAD_BYTES // parser.row_bytes)
        parsed, used, error = parse_chunk(parser, column.slice(row, stop))
        ahead = _Ahead(dict(enumerate(parsed.rows(), row)), row + used, error)
        visit.notes[parser, column] = ahead
    if row == ahead.stop:
        raise ahead.error
    return ahead.results.pop(row, None)
