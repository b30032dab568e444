"""Paths and URLs: their spelling, their filesystem, and how their errors are told."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

from ingest.errors import InvalidArgumentError
from ingest.extras import missing_extra
from ingest.storage.credentials import redact, scrub_fsspec_logs
from ingest.storage.failures import explained

__all__ = [
    "PathLike",
    "StorageOptions",
    "as_url",
    "filesystem",
    "is_local",
    "naming_errors",
    "options_behind",
    "redact",
    "service_of",
]

PathLike: TypeAlias = str | bytes | os.PathLike[str]
StorageOptions: TypeAlias = Mapping[str, Any] | None

CONNECTIONS = 64
ARCHIVES = "zip://", "tar://"
CACHES = "simplecache", "filecache", "blockcache"
_SILENCE_SECONDS = 30
# Each service is also the name of the extra that installs its client.
_SERVICES = {"s3": "s3", "s3a": "s3", "gs": "gcs", "gcs": "gcs", "http": "http", "https": "http"}
_SERVICES |= {"az": "azure", "abfs": "azure", "abfss": "azure"}


def as_url(path: PathLike) -> str:
    url = os.fsdecode(path)
    return os.path.expanduser(url) if url.startswith("~") else url


def is_local(url: str) -> bool:
    return "://" not in url


def absolute_url(path: PathLike) -> str:
    """`path` as it must be spelled for a process with another working directory."""
    url = as_url(path)
    return os.path.abspath(url) if is_local(url) else url


def service_of(url: str) -> str | None:
    """Which of "s3", "gcs", "azure" and "http" serves `url` directly, if one does."""
    return _SERVICES.get(url.partition("://")[0])


def filesystem(url: str, options: StorageOptions) -> tuple[Any, str]:
    """The fsspec filesystem for `url`, and the path within it."""
    import fsspec

    scrub_fsspec_logs()
    given = dict(options or {})
    # Nothing lies behind a service, so "::" is then part of a key, a query or an IPv6 address.
    for link in [url] if service_of(url) else url.split("::"):
        protocol = link.partition("://")[0]
        if "://" in link:
            _load_client(protocol)
        if protocol in _SERVICES:
            # In a chain, only the first link takes options that are not under a protocol's name.
            own = given.pop(protocol, {})
            if url.startswith(link):
                own, given = own | given, {}
            given[protocol] = _with_defaults(_SERVICES[protocol], own)
    if service_of(url):
        kind = fsspec.get_filesystem_class(protocol)
        return kind(**kind._get_kwargs_from_urls(url) | given[protocol]), kind._strip_protocol(url)
    fs, path = fsspec.url_to_fs(url, **given)
    return fs, path


def options_behind(url: str, options: StorageOptions) -> dict[str, Any]:
    """The options of a chained URL that are for the links after its first."""
    protocols = [link.partition("://")[0] for link in url.split("::")[1:]]
    return {key: value for key, value in (options or {}).items() if key in protocols}


def _load_client(protocol: str) -> None:
    import fsspec

    try:
        fsspec.get_filesystem_class(protocol)
    except ImportError:
        if protocol in _SERVICES:
            raise missing_extra(f"{protocol}://", _SERVICES[protocol]) from None
        raise
    except ValueError:
        raise InvalidArgumentError(f"fsspec has no filesystem for {protocol}:// URLs") from None


def _with_defaults(service: str, options: dict[str, Any]) -> dict[str, Any]:
    # A remembered listing would give an old size, or hide a new object.
    defaults: dict[str, Any] = {"use_listings_cache": False}
    if service == "http":
        defaults["get_client"] = _web_session
    if service == "s3":
        pool = {"max_pool_connections": CONNECTIONS, **(options.get("config_kwargs") or {})}
        options = options | {"config_kwargs": pool}
    return defaults | options


async def _web_session(**given: Any) -> Any:
    """aiohttp's own limits, 100 connections and five minutes each, would stall long streams."""
    import aiohttp

    silence = aiohttp.ClientTimeout(sock_connect=_SILENCE_SECONDS, sock_read=_SILENCE_SECONDS)
    given.setdefault("timeout", silence)
    given.setdefault("requote_redirect_url", False)  # which would break a signature
    if "connector" not in given:
        given["connector"] = aiohttp.TCPConnector(limit=0)
    return aiohttp.ClientSession(**given)


@contextlib.contextmanager
def naming_errors(url: str, options: StorageOptions = None) -> Iterator[None]:
    """Turn an error from storage into ours, naming `url` and no credential."""
    try:
        yield
    except Exception as error:
        ours = explained(error, url, options)
        if ours is error or (is_local(url) and not isinstance(error, OSError)):
            raise
        try:
            raise ours from None
        finally:
            ours.__context__ = None
            del ours  # a cycle through the traceback would keep a dropped iterator open
