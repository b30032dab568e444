"""Downloading the files that an interleave is about to open, without calling its function.

Once the function has been seen to open the very URL that it was given, the names behind it on
the same server are fetched with the same options. A wrong guess costs only a request.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import Any

from ingest.engine.context import Context
from ingest.storage.credentials import origin
from ingest.storage.transfers import Transfers
from ingest.storage.urls import StorageOptions
from ingest.values.columns import Column, Dense, Objects
from ingest.values.spans import Spans

_MOST_FILES = 32


def _remote_urls(elements: Column) -> Iterator[str]:
    is_flat = isinstance(elements, Dense) and elements.array.dtype == object
    rows: list[Any] = elements.rows() if is_flat or isinstance(elements, (Spans, Objects)) else []
    names = (os.fsdecode(row[:8192]) for row in rows if isinstance(row, (bytes, str)))
    return (name for name in names if "://" in name and not name.startswith("file://"))


class Lookahead:
    """`peek(count)` gives input elements that have been made already, so no user code runs."""

    def __init__(self, context: Context, peek: Callable[[int], Column]) -> None:
        self._transfers, self._peek = Transfers.of(context.shared), peek
        self._is_wanted = not context.probing
        self._options: dict[str, StorageOptions] = {}
        self._started: set[str] = set()
        self._files = 0

    @contextlib.contextmanager
    def opening(self, element: Column, unopened_slots: int, waiting: int) -> Iterator[None]:
        """Surrounds the first read for `element`, behind which `waiting` elements are in hand."""
        url = next(_remote_urls(element), None) if self._is_wanted else None
        if url is None:
            yield
            return
        # The reach grows with the files read, so that a look at the first costs little.
        self._files = min(self._files + 2, _MOST_FILES)
        count, server = min(unopened_slots + self._files, waiting), origin(url)
        was_known = server in self._options
        if was_known:
            self._start(count)
        opened_with = self._transfers.watched[url] = []
        try:
            yield
        finally:
            self._transfers.watched.pop(url, None)
        if opened_with:
            self._options[server] = opened_with[0]
            if not was_known:
                self._start(count)
        else:
            self._options.pop(server, None)
        if url in self._started:
            self._started.remove(url)
            self._transfers.drop_early(url)

    def _start(self, count: int) -> None:
        for url in _remote_urls(self._peek(count)) if count else ():
            if url not in self._started and (server := origin(url)) in self._options:
                # A failure will come again in its place, when the file's turn comes.
                with contextlib.suppress(Exception):
                    if not self._transfers.start_early(url, self._options[server]):
                        return
                self._started.add(url)

    def close(self) -> None:
        while self._started:
            self._transfers.drop_early(self._started.pop())
