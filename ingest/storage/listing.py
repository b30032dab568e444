"""From patterns to file names."""

from __future__ import annotations

import fnmatch
import glob
import os
import re
from collections.abc import Iterable

from ingest.errors import NoMatchError
from ingest.storage.urls import StorageOptions, filesystem, is_local, naming_errors, redact

_SHARD_SPEC = re.compile(r"(?P<stem>.+)@(?P<count>[1-9]\d{0,5})(?P<suffix>\.[^/]*)?")


def is_pattern(url: str) -> bool:
    """Whether `url` could stand for other files than one of that very name."""
    path = re.sub(r"(https?://[^?]*)\?.*", r"\1", url)
    return glob.has_magic(path) or bool(_SHARD_SPEC.fullmatch(path))


def expand(names: Iterable[str], options: StorageOptions) -> list[str]:
    """`names` in order, with each pattern replaced by its matches."""
    return [url for name in names for url in (match(name, options) if is_pattern(name) else [name])]


def match_all(patterns: Iterable[str], options: StorageOptions) -> list[str]:
    """Every file that a pattern matches, once, in byte order."""
    found: dict[str, str] = {}
    for pattern in patterns:
        for url in match(pattern, options):
            found.setdefault(_identity(url), url)
    return sorted(found.values(), key=os.fsencode)


def _identity(url: str) -> str:
    return (
        os.path.abspath(url.removeprefix("file://"))
        if is_local(url) or url.startswith("file://")
        else url
    )


def match(pattern: str, options: StorageOptions) -> list[str]:
    """The files that one pattern matches, in byte order. A name that exists is no pattern."""
    with naming_errors(pattern):
        if _is_file(pattern, options):
            return [pattern]
        if spec := _SHARD_SPEC.fullmatch(pattern):
            return _shards(spec, options)
        found = _glob(pattern, options) if is_pattern(pattern) else []
    if not found:
        shown = redact(pattern)
        is_folder = is_local(pattern) and os.path.isdir(pattern)
        hint = f"; the files in that directory are {os.path.join(shown, '*')!r}" * is_folder
        raise NoMatchError(f"no file matches {shown!r}{hint}")
    return sorted(found, key=os.fsencode)


def _is_file(url: str, options: StorageOptions) -> bool:
    if is_local(url):
        return os.path.exists(url) and not os.path.isdir(url)
    fs, path = filesystem(url, options)
    fs.invalidate_cache()
    return bool(fs.isfile(path))


def _shards(spec: re.Match[str], options: StorageOptions) -> list[str]:
    stem, count = spec["stem"], int(spec["count"])
    ending = f"-of-{count:05}{spec['suffix'] or ''}"
    names = [f"{stem}-{index:05}{ending}" for index in range(count)]
    found = set(map(os.path.basename, _glob(f"{glob.escape(stem)}-*{ending}", options)))
    missing = [name for name in names if os.path.basename(name) not in found]
    if missing:
        raise NoMatchError(
            f"{redact(spec[0])!r} lacks {len(missing)} of its {count} shards, "
            f"the first being {redact(missing[0])!r}"
        )
    return names


def _glob(pattern: str, options: StorageOptions) -> list[str]:
    pattern = pattern.replace("[^", "[!")
    if os.sep == "/":
        pattern = re.sub(r"\\([][*?])", r"[\1]", pattern)
    if is_local(pattern):
        # TensorFlow puts "./" before the matches of a bare pattern.
        pattern = pattern if os.path.dirname(pattern) else os.path.join(".", pattern)
        matches = dict.fromkeys(glob.glob(pattern, recursive=True))
        return [path for path in matches if not os.path.isdir(path)]
    fs, path_pattern = filesystem(pattern, options)
    before, _, after = pattern.partition(path_pattern)
    if path_pattern not in pattern:  # the filesystem respelled it, as for a relative file:// URL
        before, after = pattern[: pattern.index("://") + 3], ""
    dotted = [part for part in path_pattern.split("/") if part.startswith(".")]
    return [
        before + path + after
        for path, details in fs.glob(path_pattern, detail=True).items()
        if details["type"] != "directory" and not path.endswith("/") and _is_visible(path, dotted)
    ]


def _is_visible(path: str, dotted_patterns: list[str]) -> bool:
    return all(
        any(fnmatch.fnmatchcase(part, pattern) for pattern in dotted_patterns)
        for part in path.split("/")
        if part.startswith(".")
    )
