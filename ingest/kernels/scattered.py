"""Reading many small ranges of local files in one call. POSIX only."""

from __future__ import annotations

from typing import Any

from numba.core import types

from ingest.kernels.jit import kernel
from ingest.kernels.memory import address_of

_pread = types.ExternalFunction(
    "pread", types.int64(types.int32, types.int64, types.int64, types.int64)
)


@kernel("void(int32[::1], int64[::1], int64[::1], int64[::1], uint8[::1], boolean[::1])")
def read(descriptors: Any, files: Any, offsets: Any, splits: Any, block: Any, done: Any) -> None:
    """Fill `block` between each two `splits`, from that row's offset in that row's file.

    A row stays not `done` if its file's descriptor is negative, or if one call did not fill it.
    """
    for row in range(len(files)):
        descriptor, size = descriptors[files[row]], splits[row + 1] - splits[row]
        if descriptor >= 0:
            target = address_of(block) + splits[row]
            done[row] = _pread(descriptor, target, size, offsets[row]) == size
