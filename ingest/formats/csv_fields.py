"""Parsing CSV records into typed columns."""

from __future__ import annotations

import bisect
import functools
import operator
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ingest import kernels
from ingest.errors import InvalidArgumentError
from ingest.extras import require
from ingest.formats.csv import Dialect, as_bytes
from ingest.formats.parser import Parser
from ingest.formats.partitions import first_true
from ingest.values.columns import Column, Dense, Struct, address_of
from ingest.values.composite import splits_of
from ingest.values.dtypes import STRING, Array, as_dtype, dtype_name, to_array
from ingest.values.spans import LENGTH, RECORD, Spans, owned_by
from ingest.values.specs import TensorSpec

_DTYPE_NAMES = ("int32", "int64", "float32", "float64", "string")


class _Column(NamedTuple):
    """The field with this `number`. `default` is the text that stands in for a missing value."""

    number: int
    dtype: np.dtype[Any]
    default: bytes | None


class _Group(NamedTuple):
    """One column of strings, or all the columns of a type of number, which are converted together.

    `start` counts the columns of the groups before it.
    """

    dtype: np.dtype[Any]
    start: int
    members: list[int]


def _column(number: int, default: Any) -> _Column:
    is_name = isinstance(default, str) and default in _DTYPE_NAMES
    is_dtype = is_name or isinstance(default, (type, np.dtype))
    values = np.empty(0, as_dtype(default)) if is_dtype else to_array(default)
    if dtype_name(values.dtype) not in _DTYPE_NAMES or values.size > 1 or values.ndim > 1:
        raise InvalidArgumentError(
            f"a record default is a dtype or one value, of {', '.join(_DTYPE_NAMES)}: {default!r}"
        )
    if not values.size:
        return _Column(number, values.dtype, None)
    value = values.item()
    return _Column(number, values.dtype, value if values.dtype == STRING else repr(value).encode())


def _field_numbers(name: str, given: Any) -> list[int]:
    numbers = [] if given is None else list(map(operator.index, given))
    if any(later <= earlier for earlier, later in pairwise([-1, *numbers])):
        raise InvalidArgumentError(f"{name} must be field numbers that rise from 0 on: {numbers}")
    return numbers


class CsvParser(Parser):
    """Gives a tuple with a value for each of `record_defaults`."""

    def __init__(
        self,
        record_defaults: Sequence[Any],
        dialect: Dialect,
        na_value: str | bytes,
        select_cols: Any,
        exclude_cols: Any,
    ) -> None:
        if isinstance(record_defaults, (str, bytes, dict)) or not len(record_defaults):
            raise InvalidArgumentError("record_defaults must list a dtype or value for each column")
        selected = _field_numbers("select_cols", select_cols)
        excluded = _field_numbers("exclude_cols", exclude_cols)
        count = len(record_defaults)
        if selected and excluded:
            raise InvalidArgumentError("pass select_cols or exclude_cols, not both")
        if selected and len(selected) != count:
            raise InvalidArgumentError(
                f"select_cols must name {count} fields, one for each default"
            )
        self._width = -1 if selected else count + len(excluded)
        if excluded and excluded[-1] >= self._width:
            raise InvalidArgumentError(f"exclude_cols must lie among the {self._width} fields")
        numbers = selected or sorted(set(range(self._width)).difference(excluded))
        self._columns = list(map(_column, numbers, record_defaults))
        self._dialect, self._missing = dialect, as_bytes(na_value)
        self.row_bytes = 24 * count
        if any(column.dtype != STRING for column in self._columns):
            require("pyarrow", "arrow")

    def __str__(self) -> str:
        columns = [
            f"{number}: {dtype_name(dtype)}" + ("" if default is None else f" = {default!r}")
            for number, dtype, default in self._columns
        ]
        return f"CSV fields {', '.join(columns)}; missing {self._missing!r}"

    def spec(self) -> tuple[TensorSpec, ...]:
        return tuple(TensorSpec((), column.dtype) for column in self._columns)

    def _parse(self, records: Spans) -> tuple[Struct, str | None]:
        groups, places, defaults = _layout(tuple(self._columns))
        spans, scratch, rows, cause = self._split(records, places)
        owners = owned_by((records.owners, scratch, defaults), rows)
        columns: dict[int, Column] = {}
        faults = []
        for dtype, start, members in groups:
            texts = spans[start * len(records) :][: rows * len(members)]
            if dtype == STRING:
                columns[members[0]] = Spans(texts, owners)
                continue
            numbers, text = _leading_numbers(texts, dtype)
            whole, place = divmod(len(numbers), len(members))
            table = numbers[: len(numbers) - place].reshape(whole, len(members)).T.copy()
            columns.update(zip(members, map(Dense, table), strict=True))
            if whole < rows:
                faults.append((whole, members[place], text))
        ordered = [columns[index] for index in range(len(columns))]
        if faults:
            rows, index, text = min(faults)
            is_first = bool(records.place(rows)) and not records.table[rows, RECORD]
            cause = _explain_number(self._columns[index], text, is_first)
            ordered = [column.slice(0, rows) for column in ordered]
        return Struct((None,) * len(ordered), ordered, rows), cause

    def _split(self, records: Spans, places: Array) -> tuple[Array, Array, int, str | None]:
        """The fields' spans, the text of quoted ones, the rows that are sound, and the fault."""
        scratch = np.empty(records.lengths.sum(), np.uint8)
        spans = np.empty((len(records) * len(places), 2), np.int64)
        rows, status, detail = kernels.csv.split_fields(
            records.table,
            self._dialect.delimiter,
            self._dialect.quote,
            np.frombuffer(bytearray(self._missing), np.uint8),
            self._width,
            places,
            address_of(scratch),
            spans,
        )
        cause = None
        if status != kernels.csv.DONE:
            cause = self._explain(status, detail, records.slice(rows, rows + 1).rows()[0])
        return spans, scratch, rows, cause

    def _explain(self, status: int, detail: int, record: bytes) -> str:
        shown = f"{record[:60]!r}{'...' * (len(record) > 60)}"
        if not record.strip():
            return "the line is blank; remove it, or let ignore_errors() drop it"
        if status == kernels.csv.MISSING:
            return f"field {detail} of {shown} is missing; give it a value in record_defaults"
        if status == kernels.csv.OPEN_QUOTE:
            return f"field {detail} of {shown} opens a quote that is never closed"
        others = [mark for mark in ",;\t|" if ord(mark) != self._dialect.delimiter]
        likely = max(others, key=lambda mark: record.count(ord(mark)))
        is_likely = record.count(ord(likely)) >= max(1, self._columns[-1].number)
        if status == kernels.csv.STRAY_QUOTE:
            problem = f"field {detail} of {shown} has a quote that does not enclose it"
            advice = "; quote the field and double its quotes, or pass use_quote_delim=False"
        else:
            wanted = f"at least {self._columns[-1].number + 1}" if self._width < 0 else self._width
            problem, advice = f"expected {wanted} fields, but found {detail} in {shown}", ""
        return problem + (f"; is field_delim {likely!r}?" if is_likely else advice)


def _explain_number(column: _Column, text: bytes, is_first_line: bool) -> str:
    found = repr(text[:60]) if text else "only blanks"
    cause = f"field {column.number}: expected {column.dtype}, but found {found}"
    if is_first_line:
        return f"{cause}; if this line names the columns, pass header=True"
    if column.default is not None:
        return f"{cause}; if that marks a missing value, pass it as na_value"
    return cause


@functools.lru_cache(64)
def _layout(columns: tuple[_Column, ...]) -> tuple[list[_Group], Array, Spans]:
    """The groups of `columns`, the table that `split_fields` takes, and the defaults in that."""
    members = defaultdict(list)
    for index, column in enumerate(columns):
        members[column.dtype, index if column.dtype == STRING else 0].append(index)
    defaults = Spans.of_bytes([column.default or b"" for column in columns])
    groups, table, start = [], np.empty((len(columns), 7), np.int64), 0
    for (dtype, _), indices in members.items():
        for place, index in enumerate(indices):
            number, _, default = columns[index]
            stand_in = (0, 0) if default is None else defaults.table[index].tolist()
            table[index] = number, dtype != STRING, *stand_in, start, len(indices), place
        groups.append(_Group(dtype, start, indices))
        start += len(indices)
    return groups, table, defaults


def _leading_numbers(texts: Array, dtype: np.dtype[Any]) -> tuple[Array, bytes]:
    """The numbers before the first of the spans `texts` that is not one of `dtype`, and that."""
    arrow = require("pyarrow", "arrow")
    splits = splits_of(texts[:, LENGTH])
    data = np.empty(splits[-1], np.uint8)
    kernels.spans.pack(texts, address_of(data))
    buffers = [None, arrow.py_buffer(splits), arrow.py_buffer(data)]
    strings = arrow.Array.from_buffers(arrow.large_string(), len(texts), buffers)

    @functools.cache
    def convert(count: int) -> Any:
        try:
            return strings[:count].cast(arrow.from_numpy_dtype(dtype)).to_numpy()
        except arrow.ArrowInvalid:
            return None

    count = len(texts)
    # Arrow takes hexadecimal integers, and wraps them: 0xFFFFFFFF would be -1.
    if (letter := first_true(data | 0x20 == ord("x"))) is not None:
        count = int(np.searchsorted(splits, letter, "right")) - 1
    if convert(count) is None:
        count = bisect.bisect(range(1, count), False, key=lambda size: convert(size) is None)
    fault = data[splits[count] : splits[count + 1]].tobytes() if count < len(texts) else b""
    return convert(count), fault
