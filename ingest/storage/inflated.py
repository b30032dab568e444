"""Local inflated copies of compressed files, which can be read at any offset."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path

from ingest.storage.atomic import AtomicFile
from ingest.storage.blocks import BLOCK_BYTES
from ingest.storage.compression import reopen_content
from ingest.storage.files import StoredFile
from ingest.storage.user_cache import cache_folder, location_of, name_for

if sys.platform != "win32":
    import fcntl


def inflated_copy(file: StoredFile, compression: str, size: int) -> str:
    """The path of a copy of the `size` bytes of content. Copies of other versions are removed."""
    folder = cache_folder("inflated") / name_for(location_of(file.url))
    folder.mkdir(exist_ok=True)
    path = folder / f"{name_for(file.stamp)}.copy"
    with _taking_turns(folder / "lock"):
        if not path.exists() or path.stat().st_size != size:
            for outdated in folder.glob("*.copy"):
                outdated.unlink(missing_ok=True)
            _inflate(file, compression, path)
    return str(path)


def _inflate(file: StoredFile, compression: str, path: Path) -> None:
    content = reopen_content(file, compression, 0, BLOCK_BYTES)
    with contextlib.closing(content), AtomicFile(str(path)) as copy:
        while len(data := content.read(BLOCK_BYTES)):
            copy.write(data.data)
        file.read_ranges([(0, 1)])  # which fails if the file has changed meanwhile


@contextlib.contextmanager
def _taking_turns(path: Path) -> Iterator[None]:
    """The workers of one job all want the same copy at once, and one of them is enough."""
    with open(path, "ab") as lock, contextlib.ExitStack() as stack:
        if sys.platform != "win32":
            with contextlib.suppress(OSError):  # a filesystem without locks
                fcntl.flock(lock, fcntl.LOCK_EX)
                stack.callback(fcntl.flock, lock, fcntl.LOCK_UN)  # a fork would hold it on
        yield
