"""Getting ranges of one version of a remote file, through a network that fails."""

from __future__ import annotations

import asyncio
import os
from collections import deque
from collections.abc import Callable, Coroutine, Iterable
from concurrent.futures import Future
from typing import Any, NamedTuple, TypeAlias, TypeVar

from fsspec.asyn import get_loop, reset_lock

from ingest.storage.backends import Reply, Version, requester
from ingest.storage.chains import locate
from ingest.storage.failures import Backoff, changed, explained
from ingest.storage.urls import CONNECTIONS, StorageOptions, naming_errors

T = TypeVar("T")
Locate: TypeAlias = Callable[[str, StorageOptions], tuple[Any, str]]

if hasattr(os, "register_at_fork"):  # before 2025.5, fsspec left a child waiting on a dead loop
    os.register_at_fork(after_in_child=reset_lock)


def in_background(work: Coroutine[Any, Any, T]) -> Future[T]:
    return asyncio.run_coroutine_threadsafe(work, get_loop())


class Piece(NamedTuple):
    """The bytes of a range: all that the file has, or those that came before `error`."""

    parts: deque[memoryview]
    length: int
    error: Exception | None


class _Body:
    """A reply that is partly read. It was asked for from `wanted`, and `unused` is at `offset`."""

    def __init__(self) -> None:
        self.reply: Reply | None = None
        self.wanted, self.offset, self.unused = 0, 0, memoryview(b"")

    def close(self) -> None:
        reply, self.reply, self.unused = self.reply, None, memoryview(b"")
        if reply:
            reply.close()


class Download:
    """`version` comes with the first reply, and every later reply must agree with it."""

    def __init__(self, url: str, options: StorageOptions, locate: Locate = locate) -> None:
        self.url, self.options = url, options
        self.version: Version | None = None
        self.end: int | None = None
        self.is_encoded = False
        with naming_errors(url, options):
            self._request = requester(url, *locate(url, options))
        # Where ranges are not served, reads take turns at one body.
        self._ranged = False
        self._body, self._turn = _Body(), asyncio.Lock()

    async def read(self, start: int, stop: int) -> Piece:
        if not self._ranged:
            async with self._turn:
                if not self._ranged:
                    return await self._read(self._body, start, stop)
        return await self._read(_Body(), start, stop)

    async def read_all(self, ranges: Iterable[tuple[int, int]]) -> list[Piece]:
        connections = asyncio.Semaphore(CONNECTIONS // 2)

        async def read(start: int, stop: int) -> Piece:
            async with connections:
                return await self.read(start, stop)

        return await asyncio.gather(*(read(*span) for span in ranges))

    async def _read(self, body: _Body, start: int, stop: int) -> Piece:
        parts: deque[memoryview] = deque()
        offset, backoff, failure = start, Backoff(), None
        try:
            while offset < (stop if self.end is None else min(stop, self.end)):
                try:
                    if part := await self._next_part(body, offset, stop):
                        parts.append(part)
                        offset += len(part)
                        backoff.reset()
                    continue
                except Exception as error:
                    body.close()
                    if (delay := backoff.delay_after(error)) is None:
                        failure = explained(error, self.url, self.options)
                        failure.__context__ = None
                        break
                await asyncio.sleep(delay)
        except BaseException:
            body.close()
            raise
        if self._ranged or offset == self.end:
            body.close()
        return Piece(parts, offset - start, failure)

    async def _next_part(self, body: _Body, offset: int, stop: int) -> memoryview:
        """Some bytes from `offset`, or none if a step was needed to get nearer to them."""
        if body.reply is None or body.offset > offset:
            body.close()
            # One byte early, so that a read at the very end still learns the version.
            first = max(offset - 1, 0) if self.version is None else offset
            body.reply = await self._request(
                first, stop if self.end is None else min(stop, self.end)
            )
            self._accept(body.reply, offset)
            body.offset, body.wanted = body.reply.offset, offset
        elif not body.unused:
            body.unused = memoryview(await body.reply.read())
            if not body.unused:
                self._body_ended(body, body.reply)
        skipped = min(offset - body.offset, len(body.unused))
        part = body.unused[skipped : skipped + stop - offset]
        body.unused = body.unused[skipped + len(part) :]
        body.offset += skipped + len(part)
        return part

    def _accept(self, reply: Reply, offset: int) -> None:
        if self.version is None:
            self.version, self.end = reply.version, reply.version.size
            self.is_encoded = reply.is_encoded
            self._ranged = reply.ranged and self.end is not None
        if reply.version != self.version:
            raise changed(self.url)
        if reply.offset > offset:
            raise OSError(f"asked for bytes from {offset}, but the server sent {reply.offset}")

    def _body_ended(self, body: _Body, reply: Reply) -> None:
        if reply.ranged and body.offset > body.wanted:
            pass  # a server may send less of a range than was asked for
        elif self.end is None:
            self.end = body.offset
        else:
            raise ConnectionError(f"the data stops at byte {body.offset:,} of {self.end:,}")
        body.close()

    def close(self) -> None:
        if not self._ranged:
            get_loop().call_soon_threadsafe(self._body.close)
