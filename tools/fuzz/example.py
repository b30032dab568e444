"""The Example and SequenceExample kernels, against protobuf."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

import ingest
from ingest.formats.example import ExampleParser, SequenceParser
from ingest.formats.protos.example_pb2 import Example, SequenceExample
from ingest.values.spans import Spans

_LISTS = {"i": "int64_list", "f": "float_list", "b": "bytes_list", "a longer name": "int64_list"}
_DTYPES = {"int64_list": "int64", "float_list": "float32", "bytes_list": "string"}
_VALUES = {"int64_list": [1, -1, 300] * 4, "float_list": [0.5, -2], "bytes_list": [b"", b"text"]}
_RAGGED = {name: ingest.RaggedFeature(_DTYPES[kind]) for name, kind in _LISTS.items()}
_EXAMPLES, _SEQUENCES = ExampleParser(_RAGGED), SequenceParser(_RAGGED, _RAGGED)
_SCALARS = ExampleParser(
    {
        name: ingest.FixedLenFeature([], _DTYPES[kind], _VALUES[kind][0])
        for name, kind in _LISTS.items()
    }
)


def seeds(scratch: Path) -> list[bytes]:
    found = []
    for count in 0, 1, 12:
        example, sequence = Example(), SequenceExample()
        for name, kind in (_LISTS | {"other": "float_list"}).items():
            steps = sequence.feature_lists.feature_list[name].feature
            for feature in example.features.feature[name], steps.add(), steps.add():
                getattr(feature, kind).value.extend(_VALUES[kind][:count])
        found += [example.SerializeToString(), sequence.SerializeToString()]
    return [*found, found[2] + found[4], found[2] + found[5]]


def check(data: bytes, scratch: Path) -> None:
    """What protobuf reads must be read alike. Anything else must only be survived."""
    records = Spans.of_bytes([data, data])  # the second meets what the first left behind
    ragged, scalars, sequences = [
        parser.parse(records)[0].rows() for parser in (_EXAMPLES, _SCALARS, _SEQUENCES)
    ]
    if (example := _message(Example, data)) is not None:
        expected = _context(example.features)
        _compare(ragged, expected)
        if expected and all(len(values) == 1 for values in expected.values()):
            _compare(scalars, expected)
    if (sequence := _message(SequenceExample, data)) is not None:
        lists, context = sequence.feature_lists.feature_list, _context(sequence.context)
        steps = {
            name: [_values(step, kind) for step in lists[name].feature]
            for name, kind in _LISTS.items()
        }
        if any(None in each for each in steps.values()):
            context = None
        _compare([row[0] for row in sequences], context)
        for row in sequences:
            for name, expected_steps in steps.items():
                assert repr(row[1][name].to_list()) == repr(expected_steps), name


def _message(kind: Any, data: bytes) -> Any:
    try:
        message = kind.FromString(data)
    except DecodeError:
        return None
    # This runtime sets aside a map entry that has an unknown field. The C++ one keeps it, as we do.
    unknown = [field for _, part in message.ListFields() for field in UnknownFieldSet(part)]
    return None if any(field.field_number == 1 for field in unknown) else message


def _values(feature: Any, kind: str) -> list[Any] | None:
    """None if the feature is of another kind."""
    return (
        list(getattr(feature, kind).value) if feature.WhichOneof("kind") in (kind, None) else None
    )


def _context(features: Any) -> dict[str, Any] | None:
    found = {name: _values(features.feature[name], kind) for name, kind in _LISTS.items()}
    return None if None in found.values() else found


def _compare(rows: list[Any], expected: dict[str, Any] | None) -> None:
    assert len(rows) == (0 if expected is None else 2)
    for row in rows:
        for name, value in row.items():
            values = [value] if isinstance(value, bytes) else np.ravel(value).tolist()
            assert repr(values) == repr(expected[name]), name  # NaN equals itself as text
