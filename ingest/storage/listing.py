"""From patterns to file names."""

from __future__ import annotations

import contextlib
import fnmatch
import glob
import itertools
import os
import re
import time
from collections.abc import Callable, Iterable
from typing import TypeVar

from ingest.errors import NoMatchError, NotFoundError, OpError
from ingest.storage.chains import locate
from ingest.storage.failures import Backoff
from ingest.storage.files import StoredFile, for_each_url
from ingest.storage.urls import (
    ARCHIVES,
    CACHES,
    StorageOptions,
    filesystem,
    is_local,
    naming_errors,
    options_behind,
    redact,
    service_of,
)
from ingest.storage.walking import local_entries, walk, web_entries

T = TypeVar("T")

_SHARD_SPEC = re.compile(r"(?P<stem>.+)@(?P<count>[1-9]\d{0,5})(?P<suffix>\.[^/]*)?")
_WEB_QUERY = re.compile(r"(.*?https?://[^?]*)(\?.*)")


def _split_query(url: str) -> tuple[str, str]:
    """The part that may hold wildcards, and a web address's query or a member's archive."""
    if url.startswith(ARCHIVES):
        member, chain, archive = url.partition("::")
        return member, chain + archive
    parts = _WEB_QUERY.fullmatch(url) if "?" in url else None
    return (parts[1], parts[2]) if parts else (url, "")


def _shard_spec(url: str) -> re.Match[str] | None:
    return _SHARD_SPEC.fullmatch(_split_query(url)[0]) if "@" in url else None


def is_pattern(url: str) -> bool:
    """Whether `url` could stand for other files than one of that very name."""
    return glob.has_magic(_split_query(url)[0]) or bool(_shard_spec(url))


def expand(names: Iterable[str], options: StorageOptions) -> list[str]:
    """`names` in order, with each pattern replaced by its matches."""
    names = list(names)
    patterns = list(dict.fromkeys(filter(is_pattern, names)))
    matches = dict(zip(patterns, _match_each(patterns, options), strict=True))
    return [url for name in names for url in matches.get(name, (name,))]


def match_all(patterns: Iterable[str], options: StorageOptions) -> list[str]:
    """Every file that a pattern matches, once, in byte order."""
    found: dict[str, str] = {}
    for url in itertools.chain.from_iterable(_match_each(list(patterns), options)):
        path = url.removeprefix("file://")
        found.setdefault(os.path.abspath(path) if is_local(path) else url, url)
    return sorted(found.values(), key=os.fsencode)


def _match_each(patterns: list[str], options: StorageOptions) -> list[list[str]]:
    return for_each_url(lambda pattern: match(pattern, options), patterns)


def match(pattern: str, options: StorageOptions) -> list[str]:
    """The files that one pattern matches, in byte order. A name that exists is no pattern."""
    wrapper, _, wrapped = pattern.partition("::")
    if wrapper in CACHES:  # which changes no name, so the storage behind it is asked
        return [f"{wrapper}::{url}" for url in match(wrapped, options_behind(pattern, options))]
    with naming_errors(pattern, options):
        if is_file(pattern, options):
            return [pattern]
        if spec := _shard_spec(pattern):
            return _shards(spec, _split_query(pattern)[1], options)
        found = _glob(pattern, options) if is_pattern(pattern) and not pattern.endswith("/") else []
    if not found:
        shown = redact(pattern)
        is_folder = os.path.isdir(pattern) if is_local(pattern) else pattern.endswith("/")
        hint = f"; the files in that directory are {os.path.join(shown, '*')!r}" * is_folder
        raise NoMatchError(f"no file matches {shown!r}{hint}")
    return sorted(found, key=os.fsencode)


def _retried(action: Callable[[], T]) -> T:
    backoff = Backoff()
    while True:
        try:
            return action()
        except Exception as error:
            if (delay := backoff.delay_after(error)) is None:
                raise
        time.sleep(delay)


def is_file(url: str, options: StorageOptions) -> bool:
    """Whether a file has this very name."""
    if is_local(url):
        return os.path.exists(url) and not os.path.isdir(url)
    if url.endswith("/"):
        return False
    wrapper, _, wrapped = url.partition("::")
    if wrapper in CACHES:
        return is_file(wrapped, options_behind(url, options))
    if not service_of(url):
        fs, path = _retried(lambda: locate(url, options))
        fs.invalidate_cache()
        return bool(fs.isfile(path))
    if service_of(url) == "http" and "*" in _split_query(url)[0]:
        return False
    # The clients' own tests take a server's failure for absence.
    try:
        with contextlib.closing(StoredFile(url, options).open_ranges()) as ranges:
            ranges.read(0, 1)
    except OpError as error:
        if isinstance(error, NotFoundError) or is_pattern(url):
            return False
        raise
    return True


def _shards(spec: re.Match[str], query: str, options: StorageOptions) -> list[str]:
    stem, count = spec["stem"], int(spec["count"])
    ending = f"-of-{count:05}{spec['suffix'] or ''}"
    names = [f"{stem}-{index:05}{ending}{query}" for index in range(count)]
    if service_of(stem) == "http":  # which may have no index page
        present = for_each_url(lambda name: is_file(name, options), names)
    else:
        found = set(map(_base_name, _glob(f"{glob.escape(stem)}-*{ending}{query}", options)))
        present = [_base_name(name) in found for name in names]
    if not all(present):
        raise NoMatchError(
            f"{redact(spec[0])!r} lacks {present.count(False)} of its {count} shards, "
            f"the first being {redact(names[present.index(False)])!r}"
        )
    return names


def _base_name(url: str) -> str:
    return os.path.basename(_split_query(url)[0])


def _glob(pattern: str, options: StorageOptions) -> list[str]:
    pattern = pattern.replace("[^", "[!")
    if os.sep == "/":
        pattern = re.sub(r"\\([][*?])", r"[\1]", pattern)
    # Within a name, "**" is "*".
    pattern = re.sub(r"(?<=[^/*])\*{2,}|\*{2,}(?=[^/*:])", "*", pattern)
    if is_local(pattern):
        # TensorFlow puts "./" before the matches of a bare pattern.
        pattern = pattern if os.path.dirname(pattern) else os.path.join(".", pattern)
        return walk(pattern.replace(os.sep, "/"), local_entries)
    if pattern.startswith("file://"):
        return ["file://" + path for path in _glob(pattern.removeprefix("file://"), options)]
    if service_of(pattern) == "http":
        (address, query), fs = _split_query(pattern), filesystem(pattern, options)[0]
        found = walk(address, lambda folder: _retried(lambda: web_entries(fs, folder)))
        return [url + query for url in found]
    return _retried(lambda: _glob_filesystem(pattern, options))


def _glob_filesystem(pattern: str, options: StorageOptions) -> list[str]:
    fs, path_pattern = locate(pattern, options)
    fs.invalidate_cache()
    start = pattern.find(path_pattern, pattern.index("://") + 2)
    before, after = pattern[:start], pattern[start + len(path_pattern) :]
    if start < 0:  # the filesystem respelled it
        before, after = pattern[: pattern.index("://") + 3], ""
    dotted = [part for part in path_pattern.split("/") if part.startswith(".")]
    matches = fs.glob(path_pattern, detail=True)
    if not matches:  # glob takes a refusal for an empty directory
        with contextlib.suppress(FileNotFoundError):
            fs.ls(re.split(r"[*?[]", path_pattern)[0].rpartition("/")[0])
    return [
        before + path + after
        for path, details in matches.items()
        if details["type"] != "directory" and not path.endswith("/") and _is_visible(path, dotted)
    ]


def _is_visible(path: str, dotted_patterns: list[str]) -> bool:
    return all(
        any(fnmatch.fnmatchcase(part, pattern) for pattern in dotted_patterns)
        for part in path.split("/")
        if part.startswith(".")
    )
