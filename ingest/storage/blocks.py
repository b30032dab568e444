"""Reading a stream in blocks that a decoder consumes from the front."""

from __future__ import annotations

import numpy as np

from ingest.storage.files import ByteStream
from ingest.storage.urls import naming_errors
from ingest.values.dtypes import Array

BLOCK_BYTES = 4 << 20
_FIRST_BLOCK_BYTES = 1 << 17


class Blocks:
    """`data` holds the unconsumed bytes, the first of them at `offset` in the stream.

    Each block is new memory, so chunks may point into it and decoders may write to it.
    """

    def __init__(self, stream: ByteStream, name: str, block_bytes: int, offset: int = 0) -> None:
        self.data: Array = np.empty(0, np.uint8)
        self.name, self.offset, self.block_bytes = name, offset, block_bytes
        self._stream = stream
        self._next_bytes = min(block_bytes, _FIRST_BLOCK_BYTES)
        self._ended = False
        self._error: Exception | None = None

    def extend(self, total: int = 0) -> bool:
        """Read another block, or up to `total` bytes in `data` if that is more. False at the end.

        An error from the stream is raised only once the bytes before it have been offered.
        """
        kept = filled = len(self.data)
        if not self._ended:
            block = np.empty(max(total, kept + self._next_bytes), np.uint8)
            block[:kept] = self.data
            self._next_bytes = self.block_bytes
            filled = self._fill(block.data, kept)
            self.data = block[:filled] if 2 * filled > len(block) else block[:filled].copy()
        if filled == kept and self._error is not None:
            raise self._error
        return filled > kept

    def _fill(self, block: memoryview, filled: int) -> int:
        try:
            with naming_errors(self.name):
                while filled < len(block) and not self._ended:
                    count = self._stream.readinto(block[filled:])
                    self._ended = not count
                    filled += count
        except Exception as error:
            self._ended, self._error = True, error
        return filled

    def peek(self, count: int) -> bytes:
        """The next `count` bytes, or as many as come before the end or an error."""
        try:
            while len(self.data) < count and self.extend(count):
                pass
        except Exception:  # it is raised again once these bytes are used up
            if not len(self.data):
                raise
        return self.data[:count].tobytes()

    def consume(self, count: int) -> Array:
        taken, self.data = self.data[:count], self.data[count:]
        self.offset += len(taken)
        return taken

    def read(self, at_most: int) -> Array:
        """Consume some bytes. None are returned only at the end."""
        if not len(self.data):
            self.extend()
        return self.consume(at_most)

    def skip_to(self, offset: int) -> None:
        while self.offset < offset and len(self.read(offset - self.offset)):
            pass

    def close(self) -> None:
        self._stream.close()
