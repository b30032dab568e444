"""A remote file as a stream, with several ranges under way ahead of its reader."""

from __future__ import annotations

import threading
from collections import deque
from concurrent.futures import CancelledError, Future

from ingest.errors import UnavailableError
from ingest.storage.backends import Version
from ingest.storage.budget import Budget
from ingest.storage.credentials import redact
from ingest.storage.download import Download, Piece, in_background

_LEAST_PIECE, _FIRST_PIECE, _LARGEST_PIECE = 1 << 18, 1 << 20, 4 << 20
# The window starts small and grows with what is read, so that a look at a file costs little.
_FIRST_WINDOW, _GROWTH = 8 << 20, 8


class RemoteStream:
    """It starts to download when it is made. No request is spent on learning the size."""

    def __init__(self, download: Download, offset: int, budget: Budget) -> None:
        self.download = download
        self._budget = budget
        self._lock = threading.RLock()
        self._pieces: deque[tuple[Future[Piece], int]] = deque()
        self._next, self._held, self._consumed = offset, 0, 0
        self._early, self._closed = True, False
        with self._lock:
            size = min(_FIRST_PIECE, self._piece_bytes())
            budget.reserve(size, needed=True)
            self._ask(size).add_done_callback(self._first_arrived)

    def _piece_bytes(self) -> int:
        return max(_LEAST_PIECE, min(self._budget.window_bytes // 2, _LARGEST_PIECE))

    def _ask(self, size: int) -> Future[Piece]:
        future = in_background(self.download.read(self._next, self._next + size))
        self._pieces.append((future, size))
        self._next += size
        self._held += size
        return future

    def _first_arrived(self, future: Future[Piece]) -> None:
        if not future.cancelled() and future.result().error is None:
            self._top_up()

    def _top_up(self) -> None:
        with self._lock:
            window = min(self._budget.window_bytes, _FIRST_WINDOW + _GROWTH * self._consumed)
            while not self._closed:
                size, end = self._piece_bytes(), self.download.end
                size = min(size, max(_FIRST_PIECE, self._consumed))
                size = size if end is None else min(size, end - self._next)
                needed = not self._pieces
                if size <= 0 or (self._held + size > window and not needed):
                    return
                if not self._budget.reserve(size, needed=needed, early=self._early):
                    return
                self._ask(size)

    def first_version(self) -> Version | None:
        """The version in the first reply, without claiming a reader's share of the budget."""
        self._front()
        return self.download.version

    def wait_until_open(self) -> str:
        """The file's version, once the first reply has come."""
        self._early = False
        piece = self._front()
        if piece and piece.error and not piece.length:
            raise piece.error
        self._top_up()
        return str(self.download.version)

    def _front(self) -> Piece | None:
        try:
            with self._lock:
                if self._closed:
                    raise CancelledError
                future = self._pieces[0][0] if self._pieces else None
            return future.result() if future else None
        except CancelledError:
            raise UnavailableError(f"{redact(self.download.url)}: reading was stopped") from None

    def readinto(self, target: memoryview, /) -> int:
        while piece := self._front():
            if piece.parts:
                part = piece.parts.popleft()
                if len(part) > len(target):
                    piece.parts.appendleft(part[len(target) :])
                    part = part[: len(target)]
                target[: len(part)] = part
                return len(part)
            if piece.error:
                raise piece.error
            self._drop_front()
            self._top_up()
        return 0

    def _drop_front(self) -> None:
        with self._lock:
            if self._pieces:
                future, size = self._pieces.popleft()
                future.cancel()
                self._held -= size
                self._consumed += size
                self._budget.release(size)

    def close(self) -> None:
        """Any thread may call this, and it wakes a reader that waits."""
        with self._lock:
            self._closed = True
            while self._pieces:
                self._drop_front()
        self.download.close()
