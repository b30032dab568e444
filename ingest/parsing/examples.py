"""Parsing Examples outside a pipeline, or inside a user's function."""

from __future__ import annotations

from typing import Any

from ingest.errors import InvalidArgumentError
from ingest.formats.example import ExampleParser, SequenceParser
from ingest.formats.features import Features
from ingest.formats.parser_cache import parser_for
from ingest.ops.parse_functions import PARSE_FUNCTIONS
from ingest.parsing.calls import is_one_record, run_parser

Results = dict[str, Any]


def parse_example(
    serialized: Any, features: Features, example_names: Any = None, name: str | None = None
) -> Results:
    """The `features` of one serialized Example, or of a vector of them as a batch."""
    results: Results = run_parser(parser_for(ExampleParser, features), serialized, example_names)
    return results


def parse_single_example(
    serialized: Any, features: Features, example_names: Any = None, name: str | None = None
) -> Results:
    """The `features` of one serialized Example."""
    if type(serialized) is not bytes:
        _require_scalar(serialized, "parse_example")
    results: Results = run_parser(parser_for(ExampleParser, features), serialized, example_names)
    return results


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
    context, lists, lengths = run_parser(parser, serialized, example_names)
    return context, lists, lengths


def parse_single_sequence_example(
    serialized: Any,
    context_features: Features | None = None,
    sequence_features: Features | None = None,
    example_name: Any = None,
    name: str | None = None,
) -> tuple[Results, Results]:
    """The context and the feature lists of one serialized SequenceExample."""
    if type(serialized) is not bytes:
        _require_scalar(serialized, "parse_sequence_example")
    return parse_sequence_example(serialized, context_features, sequence_features, example_name)[:2]


PARSE_FUNCTIONS.update({parse_example: True, parse_single_example: False})


def _require_scalar(serialized: Any, alternative: str) -> None:
    if not is_one_record(serialized):
        raise InvalidArgumentError(
            f"serialized must be bytes, not {type(serialized).__name__}; "
            f"{alternative} takes a batch"
        )
