"""Reading a stream in blocks that a decoder consumes from the front."""

from __future__ import annotations

import threading
from collections import deque

import numpy as np

from ingest.storage.files import ByteStream
from ingest.storage.recycling import recycled
from ingest.storage.urls import naming_errors
from ingest.values.dtypes import Array

BLOCK_BYTES = 4 << 20
_FIRST_BLOCK_BYTES = 1 << 17
_LINE_BYTES = 64


class Blocks:
    """`data` holds the unconsumed bytes, the first of them at `offset` in the stream.

    Each block is new memory, so chunks may point into it and decoders may write to it.
    """

    def __init__(self, stream: ByteStream, name: str, block_bytes: int, offset: int = 0) -> None:
        self.data: Array = np.empty(0, np.uint8)
        self.name, self.offset, self.block_bytes = name, offset, block_bytes
        self._stream = stream
        self._next_bytes = min(block_bytes, _FIRST_BLOCK_BYTES)
        self._ended = self._closed = False
        self._error: Exception | None = None
        # Each has `_room` spare bytes in front, for the unconsumed end of the block before it.
        self.fetched: deque[Array] = deque()
        self._room = block_bytes // 8
        self._had_room = True
        self._reading = threading.Lock()

    @property
    def can_fetch(self) -> bool:
        """False at the end, and among records so large that fetched blocks would be copied."""
        return self._had_room and not self._ended

    def fetch(self) -> None:
        """Read a block for `extend` to find. Another thread may do this."""
        try:
            block = self._new_block(self._room, self._room + self.block_bytes)
        except (MemoryError, OSError):  # `extend` will meet this itself, and can raise it
            self._had_room = False
            return
        with self._reading:
            if (filled := self._fill(block.data, self._room)) > self._room:
                self.fetched.append(block[:filled])
        if self._closed:
            self.close()

    def extend(self, total: int = 0) -> bool:
        """Read another block, or up to `total` bytes in `data` if that is more. False at the end.

        An error from the stream is raised only once the bytes before it have been offered.
        """
        kept = len(self.data)
        self._had_room = kept <= self._room
        if not self._take_fetched(total):
            with self._reading:
                if not self._take_fetched(total) and (self.fetched or not self._ended):
                    self._read_now(total)
        if len(self.data) == kept and self._error is not None:
            raise self._error
        return len(self.data) > kept

    def _take_fetched(self, total: int) -> bool:
        start = self._room - len(self.data)
        if not self.fetched or start < 0 or len(self.fetched[0]) - start < total:
            return False
        block = self.fetched.popleft()
        block.data[start : self._room] = self.data.data  # NumPy would let go of the GIL
        self._hold(block[start:], self.block_bytes)
        return True

    def _read_now(self, total: int) -> None:
        parts = [self.data, *[block[self._room :] for block in self.fetched]]
        kept = sum(map(len, parts))
        block = self._new_block(kept, max(total, kept + self._next_bytes * (not self.fetched)))
        np.concatenate(parts, out=block[:kept])
        self.fetched.clear()
        self._next_bytes = self.block_bytes
        self._hold(block[: self._fill(block.data, kept)], len(block))

    def _hold(self, data: Array, allocated: int) -> None:
        self.data = data if 2 * len(data) > allocated else data.copy()

    def _fill(self, block: memoryview, filled: int) -> int:
        try:
            with naming_errors(self.name):
                while filled < len(block) and not self._ended:
                    count = self._stream.readinto(block[filled:])
                    self._ended |= not count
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
        """A `fetch` that is under way is not waited for: it closes the stream when it is done."""
        self._ended = self._closed = True
        if self._reading.acquire(blocking=False):
            try:
                self._stream.close()
            finally:
                self._reading.release()

    def _new_block(self, start: int, size: int) -> Array:
        """Memory that is aligned at `start`, without which some CPUs read five times slower."""
        usual = self._room + self.block_bytes + _LINE_BYTES
        if max(usual // 2, _FIRST_BLOCK_BYTES) < size <= usual - _LINE_BYTES:
            memory = recycled(usual)
        else:
            memory = np.empty(size + _LINE_BYTES, np.uint8)
        skipped = -(memory.ctypes.data + start) % _LINE_BYTES
        return memory[skipped : skipped + size]
