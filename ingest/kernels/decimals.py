"""From float32 values to the float64 values of their shortest decimal forms."""

from __future__ import annotations

from typing import Any

import numpy as np

from ingest.kernels.jit import helper, kernel


@helper
def _shortest(value: Any, bits: Any, powers: Any) -> Any:
    """NaN unless float64 arithmetic, whose powers of ten are exact up to 1e22, settles it."""
    # 1233 / 4096 is log10(2). At this scale no two whole numbers round to the same float32.
    coarsest = 5 - (((bits >> 23 & 0xFF) - 127) * 1233 >> 12)
    wide = np.float64(value)
    for places in range(coarsest, coarsest + 4):
        if abs(places) >= len(powers):
            break
        power = powers[abs(places)]
        scaled = wide * power if places >= 0 else wide / power
        digits = np.rint(scaled)
        near = digits / power if places >= 0 else digits * power
        if np.float32(near) == value:
            # From 2**24 on, a short decimal can lie exactly halfway between two float32 values.
            is_tie = abs(scaled - digits) == 0.5 or (near != wide and abs(wide) >= 2.0**24)
            return np.nan if is_tie else near
        if not bits & 0x7FFFFF:  # a power of two has nearer neighbours below than above
            break
    return np.nan


@kernel("void(float32[::1], int32[::1], float64[::1], float64[::1])")
def widen(values: Any, bits: Any, powers: Any, out: Any) -> None:
    """Fill `out`, with NaN for each value that needs more than float64 arithmetic."""
    for index in range(len(values)):
        value = values[index]
        out[index] = _shortest(value, np.int64(bits[index]), powers) if value else value
