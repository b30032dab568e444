"""What a storage client's exception means, and whether to try again."""

from __future__ import annotations

import errno
import random
import re
import time
from collections.abc import Mapping
from typing import Any

from ingest.errors import (
    FailedPreconditionError,
    NotFoundError,
    OpError,
    PermissionDeniedError,
    UnavailableError,
)
from ingest.storage.credentials import redact, scrub

FIRST_DELAY = 0.1
_LONGEST_DELAY = 5.0
_ATTEMPTS = 8
_PATIENCE_SECONDS = 60.0
# Clients are optional, so their exceptions are known by the names of their base classes.
_TRANSIENT = re.compile("Connection|Timeout|Payload|Incomplete|Disconnect|HttpProcessing|Streaming")
_LASTING = re.compile("Certificate|Fingerprint")


class StatusError(OSError):
    """A server's refusal."""

    def __init__(self, status: int, reason: str = "", retry_after: str = "") -> None:
        super().__init__(f"the server answered {status} {reason}".rstrip())
        self.status = status
        self.retry_after = int(retry_after) if retry_after.isdecimal() else 0


def changed(url: str) -> FailedPreconditionError:
    return FailedPreconditionError(
        f"{redact(url)} has changed since it was first read, and two versions of a file are "
        "never mixed; put the old one back, or start the pass again"
    )


def stale_copy(url: str) -> UnavailableError:
    return UnavailableError(f"{redact(url)}: the cached copy is partial or out of date; delete it")


def _status(error: BaseException) -> int | None:
    """The HTTP status behind an error of aiohttp, gcsfs, Azure or s3fs."""
    response = getattr(error.__cause__ or error, "response", None)
    found = [getattr(error, name, None) for name in ("status", "status_code")]
    if isinstance(response, dict):
        found.append(response.get("ResponseMetadata", {}).get("HTTPStatusCode"))
    if type(error).__name__ == "HttpError":
        found.append(getattr(error, "code", None))
    if str(error).startswith("Forbidden"):
        found.append(403)
    return next((status for status in found if isinstance(status, int)), None)


def _is_transient(error: BaseException) -> bool:
    if (status := _status(error)) is not None:
        return status in (408, 429) or (status >= 500 and status not in (501, 505))
    kinds = " ".join(kind.__name__ for kind in type(error).__mro__)
    if isinstance(error, OpError) or _LASTING.search(kinds):
        return False
    return bool(_TRANSIENT.search(kinds)) or getattr(error, "errno", None) == errno.EBUSY


def explained(error: Exception, url: str, options: Mapping[str, Any] | None = None) -> Exception:
    """Our error for a client's. It holds no link to that one, which may quote a credential."""
    if isinstance(error, (OpError, ImportError, MemoryError)):
        return error
    name, status = redact(url), _status(error)
    if isinstance(error, (FileNotFoundError, NotADirectoryError)) or status in (404, 410):
        return NotFoundError(f"{name}: no such file")
    if isinstance(error, PermissionError) or status in (401, 403):
        hint = "; check the credentials in the URL or in storage_options" * ("://" in url)
        return PermissionDeniedError(f"{name}: permission denied{hint}")
    if isinstance(error, IsADirectoryError):
        folder, chain, archive = (
            name.partition("::") if re.match(r"\w+://", name) else (name, "", "")
        )
        files = f"{folder.rstrip('/')}/*{chain}{archive}"
        return NotFoundError(f"{name} is a directory; its files are {files!r}")
    text = scrub(str(error).replace(url, name), options)
    if not (isinstance(error, OSError) and text):
        text = f"{type(error).__name__} {text}".rstrip()
    return UnavailableError(f"{name}: {text}")


class Backoff:
    """The waits between attempts that make no progress."""

    def __init__(self) -> None:
        self._failures, self._since = 0, 0.0

    def reset(self) -> None:
        self._failures = 0

    def delay_after(self, error: Exception) -> float | None:
        """Seconds to wait before another attempt, or None to give up."""
        if not self._failures:
            self._since = time.monotonic()
        self._failures += 1
        left = self._since + _PATIENCE_SECONDS - time.monotonic()
        if self._failures >= _ATTEMPTS or left <= 0 or not _is_transient(error):
            return None
        # The jitter has its own generator, so that a seeded program draws the same numbers.
        delay = FIRST_DELAY * 2.0 ** (self._failures - 1) * random.SystemRandom().uniform(0.5, 1)
        asked: float = getattr(error, "retry_after", 0)
        return min(max(min(delay, _LONGEST_DELAY), asked), left)
