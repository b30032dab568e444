"""The user's cache folder, for what can be made again from the data."""

from __future__ import annotations

import hashlib
import os
from pathlib import Path

from ingest.errors import PermissionDeniedError
from ingest.storage.credentials import identity
from ingest.storage.urls import is_local


def cache_folder(kind: str) -> Path:
    """The folder for one kind of file. It is private, since it may hold copies of records."""
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    folder = Path(os.environ.get("INGEST_CACHE_DIR") or Path(base, "ingest"), kind)
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        if not os.access(folder, os.W_OK):
            raise PermissionError("permission denied")
    except OSError as error:
        raise PermissionDeniedError(
            f"the cache folder {folder} cannot be written ({error}); set INGEST_CACHE_DIR to one "
            "that can"
        ) from None
    return folder


def name_for(*texts: str) -> str:
    """A file name that stands for `texts` and shows nothing of them."""
    return hashlib.sha256(os.fsencode("\0".join(texts))).hexdigest()[:32]


def location_of(url: str) -> str:
    """The same for the ways to spell one file, with no credential."""
    return os.path.realpath(url) if is_local(url) else identity(url)
