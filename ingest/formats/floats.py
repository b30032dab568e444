"""Storing float64 values in a format that has only float32."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

import numpy as np

from ingest import kernels
from ingest.errors import InvalidArgumentError
from ingest.values.dtypes import Array

# One mode for every column, or a mode for each of some columns.
Float64Option: TypeAlias = str | Mapping[str, str]
MODES = ("error", "narrow", "exact")

_POWERS_OF_TEN = np.array([float(10**exponent) for exponent in range(23)])
_LARGEST = float(np.finfo(np.float32).max)
_FIRST_LOOK = 16


class PrecisionError(InvalidArgumentError):
    """A float64 column would change if it were stored as float32."""


def check_option(option: Float64Option) -> None:
    for mode in option.values() if isinstance(option, Mapping) else [option]:
        if mode not in MODES:
            raise InvalidArgumentError(
                f"float64 must be 'error', 'narrow' or 'exact', or a dict of them, not {mode!r}"
            )


def mode_of(option: Float64Option, column: str) -> str:
    return option if isinstance(option, str) else option.get(column, "error")


class Misfits(NamedTuple):
    """A value that is no float32, and one that is not the shortest decimal form of a float32."""

    binary: float | None = None
    decimal: float | None = None

    def merged(self, other: Misfits) -> Misfits:
        pairs = zip(self, other, strict=True)
        return Misfits(*(theirs if ours is None else ours for ours, theirs in pairs))

    @property
    def restoration(self) -> str:
        """How the values come back from float32: "binary", "decimal", or only "narrowed"."""
        if self.binary is None:
            return "binary"
        return "decimal" if self.decimal is None else "narrowed"

    def require_none(self, column: str) -> None:
        """Raise unless one of the two ways restores every value."""
        if self.binary is None or self.decimal is None:
            return
        value, mixed = self.decimal, ""
        if float(narrowed(np.array(value))) == value:
            value = self.binary
            mixed = f" (its decimal form would restore it, but not {self.decimal!r})"
        raise PrecisionError(
            f"column {column!r} holds {value!r}, which an Example's float32 would turn into "
            f'{float(narrowed(np.array(value)))!r}{mixed}; pass float64="narrow" to accept that, '
            'or float64="exact" to store raw bytes that ingest.read restores (--float64 on the '
            "command line)"
        )


def narrowed(values: Array) -> Array:
    with np.errstate(over="ignore", under="ignore", invalid="ignore"):
        return values.astype(np.float32)


def by_decimal_form(values: Array) -> Array:
    """The float64 values that a vector of float32 values prints as: 9.99, not 9.98999977."""
    values, wide = np.require(values, np.float32, ["C", "W"]), np.empty(len(values))
    kernels.decimals.widen(values, values.view(np.int32), _POWERS_OF_TEN, wide)
    unsettled = np.isnan(wide) & ~np.isnan(values)
    if unsettled.any():
        wide[unsettled] = list(map(_as_printed, values[unsettled]))
    return wide


def _as_printed(value: np.float32) -> float:
    return float(np.format_float_scientific(value))  # `str` would follow NumPy's print options


def survives(value: float) -> bool:
    """Whether one finite number comes back from float32, in either of the two ways."""
    if not abs(value) <= _LARGEST:
        return False
    narrow = np.float32(value)
    return float(narrow) == value or _as_printed(narrow) == value


def find_misfits(values: Array, narrow: Array) -> Misfits:
    """Compare a vector of float64 values with `narrow`, which is `narrowed(values)`."""
    decimal = _first_change(values[:_FIRST_LOOK], by_decimal_form(narrow[:_FIRST_LOOK]))
    if decimal is None and len(values) > _FIRST_LOOK:
        decimal = _first_change(values, by_decimal_form(narrow))
    return Misfits(_first_change(values, narrow), decimal)


def _first_change(values: Array, restored: Array) -> float | None:
    changed = values[values != restored]
    if len(changed) and math.isnan(changed[0]):
        changed = changed[~np.isnan(changed)]
    return float(changed[0]) if len(changed) else None
