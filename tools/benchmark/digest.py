"""A digest of batches that depends on every value and on its row, but not on the rows' order."""

from __future__ import annotations

import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np


def digest_batches(batches: Iterable[Any]) -> tuple[int, int]:
    count = total = 0
    for batch in batches:
        rows = _mix(_row_hashes(batch))
        count += len(rows)
        total += int(rows.sum())
    return count, total % 2**64


def _mix(words: np.ndarray) -> np.ndarray:
    words = (words ^ words >> np.uint64(31)) * np.uint64(0x9E3779B97F4A7C15)
    return words ^ words >> np.uint64(29)


def _row_hashes(value: Any) -> np.ndarray:
    if isinstance(value, (dict, tuple)):
        parts = [value[key] for key in sorted(value)] if isinstance(value, dict) else value
        total = np.uint64(0)
        for part in parts:
            total = _mix(total + _row_hashes(part))
        return total
    if hasattr(value, "row_splits"):
        splits, flat = np.asarray(value.row_splits), _row_hashes(value.values)
        places = np.arange(len(flat)) - np.repeat(splits[:-1], np.diff(splits))
        sums = np.cumsum(np.append(np.uint64(0), _mix(flat + places.astype(np.uint64))))
        return np.diff(sums[splits])
    array = np.asarray(value)
    if array.dtype == object:
        words = np.fromiter(map(zlib.crc32, array.flat), np.uint64, array.size)
    else:
        words = np.ascontiguousarray(array).view(f"u{array.itemsize}").astype(np.uint64)
    words = words.reshape(len(array), array.size // max(len(array), 1))
    return _mix(words + np.arange(words.shape[1], dtype=np.uint64)).sum(axis=1)
