"""Paths and URLs: their spelling, their filesystem, and how they are shown."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

from ingest.errors import NotFoundError, OpError, PermissionDeniedError, UnavailableError

PathLike: TypeAlias = str | bytes | os.PathLike[str]
StorageOptions: TypeAlias = Mapping[str, Any] | None


def as_url(path: PathLike) -> str:
    return os.path.expanduser(os.fsdecode(path))


def is_local(url: str) -> bool:
    return "://" not in url


def redact(url: str) -> str:
    """`url` without a password or a query string, for messages and stored files."""
    url = re.sub(r"(://[^/:@]*):[^/]*@", r"\1:***@", url)
    return re.sub(r"(https?://[^?]*)\?.*?(?=::|$)", r"\1", url)


def filesystem(url: str, options: StorageOptions) -> tuple[Any, str]:
    """The fsspec filesystem for `url`, and the path within it."""
    import fsspec

    fs, path = fsspec.url_to_fs(url, **(options or {}))
    return fs, path


@contextlib.contextmanager
def naming_errors(url: str) -> Iterator[None]:
    """Turn an error from storage into ours, naming `url`."""
    try:
        yield
    except OpError:
        raise
    except FileNotFoundError:
        raise NotFoundError(f"{redact(url)}: no such file") from None
    except PermissionError:
        raise PermissionDeniedError(f"{redact(url)}: permission denied") from None
    except IsADirectoryError:
        pattern = redact(url).rstrip("/") + "/*"
        raise NotFoundError(f"{redact(url)} is a directory; its files are {pattern!r}") from None
    except OSError as error:
        raise UnavailableError(f"{redact(url)}: {error}") from error
