"""Recognising a function that does nothing but parse its argument and arrange the results."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from ingest.formats.example import ExampleParser
from ingest.formats.parser_cache import parser_for
from ingest.ops.vectorising.sealing import StandIn, Unproven, call_sealed
from ingest.values.dtypes import STRING
from ingest.values.specs import TensorSpec, as_array_spec
from ingest.values.structure import flatten, map_structure

# The public functions that parse Examples, and whether each takes a batch.
PARSE_FUNCTIONS: dict[Callable[..., Any], bool] = {}


class ParseFunction(NamedTuple):
    """`arrangement` is the function's result, with a feature's name for each leaf."""

    parser: ExampleParser
    arrangement: Any
    takes_batches: bool

    def spec(self, records: Any) -> Any:
        """The spec of the results for elements of the spec `records`, if those are parsed."""
        ranks = (0, 1) if self.takes_batches else (0,)
        is_text = isinstance(records, TensorSpec) and records.dtype == STRING
        if not is_text or records.shape.rank not in ranks:
            return None
        specs = map_structure(self.parser.spec().get, self.arrangement)
        if not records.shape.rank:
            return map_structure(as_array_spec, specs)
        return map_structure(lambda spec: spec.batched(records.shape[0]), specs)


class _Feature(StandIn):
    def __init__(self, name: str) -> None:
        self.sealed_name = name


def _name_of(leaf: Any) -> str:
    if type(leaf) is not _Feature:
        raise Unproven
    return leaf.sealed_name


def recognise(function: Callable[..., Any]) -> ParseFunction | None:
    record = StandIn()
    calls: list[tuple[ExampleParser, bool]] = []

    def parse(takes_batches: bool, /, serialized: Any, features: Any) -> dict[str, _Feature]:
        if serialized is not record:
            raise Unproven
        parser = parser_for(ExampleParser, features)
        calls.append((parser, takes_batches))
        return {name: _Feature(name) for name in parser.spec()}

    rules = {public: functools.partial(parse, flag) for public, flag in PARSE_FUNCTIONS.items()}
    try:
        arrangement = map_structure(_name_of, call_sealed(rules, function, record))
    except Exception:  # a real error shows when the function is called for real
        return None
    names = flatten(arrangement)
    if len(calls) != 1 or not 0 < len(set(names)) == len(names):
        return None
    parser, takes_batches = calls[0]
    return ParseFunction(parser, arrangement, takes_batches)
