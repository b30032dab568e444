"""Temporary files beside their destination, each locked for as long as its writer lives."""

from __future__ import annotations

import contextlib
import ctypes
import io
import os
import re
import secrets
import socket
import stat
import sys
import threading
import time
import zlib
from collections.abc import Iterable
from typing import Any

from ingest.errors import AlreadyExistsError
from ingest.storage.scatter import move_all

_NAME = re.compile(r"\.ingest-(?P<host>[0-9a-f]{8})-[0-9a-f]{16}\.tmp")
# Some network filesystems keep locks within a host, so another host's file must also be idle.
_IDLE_SECONDS = 3600
_WRITE_BACK_BYTES = 8 << 20
_BUFFER_BYTES = 1 << 16
_RESERVED_FROM_BYTES, _KEEP_SIZE = 1 << 19, 1
_libc = ctypes.CDLL(None) if sys.platform == "linux" else None
# Listing a large folder for each of its files would take quadratic time.
_REST_PER_ENTRY_SECONDS = 1e-4
_next_sweep: dict[str, float] = {}


class StagedFile:
    """A local file under a hidden name, which `commit` renames."""

    def __init__(self, destination: str, sync: bool) -> None:
        self._sync = sync
        self._destination = os.path.realpath(destination)
        folder = os.path.dirname(self._destination)
        mode = _mode_to_keep(self._destination)
        os.makedirs(folder, exist_ok=True)
        remove_abandoned(folder)
        self.path, self._file = _create_locked(folder)
        if mode is not None:
            with contextlib.suppress(OSError):  # not every filesystem has modes
                os.chmod(self.path, mode)
        # Our own buffer, because a forked child would flush a buffered file's a second time.
        self._buffer = bytearray()
        self._size = self._written_back = 0
        self._is_prepared = False
        self._syncing: threading.Thread | None = None
        self._sync_error: OSError | None = None

    def write(self, pieces: Iterable[Any]) -> None:
        views = [view.cast("B") for piece in pieces if (view := memoryview(piece)).nbytes]
        if len(self._buffer) + sum(map(len, views)) < _BUFFER_BYTES:
            self._buffer += b"".join(views)
        else:
            self._flush(views)

    def _flush(self, more: Iterable[memoryview] = ()) -> None:
        views, self._buffer = [memoryview(self._buffer), *more], bytearray()
        self._reserve(sum(map(len, views)))
        self._size += move_all(self._write_some, views)
        is_due = self._sync and self._size - self._written_back >= _WRITE_BACK_BYTES
        if is_due and not (self._syncing and self._syncing.is_alive()):
            # The disk keeps up with the writing, so that the final sync has little to wait for.
            self._syncing = threading.Thread(target=self._sync_early, name="ingest", daemon=True)
            self._syncing.start()
            self._written_back = self._size

    def _reserve(self, size: int) -> None:
        """Have the space found at once and not page by page, which is a third of a write.

        A failure shows in the write. Where this does nothing, `posix_fallocate` writes zeros.
        """
        if _libc and size >= _RESERVED_FROM_BYTES:
            span = ctypes.c_int64(self._size), ctypes.c_int64(size)
            _libc.fallocate(self._file.fileno(), _KEEP_SIZE, *span)

    def _sync_early(self) -> None:
        try:
            os.fsync(self._file.fileno())
        except OSError as error:  # the system reports a lost write only once
            self._sync_error = error

    def _await_sync(self) -> None:
        # The collector can discard a file from any thread.
        thread = self._syncing
        if thread and thread.is_alive() and thread is not threading.current_thread():
            thread.join()

    def _write_some(self, views: list[memoryview], _: int) -> int:
        if sys.platform == "win32":
            return self._file.write(views[0])
        return os.writev(self._file.fileno(), views)

    def prepare(self) -> None:
        self._flush()
        if self._sync and not self._is_prepared:
            self._await_sync()
            if self._sync_error:
                raise self._sync_error
            os.fsync(self._file.fileno())
            self._is_prepared = True

    def commit(self) -> None:
        if sys.platform == "win32":  # an open file cannot be renamed there
            self._file.close()
        os.replace(self.path, self._destination)
        self._file.close()

    def discard(self) -> None:
        self._await_sync()
        with contextlib.suppress(OSError):
            self._file.close()
        os.remove(self.path)


def _mode_to_keep(path: str) -> int | None:
    try:
        mode = os.stat(path).st_mode
    except FileNotFoundError:
        return None
    except NotADirectoryError:
        cause = "one of its parents is a file, not a directory"
        raise AlreadyExistsError(f"cannot write {path}: {cause}; choose another name") from None
    if not stat.S_ISREG(mode):
        raise AlreadyExistsError(f"{path} exists and is not a regular file; choose another name")
    return stat.S_IMODE(mode)


def _host() -> str:
    return f"{zlib.crc32(os.fsencode(socket.gethostname())):08x}"


def _create_locked(folder: str) -> tuple[str, io.FileIO]:
    while True:
        path = os.path.join(folder, f".ingest-{_host()}-{secrets.token_hex(8)}.tmp")
        file = io.FileIO(path, "x")
        try:
            _lock(file)
        except BlockingIOError:  # a sweep got in between, and is about to remove the file
            file.close()
            continue
        except OSError:  # without locks, no sweep removes anything
            pass
        if os.path.exists(path):
            return path, file
        file.close()


def _lock(file: io.FileIO) -> None:
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


def remove_abandoned(folder: str) -> None:
    """Remove the temporary files in a local folder whose writers have died."""
    if time.monotonic() < _next_sweep.get(folder, 0):
        return
    try:
        names = os.listdir(folder)
    except OSError:
        return
    found = [match for name in names if (match := _NAME.fullmatch(name))]
    for match in found:
        with contextlib.suppress(OSError):  # it is in use, gone, or another user's
            _remove_if_abandoned(os.path.join(folder, match[0]), match["host"])
    if len(names) > 100:
        _next_sweep[folder] = time.monotonic() + len(names) * _REST_PER_ENTRY_SECONDS


def _remove_if_abandoned(path: str, host: str) -> None:
    if host != _host() and time.time() - os.path.getmtime(path) < _IDLE_SECONDS:
        return
    if sys.platform == "win32":  # it refuses to remove an open file
        os.remove(path)
        return
    with io.FileIO(path, "r+") as file:
        _lock(file)
        os.remove(path)
