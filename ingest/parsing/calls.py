"""Running a parser on the bytes that a user passes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ingest.errors import InvalidArgumentError
from ingest.formats.parser import Parser
from ingest.ops.parse import parse_chunk
from ingest.ops.visiting import Visit, current
from ingest.values.spans import Spans

_AHEAD_BYTES = 8 << 20
# A function that makes other features on each call would parse a chunk once for each of its rows.
_MOST_PARSERS_AHEAD = 8


def is_one_record(serialized: Any) -> bool:
    return isinstance(serialized, (bytes, str)) or getattr(serialized, "ndim", 1) == 0


def run_parser(parser: Parser, serialized: Any, names: Any = None) -> Any:
    """The results for one record or a batch. `names` stand for the records in an error."""
    visit = current.visit
    results = _parse_ahead(visit, parser, serialized) if visit and names is None else None
    if results is not None:
        return results
    is_scalar = is_one_record(serialized)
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


@dataclass(slots=True)
class _Ahead:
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
        is_kept = ahead is not None or len(visit.notes) < _MOST_PARSERS_AHEAD
        stop = min(len(column), row + 1 + (_AHEAD_BYTES // parser.row_bytes if is_kept else 0))
        parsed, used, error = parse_chunk(parser, column.slice(row, stop))
        ahead = _Ahead(dict(enumerate(parsed.rows(), row)), row + used, error)
        if is_kept:
            visit.notes[parser, column] = ahead
    if ahead.error is not None and row == ahead.stop:
        raise ahead.error
    return ahead.results.pop(row, None)
