"""The type of a column of text cells. A column is numbers only if every cell of it is one."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ingest.convert.rendering import BASE64_PREFIX, from_base64
from ingest.convert.schemas import checked_cast, is_text, refuse_overflow
from ingest.errors import InvalidArgumentError

_GAPS = r" '\x{A0}\x{202F}\x{2009}\x{2019}"
_MINUS = r"[\-\x{2212}]"


def _number(point: str, thousands: str) -> str:
    # A leading zero or plus, or more digits than a float holds, marks a code and not a number.
    whole = rf"(0|[1-9]\d{{0,14}}|[1-9]\d{{0,2}}([{thousands}{_GAPS}]\d{{3}}){{1,4}})"
    exponent = r"([eE][+-]?\d{1,3})"
    fraction = rf"(0|[1-9]\d*|{whole})?[{point}]\d+{exponent}?|{whole}[{point}]?{exponent}?"
    return rf"^({_MINUS}?({fraction})|\+\d+[{point}]\d+|(?i:[+-]?(nan|inf|infinity)))$"


_INTEGER, _BOOLEAN, _BYTES, _CODE = "int64", "bool", "binary", "code"
_FORMS = {
    _INTEGER: rf"^(0|{_MINUS}?[1-9]\d{{0,18}})$",
    ".": _number(".", ","),
    ",": _number(",", "."),
    # Addresses, telephone numbers and part numbers that would pass for numbers.
    _CODE: r"^((1?\d?\d|2[0-5]\d)(\.[12]\d\d){3}|\d{3}( \d{3}){2,}|\d+E\d+)$",
    _BOOLEAN: r"^(?i:true|false)$",
    _BYTES: rf"^{BASE64_PREFIX}([A-Za-z0-9+/]{{4}})*([A-Za-z0-9+/]{{2}}[A-Za-z0-9+/=]=)?$",
}
_AMOUNT = rf"^\(?{_MINUS}?(\p{{Sc}} ?)?\d[\d.,]*([eE][+-]?\d+)?-?\)?\p{{Zs}}?[\p{{Sc}}%]?$"
_LOOKS_NUMERIC = rf"^{_MINUS}?\d[\d.,]*([eE][+-]?\d+)?$"


def _filled(cells: Any) -> Any:
    """Without the spaces around them, and null where nothing is left."""
    trimmed = pc.utf8_trim_whitespace(cells)
    is_empty = pc.equal(trimmed, "")
    return pc.if_else(is_empty, None, trimmed) if is_empty.true_count else trimmed


def looks_numeric(cells: Any) -> Any:
    return pc.match_substring_regex(_filled(cells), _LOOKS_NUMERIC)


@dataclass
class Evidence:
    """What a column's cells have been so far."""

    forms: set[str] = field(default_factory=lambda: set(_FORMS))
    filled: int = 0
    numeric: int = 0  # also amounts such as $5 and (5)
    marked: str | None = None  # a number with a point or a comma
    has_unmarked: bool = False
    odd: str | None = None  # the first cell that is no number

    def add(self, cells: Any) -> None:
        values = _filled(cells).drop_null()
        self.filled += len(values)
        if not len(values):
            return
        if _INTEGER in self.forms and _are_integers(values):
            self.forms -= {_BOOLEAN, _BYTES, _CODE}
            if pc.max(pc.binary_length(pc.utf8_ltrim(values, "-"))).as_py() > 15:
                self.forms -= {".", ","}
            self.numeric += len(values)
            self.has_unmarked = True
            return
        self.forms = {
            form
            for form in self.forms - {_INTEGER}
            if not pc.match_substring_regex(values[:1], _FORMS[form]).false_count
            and not pc.match_substring_regex(values, _FORMS[form]).false_count
        }
        if self.forms & {".", ","}:
            self.numeric += len(values)
            if "," in self.forms:  # or else the mark is beyond doubt
                is_marked = pc.match_substring_regex(values, "[.,]")
                self.marked = self.marked or _first(values, is_marked)
                self.has_unmarked |= is_marked.false_count > 0
        else:
            self.numeric += pc.match_substring_regex(values, _AMOUNT).true_count
            self.odd = self.odd or _first(values, pc.invert(looks_numeric(values)))

    def __add__(self, other: Evidence) -> Evidence:
        return Evidence(
            self.forms & other.forms,
            self.filled + other.filled,
            self.numeric + other.numeric,
            self.marked or other.marked,
            self.has_unmarked or other.has_unmarked,
            self.odd or other.odd,
        )


def _first(values: Any, chosen: Any) -> str | None:
    return values.filter(chosen)[0].as_py() if chosen.true_count else None


def _are_integers(values: Any) -> bool:
    if pc.match_substring_regex(values, _FORMS[_INTEGER]).false_count:
        return False
    try:
        parse_cells(values, pa.int64(), ".")
    except pa.ArrowInvalid:
        return False
    return True


def decimal_mark(columns: Iterable[Evidence], delimiter: str) -> str | None:
    """The mark that a table's numbers use, if its columns show it beyond doubt."""
    shown = {
        mark
        for column in columns
        if _CODE not in column.forms and len(marks := column.forms & {".", ","}) == 1
        for mark in marks
    }
    if delimiter == "," and "," in shown:
        return None  # a quoted "1,2" may as well be a list
    return shown.pop() if len(shown) == 1 else None


def infer_type(name: str, column: Evidence, mark: str | None, delimiter: str) -> tuple[Any, str]:
    """A column's type and its decimal mark, given the table's `mark`."""
    if not column.filled or not column.forms or _CODE in column.forms:
        return pa.string(), mark or "."
    for form in (_INTEGER, _BOOLEAN, _BYTES):
        if form in column.forms:
            return pa.type_for_alias(form), mark or "."
    if mark:
        return pa.float64() if mark in column.forms else pa.string(), mark
    # Between tabs, 1.200 is a fraction beside 7.000, but may be thousands beside 7.
    may_be_thousands = delimiter == ";" or (delimiter != "," and column.has_unmarked)
    is_doubtful = (
        column.marked
        and "," in column.forms
        and (may_be_thousands or "," in column.marked or "." not in column.forms)
    )
    if column.forms == {","} and delimiter != ",":
        return pa.float64(), ","
    if is_doubtful:
        raise InvalidArgumentError(
            f"column {name!r}: {column.marked!r} can be read in more than one way; give the "
            f"decimal mark with --decimal . or --decimal , or keep the text with "
            f"--type {name}=string"
        )
    return pa.float64(), "."


def parse_cells(cells: Any, kind: Any, mark: str) -> Any:
    """The values of `kind` in text cells. Raises ArrowInvalid for a cell that is none."""
    if is_text(kind):
        return cells
    if pa.types.is_binary(kind):
        is_encoded = not pc.match_substring_regex(cells, _FORMS[_BYTES]).false_count
        return (
            from_base64(pc.utf8_slice_codeunits(cells, len(BASE64_PREFIX)))
            if is_encoded
            else cells.cast(kind)
        )
    values = _filled(cells)
    if pa.types.is_boolean(kind):
        return pc.ascii_lower(values).cast(kind)
    if not pa.types.is_integer(kind) and not pa.types.is_floating(kind):
        return checked_cast(values, kind)
    numbers = _parse_numbers(values, kind, mark)
    if pa.types.is_floating(kind) and pc.is_inf(numbers).true_count:
        refuse_overflow(numbers, pc.match_substring(values, "inf", ignore_case=True))
    return numbers


def _parse_numbers(values: Any, kind: Any, mark: str) -> Any:
    if mark == ".":
        with contextlib.suppress(pa.ArrowInvalid):
            return values.cast(kind)
    return _plain_numbers(values, mark).cast(kind)


def _plain_numbers(values: Any, mark: str) -> Any:
    thousands = f"[{'.' if mark == ',' else ','}{_GAPS}]"
    is_grouped = pc.match_substring_regex(values, thousands)
    if is_grouped.true_count:
        grouped = values.filter(is_grouped)
        if wrong := _first(grouped, pc.invert(pc.match_substring_regex(grouped, _FORMS[mark]))):
            raise pa.ArrowInvalid(f"{wrong!r} is no number with the decimal mark {mark!r}")
        values = pc.replace_substring_regex(values, thousands, "")
    return pc.replace_substring(pc.replace_substring(values, "\u2212", "-"), ",", ".")
