"""The parts of a URL that grant access, and keeping them out of text."""

from __future__ import annotations

import functools
import logging
import re
from collections.abc import Iterator, Mapping
from typing import Any

_WEB_QUERY = re.compile(r"(https?://[^?]*)\?.*", re.IGNORECASE)
_OTHER_QUERY = re.compile(r"(://[^?]*)\?[\w.-]+=.*?(?=::|$)")
_USER = re.compile(
    r"(?<=://)[^/:@]*:(?:[^/]*|(?!\d*/)[^:@\s]*)@"  # a password, which may hold a slash
    r"|(?:(?<=http://)|(?<=https://))[^/?]+@",  # any user of a web address, who may be a token
    re.IGNORECASE,
)
_QUERY_IN_TEXT = re.compile(r"(?<=[\w/])\?[^\s'\"]+")
_SIGNING = re.compile(
    r"x-amz-.*|x-goog-.*|s[eiprstv]|spr|srt|sk[a-z]+|policy|.*(sig|token|key|expir|auth|secret|access).*",
    re.IGNORECASE,
)
_PRIVATE_OPTION = re.compile("key|secret|token|pass|auth|header|cred|cookie|connection", re.I)


def redact(url: str) -> str:
    """`url` without a user, a password or a query string, for messages and stored files."""
    if "://" not in url:
        return url
    return _USER.sub("***@", _OTHER_QUERY.sub(r"\1", _WEB_QUERY.sub(r"\1", url)))


def secrets_in(url: str) -> list[str]:
    """The pieces of `url` that `redact` leaves out."""
    if "://" not in url:
        return []
    queries = _WEB_QUERY.finditer(url) if "http" in url.lower() else _OTHER_QUERY.finditer(url)
    return _USER.findall(url) + [query[0][len(query[1]) :] for query in queries]


def identity(url: str) -> str:
    """What stays the same when `url` is signed anew. It is only for hashing."""
    if "?" not in url or "://" not in url:
        return redact(url)
    parameters = url.partition("?")[2].split("&")
    kept = [item for item in parameters if not _SIGNING.fullmatch(item.partition("=")[0])]
    return "&".join([redact(url), *kept])


def scrub(text: str, options: Mapping[str, Any] | None = None) -> str:
    """A library's message without the credentials of any URL in it, or those in `options`."""
    for value in _private_values(options or {}, False):
        text = text.replace(value, "***")
    return _USER.sub("***@", _QUERY_IN_TEXT.sub("", text))


def _private_values(options: Mapping[str, Any], is_private: bool) -> Iterator[str]:
    for name, value in options.items():
        private = is_private or bool(_PRIVATE_OPTION.search(str(name)))
        if isinstance(value, Mapping):
            yield from _private_values(value, private)
        elif private and isinstance(value, str) and len(value) > 4:
            yield value


@functools.cache
def scrub_fsspec_logs() -> None:
    """fsspec logs each URL that it is given, at debug level."""

    def rewrite(record: logging.LogRecord) -> bool:
        record.msg, record.args = scrub(record.getMessage()), None
        record.exc_info = None
        return True

    for name in "fsspec", "fsspec.http", "fsspec.cached":
        logging.getLogger(name).addFilter(rewrite)


def origin(url: str) -> str:
    """The protocols and the host or bucket of `url`, as in "simplecache::s3://bucket"."""
    *outer, last = redact(url).split("::")
    return "::".join([*(link.partition("://")[0] for link in outer), "/".join(last.split("/")[:3])])
