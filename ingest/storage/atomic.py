"""Writing a file that appears whole or not at all."""

from __future__ import annotations

import contextlib
import errno
import os
import secrets
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from typing import Any, Protocol, Self

from ingest.errors import InvalidArgumentError, ResourceExhaustedError
from ingest.storage.staging import StagedFile
from ingest.storage.urls import StorageOptions, filesystem, is_local, naming_errors, redact

_PART_BYTES = 8 << 20
# S3 takes 10,000 parts at most, so parts grow with the object.
_PARTS_OF_EQUAL_SIZE = 1000


class _Draft(Protocol):
    def write(self, pieces: Iterable[Any]) -> None: ...

    def prepare(self) -> None: ...

    def commit(self) -> None: ...

    def discard(self) -> None: ...


class AtomicFile:
    """`commit` puts the file under its name. A `with` block commits unless it raises.

    After an error, or if the object is dropped, nothing is left behind. Without `sync`, a local
    file does not wait for the disk, so a power cut soon after the commit can damage it.
    """

    def __init__(self, url: str, options: StorageOptions = None, *, sync: bool = True) -> None:
        self.url = url
        with _naming_write_errors(url):
            self._draft = _start_draft(url, options, sync)
        self._discard = weakref.finalize(self, _discard, self._draft, os.getpid())

    @property
    def staged_path(self) -> str | None:
        """Where the bytes can be read before the commit, if anywhere."""
        return self._draft.path if isinstance(self._draft, StagedFile) else None

    @property
    def is_open(self) -> bool:
        """Whether the file is neither committed nor discarded."""
        return self._discard.alive

    def write(self, data: Any) -> None:
        self.write_pieces([data])

    def write_pieces(self, pieces: Iterable[Any]) -> None:
        with self._discarding_on_error():
            self._draft.write(pieces)

    def prepare(self) -> None:
        """End the writing and store the bytes, so that `commit` has little left that can fail."""
        with self._discarding_on_error():
            self._draft.prepare()

    def commit(self) -> None:
        with self._discarding_on_error():
            self._draft.prepare()
            self._draft.commit()
        self._discard.detach()

    def discard(self) -> None:
        """Give up the file. After a commit, this does nothing."""
        self._discard()

    @contextlib.contextmanager
    def _discarding_on_error(self) -> Iterator[None]:
        if not self.is_open:
            raise ValueError(f"{redact(self.url)} has been committed or discarded already")
        try:
            with _naming_write_errors(self.url):
                yield
        except BaseException:
            self.discard()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        self.commit() if kind is None and self.is_open else self.discard()


def _discard(draft: _Draft, process: int) -> None:
    if process == os.getpid():  # a forked child does not own its parent's file
        with contextlib.suppress(Exception):  # the error that led here matters more
            draft.discard()


@contextlib.contextmanager
def _naming_write_errors(url: str) -> Iterator[None]:
    with naming_errors(url):
        try:
            yield
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            raise ResourceExhaustedError(
                f"{redact(url)}: no room to write it ({error.strerror}); "
                "free some space or write elsewhere"
            ) from error


def _start_draft(url: str, options: StorageOptions, sync: bool) -> _Draft:
    if is_local(url):
        return StagedFile(url, sync)
    fs, path = filesystem(url, options)
    protocols = {fs.protocol} if isinstance(fs.protocol, str) else set(fs.protocol)
    if "file" in protocols:
        return StagedFile(path, sync)
    if protocols & {"http", "https"}:
        raise InvalidArgumentError(f"{redact(url)}: HTTP is read-only; write elsewhere")
    if "memory" in protocols:
        return _MemoryDraft(fs, path)
    if protocols & {"s3", "gs", "gcs"}:
        # GCS charges nothing for an unfinished upload, and drops it by itself.
        return _Upload(fs, path, needs_abort="s3" in protocols)
    return _Spool(fs, path)


class _Upload:
    """A multipart or resumable upload, which the store shows only once it is completed."""

    def __init__(self, fs: Any, path: str, needs_abort: bool) -> None:
        self._fs, self._path, self._needs_abort = fs, path, needs_abort
        self._file = fs.open(path, "wb", block_size=_PART_BYTES, autocommit=False)
        fs.transaction.files.remove(self._file)  # or it would live as long as the filesystem

    def write(self, pieces: Iterable[Any]) -> None:
        self._file.writelines(pieces)
        if not getattr(self._fs, "fixed_upload_size", False):
            self._file.blocksize = max(_PART_BYTES, self._file.tell() // _PARTS_OF_EQUAL_SIZE)

    def prepare(self) -> None:
        self._file.close()

    def commit(self) -> None:
        self._file.commit()
        self._fs.invalidate_cache(self._path)

    def discard(self) -> None:
        self._file.closed = True  # closing would send what is still buffered
        if self._needs_abort:
            self._file.discard()


class _MemoryDraft:
    """`memory://` shows a file as soon as it is opened, so this one is made apart from it."""

    def __init__(self, fs: Any, path: str) -> None:
        from fsspec.implementations.memory import MemoryFile

        self._file = MemoryFile(fs, path)

    def write(self, pieces: Iterable[Any]) -> None:
        self._file.writelines(pieces)

    def prepare(self) -> None:
        self._file.seek(0)

    def commit(self) -> None:
        self._file.commit()

    def discard(self) -> None:
        self._file.truncate(0)


class _Spool:
    """For other filesystems: a nameless local file, sent under a hidden name and then renamed."""

    def __init__(self, fs: Any, path: str) -> None:
        self._fs, self._path = fs, path
        self._folder, slash, _ = path.rpartition("/")
        self._hidden = f"{self._folder}{slash}.ingest-{secrets.token_hex(8)}.upload"
        self._file = tempfile.TemporaryFile()  # noqa: SIM115

    def write(self, pieces: Iterable[Any]) -> None:
        self._file.writelines(pieces)

    def prepare(self) -> None:
        self._file.flush()

    def commit(self) -> None:
        if self._folder and not self._fs.exists(self._folder):
            self._fs.makedirs(self._folder, exist_ok=True)
        self._file.seek(0)
        with self._file, self._fs.open(self._hidden, "wb") as target:
            while part := self._file.read(_PART_BYTES):
                target.write(part)
        self._fs.mv(self._hidden, self._path)

    def discard(self) -> None:
        try:
            self._file.close()
        finally:
            self._fs.rm_file(self._hidden)
