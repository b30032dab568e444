"""Asking each kind of remote storage for a range of bytes, together with the file's version.

Everything here runs on fsspec's event loop.
"""

from __future__ import annotations

import asyncio
import contextlib
import functools
import re
import threading
import weakref
import zlib
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import Future
from typing import Any, NamedTuple, TypeAlias

from ingest.errors import UnavailableError
from ingest.storage.credentials import redact
from ingest.storage.failures import StatusError, changed, stale_copy
from ingest.storage.urls import CACHES, service_of

_READ_BYTES = 1 << 20
_CONTENT_RANGE = re.compile(r"bytes (\d+)--?\d+/(\d+)")
_ENCODED = re.compile(r"(?!.*/\.\.?/)(?:[\w.~:/?@!$&'()*+,;=-]|%[0-9A-Fa-f]{2})+", re.ASCII)
_TAG_HEADERS = "x-goog-generation", "etag", "last-modified"
_TAG_DETAILS = "generation ETag etag CRC sha blob_id mtime LastModified last_modified created"

# A client that a forked child let go of would close connections that its parent still uses.
_clients: dict[int, Any] = {}
_locks: weakref.WeakKeyDictionary[Any, threading.Lock] = weakref.WeakKeyDictionary()


class Version(NamedTuple):
    size: int | None
    tag: str

    def __str__(self) -> str:
        return f"{self.size} {self.tag}"


class Reply(NamedTuple):
    """A body that starts at `offset`. Unless it is `ranged`, it runs to the end of the file."""

    version: Version
    offset: int
    ranged: bool
    read: Callable[[], Awaitable[bytes]]
    close: Callable[[], object]
    is_encoded: bool = False


Request: TypeAlias = Callable[[int, int], Awaitable[Reply]]


def requester(url: str, fs: Any, path: str) -> Request:
    """The function that asks for the bytes of `url` from a start to a stop."""
    from fsspec.asyn import AsyncFileSystem

    ask = {"http": _ask_web, "gcs": _ask_gcs, "s3": _ask_s3}.get(service_of(url) or "")
    # A wrapper such as dir:// claims to be asynchronous whatever it wraps.
    if all(issubclass(type(it), AsyncFileSystem) for it in (fs, getattr(fs, "fs", fs))):
        _clients[id(fs)] = fs
    elif not url.startswith("memory://"):  # whose open files all share one position
        ask = _ask_file
    return functools.partial(ask or _ask_ranges, url, fs, path)


async def _ask_web(url: str, fs: Any, path: str, start: int, stop: int) -> Reply:
    from yarl import URL

    # A signature covers the exact spelling, which the client would normalise.
    address = URL(path, encoded=True) if _ENCODED.fullmatch(path) else fs.encode_url(path)
    given = dict(fs.kwargs)
    given["headers"] = {**(given.get("headers") or {}), "Accept-Encoding": "identity"}
    return await _get(url, await fs.set_session(), address, start, stop, **given)


async def _ask_gcs(url: str, fs: Any, path: str, start: int, stop: int) -> Reply:
    await fs._set_session()
    # Unless gzip is accepted, GCS inflates such objects itself and ignores the range.
    given = {"headers": fs._get_headers({"Accept-Encoding": "gzip"}), "params": fs._get_params({})}
    if fs.requests_timeout is not None:
        given["timeout"] = fs.requests_timeout
    reply = await _get(url, fs.session, fs.url(path), start, stop, **given)
    if reply.version.tag:
        return reply
    try:  # emulators leave the generation out of a download's headers
        return reply._replace(version=_version_in(await fs._info(path)))
    except BaseException:
        reply.close()
        raise


async def _get(url: str, session: Any, address: Any, start: int, stop: int, **given: Any) -> Reply:
    given["headers"] = {**given["headers"], "Range": f"bytes={start}-{stop - 1}"}
    given |= {"auto_decompress": False, "read_bufsize": _READ_BYTES, "raise_for_status": False}
    response = await session.get(address, **given)
    if response.status in (200, 206):
        return _web_reply(url, response.headers, response.content.readany, response.release)
    response.release()
    if response.status == 416:
        return _past_the_end(url, start)
    raise StatusError(response.status, response.reason, response.headers.get("retry-after", ""))


async def _ask_s3(url: str, fs: Any, path: str, start: int, stop: int) -> Reply:
    bucket, key, version_id = fs.split_path(path)
    if not key or key.endswith("/"):
        raise IsADirectoryError
    given = {"Bucket": bucket, "Key": key, "Range": f"bytes={start}-{stop - 1}", **fs.req_kw}
    if version_id:
        given["VersionId"] = version_id
    try:
        response = await fs._call_s3("get_object", **given)
    except OSError as error:
        if "InvalidRange" not in str(error.__cause__):
            raise
        return _past_the_end(url, start)
    body, headers = response["Body"], response["ResponseMetadata"]["HTTPHeaders"]
    return _web_reply(url, headers, functools.partial(body.read, _READ_BYTES), body.close)


def _past_the_end(url: str, start: int) -> Reply:
    if start:
        raise changed(url)
    return _whole(Version(0, ""), 0, b"")


def _whole(version: Version, offset: int, data: bytes) -> Reply:
    pieces = [b"", data]

    async def read() -> bytes:
        return pieces.pop()

    return Reply(version, offset, True, read, pieces.clear)


def _web_reply(
    url: str,
    headers: Mapping[str, str],
    read: Callable[[], Awaitable[bytes]],
    close: Callable[[], object],
) -> Reply:
    """The stored bytes. Those with a content encoding are inflated like any compressed file."""
    tag = next(filter(None, map(headers.get, _TAG_HEADERS)), "").removeprefix("W/")
    encoding = headers.get("content-encoding", "").lower()
    span = _CONTENT_RANGE.fullmatch(headers.get("content-range", ""))
    length = headers.get("content-length")
    problem = None
    if re.search(r"\b(br|deflate|compress)\b", encoding) or encoding.count("gzip") > 1:
        problem = f"the server sends it with the content encoding {encoding!r}"
    elif "content-range" in headers and not span:
        problem = "the server does not say how long the file is"
    elif not span and length is None and "chunked" not in headers.get("transfer-encoding", ""):
        problem = "the server gives no length, so a lost connection would look like the end"
    if problem:
        close()
        raise UnavailableError(f"{redact(url)}: {problem}; download the file and read the copy")
    offset, size = map(int, span.groups()) if span else (0, int(length) if length else None)
    if "gzip" in encoding and not offset:
        read = _refusing_double_gzip(url, read)
    is_encoded = "gzip" in encoding or "zstd" in encoding
    return Reply(Version(size, tag), offset, bool(span), read, close, is_encoded)


def _refusing_double_gzip(
    url: str, read: Callable[[], Awaitable[bytes]]
) -> Callable[[], Awaitable[bytes]]:
    inflater, start = zlib.decompressobj(31), bytearray()

    async def checked() -> bytes:
        data = await read()
        if len(start) < 3:
            with contextlib.suppress(zlib.error):  # damage is reported where it is inflated
                start.extend(inflater.decompress(data, 3))
            if start.startswith((b"\x1f\x8b\x08", b"\x28\xb5\x2f")):
                raise UnavailableError(
                    f"{redact(url)} is a compressed file that is stored with gzip content "
                    "encoding on top; upload it again without that encoding"
                )
        return data

    return checked


def _version_in(details: Mapping[str, Any]) -> Version:
    if details.get("type") == "directory":
        raise IsADirectoryError
    tag = next(filter(None, map(details.get, _TAG_DETAILS.split())), "")
    return Version(details.get("size"), str(tag))


async def _ask_ranges(url: str, fs: Any, path: str, start: int, stop: int) -> Reply:
    """A filesystem whose ranges come with no version, so that is looked up on both sides."""

    async def call(method: str, **arguments: int) -> Any:
        if fs.async_impl:
            return await getattr(fs, f"_{method}")(path, **arguments)
        return getattr(fs, method)(path, **arguments)

    fs.invalidate_cache()
    version = _version_in(await call("info"))
    stop = stop if version.size is None else min(stop, version.size)
    data = await call("cat_file", start=start, end=stop) if start < stop else b""
    if _version_in(await call("info")) != version:
        raise changed(url)
    if len(data) > max(stop - start, 0):
        raise UnavailableError(f"{redact(url)}: the filesystem ignores ranges")
    return _whole(version, start, data)


async def _ask_file(url: str, fs: Any, path: str, start: int, stop: int) -> Reply:
    """A blocking filesystem, such as an archive, where reading on is cheaper than seeking."""
    # Most hold one connection or file position. This one only copies whole files.
    is_shareable = url.startswith("simplecache::")
    lock = threading.Lock() if is_shareable else _locks.setdefault(fs, threading.Lock())

    def look() -> Version:
        fs.invalidate_cache()
        return _version_in(fs.info(path))

    def open_at_start() -> tuple[Version, Any]:
        with lock:
            version, file = look(), fs.open(path, "rb")
            if url.partition("::")[0] in CACHES and version.size not in (None, file.seek(0, 2)):
                file.close()
                raise stale_copy(url)
            if file.tell() != start:
                file.seek(start)
            return version, file

    def read() -> bytes:
        with lock:
            data: bytes = file.read(4 * _READ_BYTES)
            if data and look() != version:
                raise changed(url)
            return data

    def close() -> None:
        with lock, contextlib.suppress(Exception):
            file.close()

    version, file = await asyncio.wrap_future(_in_thread(open_at_start))
    return Reply(
        version,
        start,
        False,
        lambda: asyncio.wrap_future(_in_thread(read)),
        lambda: _in_thread(close),
    )


def _in_thread(function: Callable[[], Any]) -> Future[Any]:
    """Unlike the loop's own executor, this leaves no thread behind and never delays an exit."""
    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(function())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, name="ingest", daemon=True).start()
    return future
