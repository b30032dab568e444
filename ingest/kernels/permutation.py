"""A keyed permutation of any number of positions, which needs no table."""

from __future__ import annotations

from typing import Any

from ingest.kernels.jit import helper, kernel
from ingest.kernels.memory import leading_zeros, shift_right, wrapping_add, wrapping_multiply

# A network on fewer bits reaches too few permutations, and reaches them unevenly.
_LEAST_BITS = 8


@helper
def _scrambled(value: int, key: int) -> Any:
    """The output function of SplitMix64 (Steele et al., 2014)."""
    value = wrapping_add(wrapping_multiply(value, -0x61C8864680B583EB), key)
    value = wrapping_multiply(value ^ shift_right(value, 30), -0x40A7B892E31B1A47)
    value = wrapping_multiply(value ^ shift_right(value, 27), -0x6B2FB644ECCEEE15)
    return shift_right(value, 32)


@kernel("void(int64[::1], int64, int64[::1])")
def permute(positions: Any, size: int, keys: Any) -> None:
    """Replace each of `positions`, all below `size`, by its image. Each key makes one round.

    A Feistel network permutes the next power of two, and is applied again to an image that is
    too large. It adds where most XOR, which would give even permutations only.
    """
    bits = max(64 - leading_zeros(size - 1), _LEAST_BITS)
    low_bits = bits // 2
    low_mask, high_mask = (1 << low_bits) - 1, (1 << bits - low_bits) - 1
    for row in range(len(positions)):
        value = positions[row]
        while True:
            high, low = value >> low_bits, value & low_mask
            for pair in range(len(keys) // 2):
                high = (high + _scrambled(low, keys[2 * pair])) & high_mask
                low = (low + _scrambled(high, keys[2 * pair + 1])) & low_mask
            value = high << low_bits | low
            if value < size:
                break
        positions[row] = value
