"""A record of any type as JSON."""

from __future__ import annotations

import base64
from collections.abc import Mapping, MutableSequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError, Message
from google.protobuf.unknown_fields import UnknownFieldSet

from ingest.cli.contents import UNKNOWN, as_text, content_of, describe
from ingest.cli.statistics import json_number
from ingest.formats.survey import as_example

LONGEST_TEXT, LONGEST_BINARY = 200, 32
_DEEPEST = 16
_VARINT, _FIXED64, _GROUP, _FIXED32 = 0, 1, 3, 5


def _wire_fields(value: bytes) -> Any:
    """The fields of a message of unknown type, or none if `value` is not a message."""
    try:
        return UnknownFieldSet(Empty.FromString(value))
    except DecodeError:
        return ()


@dataclass(frozen=True)
class View:
    """Turns records into plain data. Unless `full`, long byte strings are abbreviated."""

    full: bool = False

    def record(self, record: bytes) -> Any:
        """An Example's features, another message's fields by number, or else the bytes."""
        example = as_example(record)
        if example is None:
            return self.unknown(record)
        features = example.context.feature
        context = {name: self._feature(features[name]) for name in sorted(features)}
        if not example.HasField("feature_lists"):
            return context
        lists = example.feature_lists.feature_list
        steps = {name: list(map(self._feature, lists[name].feature)) for name in sorted(lists)}
        return {"context": context, "feature_lists": steps}

    def _feature(self, feature: Any) -> Any:
        kind = feature.WhichOneof("kind")
        if kind is None:
            return None
        values = getattr(feature, kind).value
        if kind == "bytes_list":
            return list(map(self.string, values))
        if kind == "float_list":
            return list(map(json_number, np.array(values, np.float32)))
        return list(values)

    def string(self, value: bytes) -> Any:
        """Text as a str. Anything else, or anything abbreviated, is a dict with the size."""
        text = as_text(value)
        if text is not None:
            if self.full or len(text) <= LONGEST_TEXT:
                return text
            return {"bytes": len(value), "text_start": text[:LONGEST_TEXT]}
        shown: dict[str, Any] = {"bytes": len(value)}
        if (content := content_of(value)) != UNKNOWN:
            shown["content"] = f"{content.name} {describe(value, content) or ''}".strip()
        if self.full:
            shown["base64"] = base64.b64encode(value).decode()
        elif len(value) <= LONGEST_BINARY:
            shown["hex"] = value.hex()
        elif content == UNKNOWN:
            shown["hex_start"] = value[:LONGEST_BINARY].hex()
        return shown

    def unknown(self, value: bytes, depth: int = 0) -> Any:
        """Bytes that may be text or a message, which the wire format does not tell apart."""
        text = as_text(value)
        # A message's first field often has the tag of a newline.
        may_be_message = depth < _DEEPEST and (text is None or text.startswith("\n"))
        fields = _wire_fields(value) if may_be_message else ()
        return self._by_number(fields, depth) if len(fields) else self.string(value)

    def _by_number(self, fields: Any, depth: int) -> dict[str, Any]:
        found: dict[str, list[Any]] = {}
        for field in fields:
            found.setdefault(str(field.field_number), []).append(self._wire_value(field, depth))
        return {number: items[0] if len(items) == 1 else items for number, items in found.items()}

    def _wire_value(self, field: Any, depth: int) -> Any:
        if field.wire_type == _VARINT:
            return field.data - (field.data >> 63 << 64)
        if field.wire_type == _FIXED32:
            number = np.uint32(field.data).view(np.float32)
            return {"float": json_number(number), "fixed32": field.data}
        if field.wire_type == _FIXED64:
            double = np.uint64(field.data).view(np.float64)
            return {"double": json_number(double), "fixed64": field.data}
        if field.wire_type == _GROUP:
            return self._by_number(field.data, depth + 1)
        return self.unknown(bytes(field.data), depth + 1)

    def message(self, message: Message) -> dict[str, Any]:
        """Fields by name, and by number those that the message's type does not know."""
        known = {field.name: self._field(field, value) for field, value in message.ListFields()}
        return known | self._by_number(UnknownFieldSet(message), 0)

    def _field(self, field: Any, value: Any) -> Any:
        if isinstance(value, Message):
            return self.message(value)
        if isinstance(value, Mapping):
            entry = field.message_type.fields_by_name["value"]
            return {key: self._field(entry, value[key]) for key in sorted(value)}
        if isinstance(value, MutableSequence):
            return [self._field(field, item) for item in value]
        if isinstance(value, (str, bytes)):
            return self.string(value.encode() if isinstance(value, str) else value)
        if field.enum_type and value in field.enum_type.values_by_number:
            return field.enum_type.values_by_number[value].name
        return json_number(np.float32(value) if field.type == FieldDescriptor.TYPE_FLOAT else value)
