"""Downloading the files that an interleave is about to open, without calling its function.

Once the function has been seen to open the very URL that it was given, the names behind it on
the same server are fetched with the same options. A wrong guess costs only a request.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ingest.engine.context import Context
from ingest.storage.credentials import origin
from ingest.storage.transfers import Transfers
from ingest.storage.urls import StorageOptions
from ingest.values.columns import Column, Dense, Objects
from ingest.values.logical import Text
from ingest.values.spans import Spans

_MOST_FILES = 32
_LONGEST_URL = 1 << 14


def possible_names(elements: Column) -> list[Any]:
    """The rows of a column that may hold strings. Those of any other are not worth making."""
    is_flat = isinstance(elements, Dense) and elements.array.dtype == object
    return elements.rows() if is_flat or isinstance(elements, (Spans, Text, Objects)) else []


def _remote_urls(rows: Sequence[Any]) -> Iterator[str]:
    names = (
        os.fsdecode(row)
        for row in rows
        if isinstance(row, (bytes, str)) and len(row) < _LONGEST_URL
    )
    return (name for name in names if "://" in name and not name.startswith("file://"))


class Lookahead:
    def __init__(self, context: Context) -> None:
        self._transfers = Transfers.of(context.shared)
        self._is_wanted = not context.probing
        self._options: dict[str, StorageOptions] = {}
        self._started: set[str] = set()
        self._files = 0

    @contextlib.contextmanager
    def opening(self, current: list[Any], upcoming: Callable[[int], list[Any]]) -> Iterator[None]:
        """Surrounds the first read for the one element in `current`.

        `upcoming(count)` gives only elements that have been made already, so no user code runs.
        """
        url = next(_remote_urls(current), None) if self._is_wanted else None
        if url is None:
            yield
            return
        # The reach grows with the files read, so that a look at the first costs little.
        self._files = min(self._files + 2, _MOST_FILES)
        server = origin(url)
        was_known = server in self._options
        if was_known:
            self._start(upcoming(self._files))
        opened_with = self._transfers.watched[url] = []
        try:
            yield
        finally:
            self._transfers.watched.pop(url, None)
        if opened_with:
            self._options[server] = opened_with[0]
            if not was_known:
                self._start(upcoming(self._files))
        else:
            self._options.pop(server, None)
        if url in self._started:
            self._started.remove(url)
            self._transfers.drop_early(url)

    def _start(self, rows: list[Any]) -> None:
        for url in _remote_urls(rows):
            if url not in self._started and (server := origin(url)) in self._options:
                # A failure will come again in its place, when the file's turn comes.
                with contextlib.suppress(Exception):
                    if not self._transfers.start_early(url, self._options[server]):
                        return
                self._started.add(url)

    def close(self) -> None:
        while self._started:
            self._transfers.drop_early(self._started.pop())
