"""The version of each file and listing that an iterator has read, kept in its saved state.

A restored iterator replays its last chunk, which may span files that no reader's own state
names, so versions are kept here for the whole pipeline.
"""

from __future__ import annotations

import hashlib
import os
from typing import NamedTuple

import numpy as np

from ingest.values.dtypes import Array

UNTRACKED = -1


def digest(text: str) -> int:
    hashed = hashlib.blake2b(os.fsencode(text), digest_size=8).digest()
    return int.from_bytes(hashed, "little", signed=True)


class Seen(NamedTuple):
    """`crc` stands for the first `checked` bytes of a local file, unless that is UNTRACKED."""

    stamp: int
    size: int = 0
    checked: int = 0
    crc: int = 0


class Ledger:
    """`seen` is by name, and holds what was read since the start or the last restore."""

    def __init__(self, saved: Array | None = None) -> None:
        self.seen: dict[str, Seen] = {}
        rows = [] if saved is None else saved.tolist()
        self._restored = {key: Seen(*rest) for key, *rest in rows}
        self._keys: dict[str, int] = {}

    def promised(self, name: str) -> Seen | None:
        """What `name` was when the state was saved, until it has been read again."""
        if not self._restored or name in self.seen:
            return None
        return self._restored.get(digest(name))

    def admits(self, name: str, version: str) -> bool:
        """Note the `version` of `name`, unless the saved state has another."""
        now = Seen(digest(version))
        if self.promised(name) not in (None, now):
            return False
        self.seen[name] = now
        return True

    def saved(self) -> Array:
        """A table of numbers, in which names are only digests."""
        entries = dict(self._restored)
        for name, seen in self.seen.copy().items():
            if name not in self._keys:
                self._keys[name] = digest(name)
            entries[self._keys[name]] = seen
        return np.array([(key, *seen) for key, seen in entries.items()], np.int64)
