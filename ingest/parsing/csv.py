"""Parsing lines of CSV inside a user's function."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ingest.formats.csv import Dialect
from ingest.formats.csv_fields import CsvParser
from ingest.formats.parser_cache import parser_for
from ingest.parsing.calls import run_parser
from ingest.values.dtypes import to_array


def decode_csv(
    records: Any,
    record_defaults: Sequence[Any],
    field_delim: str = ",",
    use_quote_delim: bool = True,
    name: str | None = None,
    na_value: str = "",
    select_cols: Sequence[int] | None = None,
) -> list[Any]:
    """The columns of one line of CSV, or of a vector of lines. See CsvDataset."""
    # The defaults 0 and 0.0 are equal, but need different parsers.
    types = [
        type(item[0] if isinstance(item, (list, tuple)) and item else item)
        for item in record_defaults
    ]
    if type(records) is not bytes and not isinstance(records, np.ndarray):
        records = to_array(records)  # text becomes bytes
    options = field_delim, use_quote_delim, na_value
    return list(
        run_parser(parser_for(_line_parser, types, record_defaults, options, select_cols), records)
    )


def _line_parser(_: Any, defaults: Sequence[Any], options: Any, selected: Any) -> CsvParser:
    delimiter, use_quotes, na_value = options
    return CsvParser(defaults, Dialect(delimiter, use_quotes), na_value, selected, None)
