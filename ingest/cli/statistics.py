"""Summaries of a stream of values, in bounded memory."""

from __future__ import annotations

import math
from collections import Counter
from typing import Any

import numpy as np

from ingest.cli.contents import CONTENTS, TENSOR, UNKNOWN, as_text, describe, match_signatures
from ingest.values.dtypes import Array
from ingest.values.spans import Spans

MOST_BINS = 16
MOST_DISTINCT = 1000
DESCRIBED_VALUES = 100
_LONGEST_CATEGORY = 256
_COMMONEST = 10


def json_number(value: Any) -> Any:
    """A float32 as its shortest decimal, and NaN and the infinities by name. Others are kept."""
    if isinstance(value, np.float32):
        value = float(str(value))
    if isinstance(value, float) and not math.isfinite(value):
        return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    return value.item() if isinstance(value, np.generic) else value


class Numbers:
    """The range, mean and histogram of int64 or float32 values.

    Bins are a power of two wide and start at a multiple of that, so when the range grows they
    merge with exact counts.
    """

    def __init__(self) -> None:
        self._low: Any = None
        self._high: Any = None
        self._nan = self._infinite = 0
        self._sum = 0.0
        self._exponent = -149  # of the smallest float32
        self._bins: Counter[int] = Counter()

    def add(self, values: Array) -> None:
        is_float = values.dtype.kind == "f"
        if is_float and not (finite := np.isfinite(values)).all():
            nan = int(np.isnan(values).sum())
            self._nan += nan
            self._infinite += len(values) - int(finite.sum()) - nan
            values = values[finite]
        if not len(values):
            return
        low, high = values.min(), values.max()
        self._low = low if self._low is None else min(low, self._low)
        self._high = high if self._high is None else max(high, self._high)
        self._sum += float(values.sum(dtype=np.float64))
        first = self._widen(is_float)
        counts = np.bincount(self._bin(values) - first).tolist()
        self._bins.update(dict(enumerate(counts, first)))

    def _bin(self, values: Array) -> Array:
        if values.dtype.kind == "i":
            return values >> self._exponent
        return np.floor(values.astype(np.float64) * 2.0**-self._exponent).astype(np.int64)

    def _widen(self, is_float: bool) -> int:
        """Make the bins span the range. Returns the number of the first."""
        before, ends = self._exponent, np.array([self._low, self._high])
        # No bin is finer than the values are.
        finest = math.frexp(np.spacing(np.abs(ends / 2).max()))[1] - 1 if is_float else 0
        self._exponent = max(before, finest)
        first, last = self._bin(ends).tolist()
        while last - first >= MOST_BINS:
            first, last, self._exponent = first >> 1, last >> 1, self._exponent + 1
        if self._exponent != before:
            narrow, self._bins = self._bins, Counter()
            for number, count in narrow.items():
                self._bins[number >> (self._exponent - before)] += count
        return int(first)

    def summary(self) -> dict[str, Any]:
        found: dict[str, Any] = {}
        if self._bins:
            first, last = self._bin(np.array([self._low, self._high])).tolist()
            width = (2.0 if isinstance(self._low, np.floating) else 2) ** self._exponent
            counts = [self._bins[number] for number in range(first, last + 1)]
            found = {
                "min": json_number(self._low),
                "max": json_number(self._high),
                "mean": float(f"{self._sum / self._bins.total():.12g}"),
                "histogram": {"start": first * width, "bin_width": width, "counts": counts},
            }
        odd = {"nan": self._nan, "infinite": self._infinite}
        return found | {name: count for name, count in odd.items() if count}


class Strings:
    """The sizes and formats of byte strings, and the commonest if they are a few short texts."""

    def __init__(self) -> None:
        self._sizes = Numbers()
        self._contents = np.zeros(len(CONTENTS), np.int64)
        self._details: Counter[str] = Counter()
        self._undescribed = DESCRIBED_VALUES
        self._are_tensors = self._is_text = True
        self._categories: Counter[bytes] | None = Counter()

    def add(self, values: Spans) -> None:
        self._sizes.add(values.lengths)
        contents = match_signatures(values)
        self._contents += np.bincount(contents, minlength=len(CONTENTS))
        for row in np.flatnonzero(contents)[: self._undescribed].tolist():
            self._describe(values.slice(row, row + 1).rows()[0], int(contents[row]))
        if self._is_text:
            others = values.take(np.flatnonzero(contents == 0))
            self._is_text = as_text(b"\n".join(others.rows())) is not None
        if not self._is_text or contents.any() or values.lengths.max() > _LONGEST_CATEGORY:
            self._categories = None
        if self._categories is not None:
            self._categories.update(values.rows())
            if len(self._categories) > MOST_DISTINCT:
                self._categories = None

    def _describe(self, value: bytes, index: int) -> None:
        self._undescribed -= 1
        if detail := describe(value, CONTENTS[index]):
            self._details[detail] += 1
        elif CONTENTS[index] == TENSOR:
            self._are_tensors = self._is_text = False

    def summary(self) -> dict[str, Any]:
        contents: Counter[str] = Counter()
        for content, count in zip(CONTENTS, self._contents.tolist(), strict=True):
            is_unknown = content == UNKNOWN or (content == TENSOR and not self._are_tensors)
            other = "text" if self._is_text else UNKNOWN.name
            contents[other if is_unknown else content.name] += count
        found: dict[str, Any] = {
            "contents": dict((+contents).most_common()),
            "bytes": self._sizes.summary(),
        }
        if self._details:
            found["sampled_details"] = dict(self._details.most_common())
        if self._categories:
            commonest = self._categories.most_common(_COMMONEST)
            found["distinct"] = len(self._categories)
            found["commonest"] = {value.decode(): count for value, count in commonest}
        return found
