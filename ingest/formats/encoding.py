"""From columns of wire values to serialized Examples, and from records to TFRecord bytes."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ingest import kernels
from ingest.errors import InvalidArgumentError
from ingest.formats.decoding import SIZE_LIMIT
from ingest.formats.fields import KINDS
from ingest.formats.framing import FRAMING_BYTES
from ingest.values.columns import Dense, address_of
from ingest.values.composite import splits_of
from ingest.values.dtypes import STRING, Array
from ingest.values.spans import Spans

ABSENT, PRESENT, NO_KIND = range(3)
_MOST_HEADER_BYTES = 11  # a tag and a varint


class WireFeature(NamedTuple):
    """A Feature for each row. `values` is flat: int64, float32 or strings.

    `splits` says where each row's values start and end, or how many every row has. `states` has
    ABSENT, PRESENT or NO_KIND for each row.
    """

    values: Dense | Spans
    splits: Array | int = 1
    states: Array | None = None


class WireFeatureList(NamedTuple):
    """A FeatureList for each row, made of the rows of `steps` between each two `splits`."""

    steps: WireFeature
    splits: Array
    states: Array | None = None


def encode_examples(
    count: int,
    features: Mapping[str, WireFeature],
    feature_lists: Mapping[str, WireFeatureList] | None = None,
) -> Spans:
    """`count` Examples, or SequenceExamples if there are `feature_lists`, with sorted keys."""
    layout = _Layout(count)
    tables = [
        np.array([layout.row(key, group[key]) for key in sorted(group)], np.int64).reshape(-1, 9)
        for group in (features, feature_lists or {})
    ]
    out, records = np.empty(layout.most_bytes, np.uint8), np.empty((count, 2), np.int64)
    kernels.encoding.encode(tables[0], tables[1], out, records)
    return Spans.within(out, records)


class _Layout:
    """Checks what the kernel relies on, keeps it alive, and bounds the size of the output."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._kept: list[Array] = []
        self.most_bytes = 2 * _MOST_HEADER_BYTES * count

    def row(self, key: str, feature: WireFeature | WireFeatureList) -> list[int]:
        rows, outer = self._count, [0, 0]
        if isinstance(feature, WireFeatureList):
            rows = int(feature.splits[-1])
            outer = [
                self._splits(feature.splits, self._count, rows),
                self._states(feature.states, self._count),
            ]
            feature = feature.steps
        name = np.frombuffer(key.encode(), np.uint8)
        values, splits, states = feature
        self.most_bytes += self._count * (len(name) + 3 * _MOST_HEADER_BYTES)
        self.most_bytes += rows * 3 * _MOST_HEADER_BYTES
        if isinstance(values, Spans):
            kind, address = KINDS[STRING], self._address(values.table[:, :2], np.int64)
            self.most_bytes += int(values.lengths.sum()) + _MOST_HEADER_BYTES * len(values)
        else:
            dtype = values.array.dtype
            if dtype not in (np.int64, np.float32) or values.array.ndim != 1:
                raise ValueError(f"feature {key!r} needs a vector of int64 or float32")
            kind, address = KINDS[dtype], self._address(values.array, dtype)
            self.most_bytes += len(values) * (10 if dtype == np.int64 else 4)
        if isinstance(splits, np.ndarray):
            places = [self._splits(splits, rows, len(values)), 0]
        elif splits >= 0 and splits * rows == len(values):
            places = [0, splits]
        else:
            raise ValueError(f"feature {key!r} does not have {splits} values for each row")
        start = [kind, self._address(name, np.uint8), len(name), address]
        return [*start, *places, self._states(states, rows), *outer]

    def _address(self, array: Array, dtype: Any) -> int:
        self._kept.append(np.ascontiguousarray(array, dtype))
        return address_of(self._kept[-1])

    def _splits(self, splits: Array, rows: int, total: int) -> int:
        ends_fit = splits.shape == (rows + 1,) and splits[0] >= 0 and splits[-1] <= total
        if not ends_fit or (splits[1:] < splits[:-1]).any():
            raise ValueError("the row splits do not fit the values")
        return self._address(splits, np.int64)

    def _states(self, states: Array | None, rows: int) -> int:
        if states is not None and states.shape != (rows,):
            raise ValueError("there must be one state for each row")
        return 0 if states is None else self._address(states, np.uint8)


class Framed(NamedTuple):
    """Records as a TFRecord file holds them: the i-th is `data[splits[i]:splits[i + 1]]`."""

    data: Array
    splits: Array


def check_record_size(size: int) -> None:
    if size >= SIZE_LIMIT:
        raise InvalidArgumentError(f"a record of {size:,} bytes is over the limit of 2 GiB")


def frame_records(records: Spans) -> Framed:
    check_record_size(int(records.lengths.max(initial=0)))
    splits = splits_of(records.lengths + FRAMING_BYTES)
    data = np.empty(splits[-1], np.uint8)
    kernels.encoding.frame(records.table[:, :2].copy(), _crc_tables(), data)
    return Framed(data, splits)


@functools.cache
def _crc_tables() -> Array:
    """The kernel has its own CRC, since a library call for each record would cost more than it."""
    crcs, tables = np.arange(256, dtype=np.uint32), []
    for _ in range(8):
        for _ in range(8):
            crcs = crcs >> 1 ^ (crcs & 1) * np.uint32(0x82F63B78)
        tables.append(crcs)
    return np.concatenate(tables)
