"""The random stream and the buffer rule that reproduce tf.data's shuffle."""

from __future__ import annotations

from typing import Any

import numpy as np

from ingest.kernels.jit import kernel
from ingest.kernels.memory import shift_right, wrapping_multiply

_LOW = 0xFFFFFFFF


@kernel("void(int64, int64, int64, uint32[:, ::1])")
def philox(key: int, stream: int, first_block: int, blocks: Any) -> None:
    """Philox4x32-10 (Salmon et al., 2011): four words for each row of `blocks`."""
    for row in range(len(blocks)):
        a, b = (first_block + row) & _LOW, shift_right(first_block + row, 32)
        c, d = stream & _LOW, shift_right(stream, 32)
        key_low, key_high = key & _LOW, shift_right(key, 32)
        for _ in range(10):
            left, right = wrapping_multiply(a, 0xD2511F53), wrapping_multiply(c, 0xCD9E8D57)
            a, c = shift_right(right, 32) ^ b ^ key_low, shift_right(left, 32) ^ d ^ key_high
            b, d = right & _LOW, left & _LOW
            key_low, key_high = (key_low + 0x9E3779B9) & _LOW, (key_high + 0xBB67AE85) & _LOW
        blocks[row, 0], blocks[row, 1], blocks[row, 2], blocks[row, 3] = a, b, c, d


@kernel("void(uint32[::1], int64, uint32[::1])")
def draw(queue: Any, buffer_size: int, words: Any) -> None:
    """Swap one pick to the front of `queue` for each random word."""
    for head in range(len(words)):
        pick = np.uint64(head) + words[head] % np.uint32(min(buffer_size, len(queue) - head))
        queue[head], queue[pick] = queue[pick], queue[head]


@kernel("void(int64[::1], int64[::1], int64[::1], int64[::1], int64[::1])")
def group_by_part(indices: Any, bounds: Any, ends: Any, grouped: Any, places: Any) -> None:
    """Counting sort of `indices` by the part of `bounds` that each falls in.

    `grouped` gets the indices within their parts, `ends` (zeros at first) the end of each
    part's run in it, and `places` where each index went.
    """
    for row in range(len(indices)):
        part = 0
        for bound in range(1, len(ends)):
            part += indices[row] >= bounds[bound]
        places[row] = part
        ends[part] += 1
    total = 0
    for part in range(len(ends)):
        ends[part], total = total, total + ends[part]
    for row in range(len(indices)):
        part = places[row]
        places[row] = ends[part]
        grouped[ends[part]] = indices[row] - bounds[part]
        ends[part] += 1
