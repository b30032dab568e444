"""JSON Lines: an object to a line. Bytes are {"base64": "..."}; NaN and Infinity are bare words."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from ingest.convert.arrow import string_parts
from ingest.convert.lines import LineSink, as_text, read_lines
from ingest.convert.rendering import BASE64_KEY, as_json, from_base64, is_quoted, joined
from ingest.convert.schemas import (
    any_lengths,
    checked_cast,
    conformed_batch,
    is_list,
    leaves,
    merged,
    with_leaves,
)
from ingest.convert.source import Batch, Part
from ingest.convert.tables import TableSource
from ingest.errors import InvalidArgumentError
from ingest.storage.urls import redact

_BYTES = pa.struct([(BASE64_KEY, pa.string())])
# pyarrow refuses the words that Python writes for these, so they pass through it as numbers.
_NAN, _INFINITY = 7.310586204417293e-301, 7.310586204417293e301
_STAND_INS = {b"NaN": repr(_NAN).encode(), b"Infinity": repr(_INFINITY).encode()}
_STAND_IN_DIGITS = _STAND_INS[b"NaN"].partition(b"e")[0]
_UP_TO_A_WORD = re.compile(rb'((?:[^"NI]++|"(?:[^"\\]++|\\.)*+"?)*+)(NaN|Infinity|.|\Z)', re.DOTALL)
_LONG_INTEGER = re.compile(rb"[:,\[]\s*(-?\d{16,400})\s*[,\]}]")
_MOST_LEVELS = 64


def _stored_type(kind: Any) -> Any:
    """What pyarrow has to parse to get `kind`."""

    def stored(leaf: Any) -> Any:
        if pa.types.is_binary(leaf):
            return _BYTES
        if is_quoted(leaf) or pa.types.is_null(leaf):  # pyarrow miscounts lists of nulls
            return pa.string()
        return pa.float64() if pa.types.is_floating(leaf) else leaf

    return any_lengths(with_leaves(kind, stored))


def _meant_type(kind: Any, level: int = 0) -> Any:
    """The type for what pyarrow inferred. Text that looks like a date stays text."""
    if level > _MOST_LEVELS:
        raise pa.ArrowInvalid(f"values nest deeper than the limit of {_MOST_LEVELS} levels")
    if pa.types.is_struct(kind):
        meant = pa.struct([(field.name, _meant_type(field.type, level + 1)) for field in kind])
        return pa.binary() if meant == _BYTES else meant
    if is_list(kind):
        return pa.list_(_meant_type(kind.value_type, level + 1))
    return pa.string() if pa.types.is_timestamp(kind) else kind


def restored(array: Any, kind: Any) -> Any:
    """Values of `kind` from their form in JSON."""
    if array.type == _BYTES:
        return from_base64(array.flatten()[0])
    if pa.types.is_floating(array.type):
        array = pc.if_else(pc.equal(pc.abs(array), _NAN), float("nan"), array)
        is_infinite = pc.equal(pc.abs(array), _INFINITY)
        array = pc.if_else(is_infinite, pc.multiply(array, float("inf")), array)
    return checked_cast(array, kind)


def _content(lines: Any) -> bytes:
    return string_parts(joined(lines, "\n"))[0].tobytes()


def _parse(lines: Any, schema: Any, others: str) -> Any:
    data = _content(lines)
    if _STAND_IN_DIGITS in data and (found := re.search(_STAND_IN_DIGITS + rb"e[+-]?301", data)):
        raise pa.ArrowInvalid(f"{found[0].decode()} is kept for reading NaN and Infinity")
    if any(word in data for word in _STAND_INS):
        data = _UP_TO_A_WORD.sub(lambda found: found[1] + _STAND_INS.get(found[2], found[2]), data)
    stored = pa.schema([(field.name, _stored_type(field.type)) for field in schema])
    table = pyarrow.json.read_json(
        pa.BufferReader(data),
        pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
        pyarrow.json.ParseOptions(stored, unexpected_field_behavior=others),
    )
    if len(table) != len(lines):
        raise pa.ArrowInvalid("the lines and the objects differ in number")
    return table


def parse_objects(lines: Any, schema: Any) -> Any:
    """A RecordBatch of `schema` for a string array of JSON objects."""
    table = _parse(lines, schema, "ignore")
    return conformed_batch(table.combine_chunks().to_batches()[0], schema, restored)


def _filled(lines: Any) -> Any:
    return lines.filter(pc.not_equal(pc.ascii_trim_whitespace(lines), ""))


def _explain(lines: Any, first: int, error: Exception) -> str:
    """The line and the cause of a failure, which pyarrow does not give."""
    numbers = []
    for number, line in enumerate(lines.to_pylist(), first):
        try:
            if (text := line.strip()) and (text[0] == "[" or type(json.loads(text)) is not dict):
                return f"line {number}: not an object; `jq -c '.[]'` turns an array into JSON Lines"
        except (ValueError, RecursionError) as cause:
            return (
                f"line {number}: {line[:40]!r} is not JSON ({getattr(cause, 'msg', cause)}); each "
                "line must hold one whole object"
            )
        numbers += [number] * bool(text)
    message = str(error).strip().removeprefix("JSON parse error: ")
    if found := re.fullmatch(r"(.*) in row (\d+)", message):
        advice = "; a column has one type, and --columns leaves it out" * ("changed" in message)
        return f"line {numbers[min(int(found[2]), len(numbers) - 1)]}: {found[1]}{advice}"
    return f"from line {first} on: {message}"


class JsonLinesSource(TableSource):
    def survey(self, url: str) -> tuple[list[Part], Any]:
        schema, rows, size = pa.schema([]), 0, 0
        for first, raw in read_lines(url, self.options):
            lines = as_text(raw, url, first)
            if not len(filled := _filled(lines)):
                continue
            try:
                found = self._infer(filled)
            except pa.ArrowException as error:
                raise InvalidArgumentError(
                    f"{redact(url)}, {_explain(lines, first, error)}"
                ) from None
            schema = merged([schema, found], f"{redact(url)} before and from line {first}")
            rows, size = rows + len(filled), size + filled.nbytes
        return [Part(redact(url), rows, size, url)], schema

    def _infer(self, lines: Any) -> Any:
        try:
            inferred = _parse(lines, [], "infer").schema
        except pa.ArrowInvalid:
            if not self.options.columns:
                raise
            # pyarrow infers all columns or none, and the fault may lie in one that is not wanted.
            inferred = _parse(
                pa.array(map(self._wanted_part, lines.to_pylist())), [], "infer"
            ).schema
        wanted = [field for field in inferred if self.options.wants(field.name)]
        return pa.schema([(field.name, _meant_type(field.type)) for field in wanted])

    def _wanted_part(self, line: str) -> str:
        try:
            return json.dumps({k: v for k, v in json.loads(line).items() if self.options.wants(k)})
        except (ValueError, AttributeError, RecursionError):
            return line

    def settle(self, findings: list[Any]) -> None:
        found = merged(findings)
        self.choose_columns(found)
        # Whole numbers past int64 are inferred as floats, and must not be parsed as such.
        self._parsed = pa.schema(
            [
                field if _is_unsigned(field.type) else found.field(field.name)
                for field in self.schema
            ]
        )

    def tables(self, part: Part) -> Iterator[Any]:
        for first, raw in read_lines(part.place, self.options):
            lines = raw.view(pa.string())
            if not len(filled := _filled(lines)):
                continue
            try:
                batch = parse_objects(filled, self._parsed)
            except pa.ArrowException as error:
                raise InvalidArgumentError(
                    f"{part.name}, {_explain(lines, first, error)}"
                ) from None
            self._refuse_rounding(batch, filled, part.name)
            yield batch

    def _refuse_rounding(self, batch: Any, lines: Any, file: str) -> None:
        """pyarrow rounds a whole number that is among floats, or too large for int64."""
        for name, column in zip(batch.schema.names, batch.columns, strict=True):
            for floats in leaves(column):
                if name in self.options.types or not pa.types.is_floating(floats.type):
                    continue
                large = set(floats.filter(pc.greater_equal(pc.abs(floats), 2.0**53)).to_pylist())
                for digits in _LONG_INTEGER.findall(_content(lines)) if large else ():
                    if float(digits) in large and float(digits) != int(digits):
                        raise InvalidArgumentError(
                            f"{file}: column {name!r} would round {int(digits)} to a float; choose "
                            f"with --type {name}=uint64 or --type {name}=float64"
                        )


def _is_unsigned(kind: Any) -> bool:
    return _is_unsigned(kind.value_type) if is_list(kind) else bool(kind == pa.uint64())


class JsonLinesSink(LineSink):
    def encode(self, batch: Batch) -> Any:
        return joined(as_json(batch.to_struct_array()), "\n")

    def read_back(self, url: str, logical_schema: Any) -> Iterator[Batch]:
        for _, lines in read_lines(url, self.reading_options()):
            yield parse_objects(lines.view(pa.string()), self.schema)
