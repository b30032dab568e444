"""Parsing Examples outside a pipeline, or inside a user's function."""

from __future__ import annotations

from typing import Any

import numpy as np

from ingest.errors import InvalidArgumentError
from ingest.formats.example import ExampleParser
from ingest.formats.features import Features
from ingest.values.spans import Spans

__all__ = ["parse_example", "parse_single_example"]


def parse_example(
    serialized: Any, features: Features, example_names: Any = None, name: str | None = None
) -> dict[str, Any]:
    """The `features` of one serialized Example, or of a vector of them as a batch."""
    is_scalar = isinstance(serialized, bytes) or getattr(serialized, "ndim", 1) == 0
    records = np.asarray(serialized, object).reshape(1) if is_scalar else serialized
    try:
        spans = Spans.of_bytes(list(records))
    except TypeError as error:
        raise InvalidArgumentError(
            f"serialized must be bytes or a vector of them: {error}"
        ) from None
    parsed, failure = ExampleParser(features).parse(spans)
    if failure:
        raise failure if is_scalar else InvalidArgumentError(f"record {len(parsed)}: {failure}")
    return parsed.rows()[0] if is_scalar else parsed.stack()  # type: ignore[no-any-return]


def parse_single_example(
    serialized: Any, features: Features, example_names: Any = None, name: str | None = None
) -> dict[str, Any]:
    """The `features` of one serialized Example."""
    if not isinstance(serialized, bytes) and getattr(serialized, "ndim", 1) != 0:
        raise InvalidArgumentError("serialized must be bytes; parse_example takes a batch")
    return parse_example(serialized, features)
