"""How the functions of this package run on a whole chunk, inside a vectorised function."""

from __future__ import annotations

from typing import Any

import numpy as np

from ingest.formats.example import ExampleParser, Parser, SequenceParser
from ingest.formats.parser_cache import parser_for
from ingest.ops.vectorising.rows import Rows, sparse_values
from ingest.ops.vectorising.rules import rule_for, stand_ins, strings_of
from ingest.ops.vectorising.sealing import Unproven
from ingest.parsing.csv import decode_csv, line_parser
from ingest.parsing.examples import (
    parse_example,
    parse_sequence_example,
    parse_single_example,
    parse_single_sequence_example,
)
from ingest.parsing.tensors import decode_raw, parse_tensor, serialize_tensor, to_dense
from ingest.values.columns import Dense, Lists
from ingest.values.composite import splits_of
from ingest.values.dtypes import as_dtype

_MOST_PARSED_BYTES = 64 << 20


def _parsed(parser: Parser, serialized: Rows) -> Any:
    records = strings_of(serialized)
    if parser.row_bytes * len(records) > _MOST_PARSED_BYTES:
        raise Unproven
    parsed, error = parser.parse(records)
    if error is not None:
        raise Unproven
    return stand_ins(parsed)


@rule_for(parse_example, parse_single_example)
def _parse_example(_: Any, serialized: Rows, features: Any, name: Any = None) -> Any:
    return _parsed(parser_for(ExampleParser, features), serialized)


@rule_for(parse_sequence_example, parse_single_sequence_example)
def _parse_sequence_example(
    function: Any, serialized: Rows, context_features: Any = None, sequence_features: Any = None
) -> Any:
    results = _parsed(parser_for(SequenceParser, context_features, sequence_features), serialized)
    return results if function is parse_sequence_example else results[:2]


@rule_for(decode_csv)
def _decode_csv(
    _: Any, records: Rows, record_defaults: Any, field_delim: str = ",", **options: Any
) -> list[Rows]:
    return list(_parsed(line_parser(record_defaults, field_delim, **options), records))


@rule_for(decode_raw)
def _decode_raw(_: Any, input_bytes: Rows, out_type: Any, little_endian: bool = True) -> Rows:
    strings, dtype = strings_of(input_bytes), as_dtype(out_type)
    counts, rests = np.divmod(strings.lengths, dtype.itemsize)
    if rests.any() or dtype.kind not in "iuf":
        raise Unproven
    stored = strings.packed()[0].view(dtype.newbyteorder("<" if little_endian else ">"))
    return Rows(Lists(Dense(stored.astype(dtype, copy=False)), splits_of(counts)))


@rule_for(parse_tensor)
def _parse_tensor(_: Any, serialized: Rows, out_type: Any) -> Rows:
    """Tensors in the usual encoding and of one shape differ only in the content at their end."""
    strings = strings_of(serialized)
    encoded = strings.slice(0, 1).rows()[0]
    first = np.asarray(parse_tensor(encoded, out_type))
    if first.dtype.kind not in "iuf" or serialize_tensor(first) != encoded:
        raise Unproven
    if (strings.lengths != len(encoded)).any():
        raise Unproven
    table = strings.packed()[0].reshape(len(strings), len(encoded))
    headers, contents = np.hsplit(table, [len(encoded) - first.nbytes])
    if (headers != headers[0]).any():
        raise Unproven
    values = contents.copy().view(first.dtype.newbyteorder("<")).astype(first.dtype, copy=False)
    return Rows(Dense(values.reshape(len(strings), *first.shape)))


@rule_for(to_dense)
def _to_dense(_: Any, sp_input: Rows, default_value: Any = None) -> Rows:
    return Rows(sparse_values(sp_input), may_be_viewed=True)
