"""Parsers for the features that a function passes, or builds anew, on each of its calls."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from math import copysign
from typing import Any, TypeVar

import numpy as np

from ingest.formats.parser import Parser

Kind = TypeVar("Kind", bound=Parser)
_MOST_PARSERS = 128
# For each kind, the newest first. A search beats a hash: unequal features soon differ.
_parsers: dict[Any, tuple[tuple[Any, Any], ...]] = {}


def parser_for(kind: Callable[..., Kind], *features: Any) -> Kind:
    """`kind(*features)`, or the parser that equal features gave before."""
    entries = _parsers.get(kind, ())
    for known, parser in entries:
        try:
            if known == features:
                return parser  # type: ignore[no-any-return]
        except (TypeError, ValueError):  # there is an array where a list was
            continue
    parser = kind(*features)
    _parsers[kind] = ((_snapshot(features), parser), *entries[: _MOST_PARSERS - 1])
    return parser


def _snapshot(value: Any) -> Any:
    """A copy that is equal to `value` for as long as nothing in that is changed."""
    if isinstance(value, Mapping):
        return {key: _snapshot(item) for key, item in value.items()}
    if isinstance(value, (tuple, list)):
        items = [_snapshot(item) for item in value]
        return items if isinstance(value, list) else tuple(items)
    if isinstance(value, (int, float, np.number)) and type(value) is not bool and value == 0:
        return _SameZero(value)
    is_nan = isinstance(value, (float, np.floating)) and np.isnan(value)
    return _SameArray(value) if is_nan or isinstance(value, np.ndarray) else value


class _SameZero:
    """As a default, -0.0 is not 0.0."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def __eq__(self, other: Any) -> bool:
        ours = self._value
        return other is ours or (other == 0 and copysign(1, other) == copysign(1, ours))


class _SameArray:
    """Stands for a value whose own `==` does not say whether it is the same."""

    def __init__(self, value: Any) -> None:
        self._array = np.array(value)

    def __eq__(self, other: object) -> bool:
        ours, theirs = self._array, np.asarray(other)
        same_layout = (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        return same_layout and ours.tobytes() == theirs.tobytes()
