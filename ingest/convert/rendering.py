"""Arrow values as JSON and as CSV cells. pyarrow writes no JSON, and no lists or bytes in CSV."""

from __future__ import annotations

import base64
import contextlib
import json
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ingest.convert.arrow import spans_of, string_parts, to_arrow
from ingest.convert.schemas import is_list, is_text, offsets_of
from ingest.errors import InvalidArgumentError
from ingest.values.columns import address_of
from ingest.values.composite import splits_of
from ingest.values.spans import Spans

BASE64_KEY = "base64"
BASE64_PREFIX = "base64:"
_FORMULA = r"^([\t\r]|[\s\p{Z}]*[=+\-@\x{FF1D}\x{FF0B}\x{FF0D}\x{FF20}])"
_HARMLESS = r"^[+-]?\d+([.,]\d+)?$"


def joined(*pieces: Any) -> Any:
    """The concatenation of strings and string arrays, row by row. A null makes its row null."""
    return pc.binary_join_element_wise(*pieces, "")


def to_base64(values: Any) -> Any:
    # Padded to whole groups of three bytes, all the values encode in one call.
    filled = values.fill_null(b"")
    lengths = pc.binary_length(filled).to_numpy().astype(np.int64)
    spare = -lengths % 3
    padded = pc.binary_join_element_wise(filled, pa.array([b"", b"\0", b"\0\0"]).take(spare), b"")
    text = np.frombuffer(bytearray(base64.b64encode(string_parts(padded)[0].data)), np.uint8)
    sizes = (lengths + spare) // 3 * 4
    for count in (1, 2):
        text[np.cumsum(sizes)[spare >= count] - count] = ord("=")
    encoded = to_arrow(Spans.of_packed(text, sizes)).view(pa.string())
    return pc.if_else(values.is_valid(), encoded, None)


def from_base64(texts: Any) -> Any:
    filled = texts.fill_null("")
    sizes = spans_of(filled).lengths
    is_valid = pc.match_substring_regex(filled, r"^[A-Za-z0-9+/]*={0,2}$")
    if (sizes % 4).any() or is_valid.false_count:
        raise pa.ArrowInvalid("a value is not valid base64")
    unpadded = string_parts(pc.replace_substring(filled, "=", "A"))[0]
    data = np.frombuffer(base64.b64decode(unpadded.data), np.uint8)
    starts = splits_of(sizes // 4 * 3)
    lengths = np.diff(starts) - pc.count_substring(filled, "=").to_numpy()
    values = Spans.within(data, np.column_stack([address_of(data) + starts[:-1], lengths]))
    return pc.if_else(texts.is_valid(), to_arrow(values), None)


def _scalar_text(array: Any) -> Any:
    """Numbers, booleans and times. A float is its shortest decimal, and never looks whole."""
    if pa.types.is_float16(array.type):
        array = array.cast(pa.float32())
    try:
        text = array.cast(pa.string())
    except pa.ArrowNotImplementedError:
        raise InvalidArgumentError(f"{array.type} has no text form; see --columns") from None
    if pa.types.is_timestamp(array.type) or pa.types.is_date(array.type):
        _require_faithful(text, array)
    if not pa.types.is_floating(array.type):
        return text
    looks_whole = pc.ascii_is_decimal(pc.ascii_ltrim(text, "-"))
    if looks_whole.true_count:
        text = pc.if_else(looks_whole, joined(text, ".0"), text)
    if pc.is_finite(array).false_count:
        text = pc.replace_substring(pc.replace_substring(text, "nan", "NaN"), "inf", "Infinity")
    return text


def _require_faithful(text: Any, times: Any) -> None:
    """Arrow writes a remark for a time far from ours, and rounds a zone's offset to minutes."""
    with contextlib.suppress(pa.ArrowInvalid):
        if text.cast(times.type).equals(times):
            return
    raise InvalidArgumentError(
        f"a {times.type} column holds a value that its text would not give back, such as a year "
        f"past 9999; write it as a number with --type COLUMN=int{times.type.bit_width}"
    )


def _json_strings(texts: Any) -> Any:
    data = string_parts(texts)[0]
    special = np.unique(data[(data < 32) | (data == ord('"')) | (data == ord("\\"))])
    for code in special[::-1].tolist():  # the backslash comes first
        texts = pc.replace_substring(texts, chr(code), json.dumps(chr(code))[1:-1])
    return joined('"', texts, '"')


def as_json(array: Any) -> Any:
    """The JSON text of each value, or null for a null."""
    kind = array.type
    if is_text(kind):
        return _json_strings(array)
    if pa.types.is_binary(kind):
        return joined(f'{{"{BASE64_KEY}":"', to_base64(array), '"}')
    if is_list(kind):
        items = as_json(array.flatten()).fill_null("null")
        text = joined(
            "[", pc.binary_join(pa.ListArray.from_arrays(offsets_of(array), items), ","), "]"
        )
    elif pa.types.is_struct(kind):
        pieces: list[Any] = []
        for field, child in zip(kind, array.flatten(), strict=True):
            key = json.dumps(field.name, ensure_ascii=False)
            pieces += [f"{',' * bool(pieces)}{key}:", as_json(child).fill_null("null")]
        text = joined(pa.repeat("{", len(array)), *pieces, "}")
    elif is_quoted(kind):
        return joined('"', _scalar_text(array), '"')
    else:
        return _scalar_text(array)
    return pc.if_else(array.is_valid(), text, None) if array.null_count else text


def is_quoted(kind: Any) -> bool:
    """Whether JSON has to hold a scalar of this type as a string."""
    return bool(pa.types.is_temporal(kind) or pa.types.is_decimal(kind))


def as_cells(array: Any) -> Any:
    """The content of each value's CSV cell, or null for a null."""
    if is_text(array.type):
        return array
    if pa.types.is_binary(array.type):
        return joined(BASE64_PREFIX, to_base64(array))
    return as_json(array) if pa.types.is_nested(array.type) else _scalar_text(array)


def defused(texts: Any) -> Any:
    """`texts`, with an apostrophe before each that a spreadsheet would run as a formula."""
    risky = pc.match_substring_regex(texts, _FORMULA)
    if risky.true_count:
        risky = pc.and_not(risky, pc.match_substring_regex(texts, _HARMLESS))
    return pc.if_else(risky, joined("'", texts), texts) if risky.true_count else texts


def quoted(cells: Any, delimiter: str) -> Any:
    """Quotes the cells that are blank, or hold anything that a spreadsheet may split at."""
    needs = pc.match_substring_regex(cells, rf'[",;|\t\r\n\x{ord(delimiter):02x}]|^\s|^$')
    if not needs.true_count:
        return cells
    return pc.if_else(needs, joined('"', pc.replace_substring(cells, '"', '""'), '"'), cells)
