"""Grouping each record's values into rows, as a RaggedFeature's partitions say."""

from __future__ import annotations

import numpy as np

from ingest.formats.features import (
    KeyedPartition,
    RowLengths,
    RowLimits,
    RowSplits,
    RowStarts,
    ValueRowIds,
)
from ingest.formats.fields import shaped
from ingest.values.columns import Dense, Layout, Lists
from ingest.values.composite import splits_of
from ingest.values.dtypes import Array

# Row ids can call for rows that take no space in the record.
_MOST_EMPTY_ROWS = 1 << 20


class Misfit(Exception):
    """Stored features that contradict each other in `row`."""

    def __init__(self, row: int, cause: str) -> None:
        self.row, self.cause = row, cause


def first_true(flags: Array) -> int | None:
    return int(flags.argmax()) if flags.any() else None


def group_uniformly(values: Lists, shape: tuple[int, ...], size: int) -> Lists:
    """Each record's values as rows of `shape`, which holds `size` values."""
    lengths = values.lengths()
    if (row := first_true(lengths % size != 0)) is not None:
        raise Misfit(row, f"expected a multiple of {size} values, but found {lengths[row]}")
    inner = values.values
    if isinstance(inner, Lists):
        grouped = Lists(inner, np.arange(0, len(inner) + 1, size), inner.layout)
        return Lists(grouped, values.splits // size, values.layout)
    return Lists(shaped(inner, shape), values.splits // size, values.layout)


def group_by_partition(
    values: Lists, partition: KeyedPartition, stored: Lists, layout: Layout
) -> Lists:
    """Each record's values as the rows that its `stored` partition describes."""
    assert isinstance(stored.values, Dense)
    numbers, totals = stored.values.array, values.lengths()
    is_sound, limits, splits = _limits(partition, numbers, stored, totals)
    # Every record's limits must rise from 0 to its number of values.
    counts = np.diff(splits)
    records, filled = np.repeat(np.arange(len(totals)), counts), counts > 0
    previous = np.roll(limits, 1)
    previous[splits[:-1][filled]] = 0
    is_sound[records[limits < previous]] = False
    is_sound &= _last_of_each(limits, splits, 0) == totals
    if (row := first_true(~is_sound)) is not None:
        given = numbers[stored.splits[row] : stored.splits[row + 1]]
        raise Misfit(
            row,
            f"expected {partition} to partition {totals[row]} values, but found "
            f"{np.array2string(given, threshold=12, separator=', ')}",
        )
    rows = Lists(values.values, np.append(0, limits + values.splits[records]), layout)
    return Lists(rows, splits, layout)


def _last_of_each(numbers: Array, splits: Array, empty: int) -> Array:
    return np.where(np.diff(splits) > 0, np.append(empty, numbers)[splits[1:]], empty)


def _limits(
    partition: KeyedPartition, numbers: Array, stored: Lists, totals: Array
) -> tuple[Array, Array, Array]:
    """Which records are sound so far, where each row stops in its record, and the rows' splits."""
    counts, splits = stored.lengths(), stored.splits
    is_sound, filled = np.ones(len(counts), bool), counts > 0
    firsts = splits[:-1][filled]
    if isinstance(partition, RowLimits):
        return is_sound, numbers, splits
    if isinstance(partition, RowLengths):
        # Clipping keeps a wrong length wrong, and the sums from overflowing.
        sums = splits_of(numbers.clip(-1, totals.repeat(counts) + 1))
        return is_sound, sums[1:] - sums[splits[:-1]].repeat(counts), splits
    if isinstance(partition, ValueRowIds):
        return _limits_of_row_ids(numbers, stored, totals)
    is_sound[filled] = numbers[firsts] == 0
    if isinstance(partition, RowSplits):
        return is_sound, np.delete(numbers, firsts), splits_of(counts - filled)
    assert isinstance(partition, RowStarts)
    limits = np.roll(numbers, -1)
    limits[splits[1:][filled] - 1] = totals[filled]
    return is_sound, limits, splits


def _limits_of_row_ids(ids: Array, stored: Lists, totals: Array) -> tuple[Array, Array, Array]:
    counts = stored.lengths()
    records = np.repeat(np.arange(len(counts)), counts)
    is_sound = counts == totals
    falls = (ids[1:] < ids[:-1]) & (records[1:] == records[:-1])
    is_sound[records[1:][falls]] = False
    is_sound[records[(ids < 0) | (ids >= counts[records] + _MOST_EMPTY_ROWS)]] = False
    rows = np.where(is_sound, _last_of_each(ids, stored.splits, -1) + 1, 0)
    splits, kept = splits_of(rows), is_sound[records]
    sums = splits_of(np.bincount((ids + splits[records])[kept], minlength=splits[-1]))
    return is_sound, sums[1:] - sums[splits[:-1]].repeat(rows), splits
