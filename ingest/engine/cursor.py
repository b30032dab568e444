"""The edge between two operators, where rows wait and saved state is worked out."""

from __future__ import annotations

from collections import deque
from typing import Any, TypeAlias

from ingest.engine.context import Cancelled, Context
from ingest.engine.node import UNLIMITED, Node, Reader
from ingest.errors import FailedPreconditionError
from ingest.values.columns import Column, concat

# A reader's state, and how many of the rows after it have been consumed.
Position: TypeAlias = tuple[Any, int]
END: Position = (None, -1)
# More chunks than this in one fill are a pile, in which the small ones are copied.
_PILE_CHUNKS = 4
_SMALL_BYTES = 1 << 18


def advanced(position: Position, rows: int) -> Position:
    return position[0], position[1] + rows


class Cursor:
    """Reads a node, which it opens at the first read.

    `fill` gets rows in hand and `take` removes them. An error or the end waits behind the rows.
    """

    def __init__(self, node: Node, context: Context, position: Position | None = None) -> None:
        self._node, self._context = node, context
        self.meter = context.meter.for_input(node)
        self.reader: Reader | None = None
        self._chunks: deque[tuple[Column, int, Position]] = deque()
        self._used = 0  # of the first chunk
        self._last = position or (None, 0)  # after everything that was read
        self._error: tuple[Exception, Position] | None = None
        self.in_hand = 0
        self.taken = 0  # by this cursor, in all

    def hold(self, rows: Column) -> None:
        """Take all the node's `rows` in hand, in place of ever opening it."""
        if rows:
            self._chunks.append((rows, len(rows), self._last))
        self.in_hand, self._last = len(rows), END

    @property
    def is_held(self) -> bool:
        """Whether everything that is left is in hand, in one chunk."""
        return self._last == END and self._error is None and len(self._chunks) <= 1

    @property
    def failing(self) -> bool:
        """Whether an error follows the rows in hand."""
        return self._error is not None

    def position(self) -> Position:
        """Where a new cursor must start, to give what this one has not handed over."""
        return advanced(self._chunks[0][2], self._used) if self._chunks else self._last

    def start(self) -> None:
        """Open a node whose opening cannot fail, and let it begin in the background."""
        self.reader = self.meter.timed(self._open, self._last[0])
        self.reader.start()

    def is_ready_for_next(self) -> bool:
        return self.reader is not None and self.reader.is_ready_for_next()

    def fill(self, count: int, demand: int, max_bytes: int = UNLIMITED) -> int:
        """Read until `count` rows are in hand or an error or the end is met. Never raises one.

        It also stops once it has read `max_bytes`.
        """
        added = 0
        while self.in_hand < count and self._error is None and self._last != END:
            if self._context.scope.cancelled:
                raise Cancelled
            before = self.in_hand
            size = self._pull(max(count, demand) - before)
            if self.in_hand > before:
                added, max_bytes = added + 1, max_bytes - size
                if added > _PILE_CHUNKS:
                    self._lighten_pile(size)
                if max_bytes <= 0:
                    break
        return self.in_hand

    def _lighten_pile(self, newest_bytes: int) -> None:
        """A few rows can keep a whole read block alive, and a position a whole shuffle buffer."""
        chunks = self._chunks
        _, length, position = chunks[-3]
        chunks[-2] = *chunks[-2][:2], advanced(position, length)
        if newest_bytes < _SMALL_BYTES:
            chunks[-1] = chunks[-1][0].detach(), *chunks[-1][1:]

    def _pull(self, demand: int) -> int:
        """Read one chunk, and return its size in bytes."""
        state, replayed = self._last
        try:
            if self.reader is None:
                self.reader = self.meter.timed(self._open, state)
            chunk = self.meter.timed(self.reader.read, min(demand + replayed, UNLIMITED))
            if chunk is None and replayed:
                self.close()
                raise FailedPreconditionError("the data ends before the saved position")
        except Exception as error:
            self._error = error, (self.reader.state(), replayed) if self.reader else END
            return 0
        if chunk is None:
            self._last = END
            self.close()
            return 0
        count, size = len(chunk), chunk.nbytes
        self.meter.elements += count
        self.meter.bytes += size
        if count > replayed:
            rest = chunk.slice(replayed, count) if replayed else chunk
            self._chunks.append((rest, count - replayed, self._last))
            self.in_hand += count - replayed
        self._last = self.reader.state(), max(replayed - count, 0)
        return size

    def _open(self, state: Any) -> Reader:
        for watch in self._context.watchers:
            watch(self._node, self._context)
        return self._node.open(self._context.metered(self.meter), state)

    def peek(self, count: int) -> Column:
        """Up to `count` of the first rows in hand, which stay there."""
        chunk, length, _ = self._chunks[0]
        return chunk.slice(self._used, min(length, self._used + count))

    def take(self, count: int) -> Column:
        """Remove `count` rows, at least one, from those in hand."""
        self.in_hand -= count
        self.taken += count
        parts = []
        while count:
            chunk, length, _ = self._chunks[0]
            start, stop = self._used, min(length, self._used + count)
            parts.append(chunk if stop - start == length else chunk.slice(start, stop))
            count -= stop - start
            self._used = stop % length
            if stop == length:
                self._chunks.popleft()
        return concat(parts)

    def take_error(self) -> Exception | None:
        """With no rows left after a `fill`: remove the error and return it, or None at the end."""
        if self._error is None:
            return None
        (error, self._last), self._error = self._error, None
        return error

    def read(self, demand: int, at_most: int = UNLIMITED) -> Column | None:
        """The next rows, or None at the end. Raises the error that is next, if one is."""
        if self.fill(1, demand):
            return self.take(min(self.in_hand, at_most, self._context.settings.chunk_rows))
        if self._error is not None:
            raise self.take_error()  # type: ignore[misc]
        return None

    def close(self) -> None:
        reader, self.reader = self.reader, None
        if reader is not None:
            reader.close()
