"""Matching a pattern one directory at a time.

Python's and fsspec's globs pass over a directory that they fail to list, and so lose its files.
"""

from __future__ import annotations

import contextlib
import fnmatch
import functools
import glob
import os
import re
import urllib.parse
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple


class Entry(NamedTuple):
    """`name` is what a pattern is matched against, and `spelling` what goes in a path."""

    name: str
    spelling: str
    is_directory: bool


def walk(pattern: str, entries_of: Callable[[str], list[Entry]]) -> list[str]:
    """The files that match `pattern`. `entries_of` is given a directory with its final slash."""
    listed = functools.cache(entries_of)

    def matches(folder: str, parts: list[str]) -> Iterator[str]:
        part, *rest = parts
        if rest and not glob.has_magic(part):
            yield from matches(f"{folder}{part}/", rest)
            return
        if part == "**":
            yield from matches(folder, rest or ["*"])
            part, rest = "*", parts
        fits = re.compile(fnmatch.translate(part)).match
        for name, spelling, is_directory in listed(folder):
            is_hidden = name.startswith(".") and not part.startswith(".")
            if is_hidden or is_directory != bool(rest) or not (fits(name) or fits(spelling)):
                continue
            if rest:
                yield from matches(f"{folder}{spelling}/", rest)
            else:
                yield folder + spelling

    return list(dict.fromkeys(matches("", pattern.split("/"))))


def local_entries(folder: str) -> list[Entry]:
    with (
        contextlib.suppress(FileNotFoundError, NotADirectoryError),
        os.scandir(folder or ".") as found,
    ):
        return [Entry(it.name, it.name, it.is_dir()) for it in found if not _leads_back(it)]
    return []


def _leads_back(entry: os.DirEntry[str]) -> bool:
    """Whether `entry` links to a directory that it lies in, so that "**" would go round."""
    if not entry.is_symlink() or not entry.is_dir():
        return False
    return any(map(functools.partial(os.path.samefile, entry.path), _ancestors(entry.path)))


def _ancestors(path: str) -> Iterator[str]:
    while (parent := os.path.dirname(path)) != path:
        yield (path := parent) or "."


def web_entries(fs: Any, folder: str) -> list[Entry]:
    """The links on an index page that lead one level down."""
    try:
        links = fs.ls(folder, detail=False)
    except FileNotFoundError:
        return []
    spellings = (link.removeprefix(folder).removeprefix("./") for link in links)
    return [
        Entry(urllib.parse.unquote(name.rstrip("/")), name.rstrip("/"), name.endswith("/"))
        for name in spellings
        if re.fullmatch(r"[^/?#]+/?", name) and name not in ("../", "..", ".")
    ]
