"""Seeds for the datasets that a user's function builds, which are the same when it runs again.

A restored iterator calls the function of `interleave` anew. A shuffle in it that has no seed gets
one from a path: the iterator's own random number, and then the way to this call.
"""

from __future__ import annotations

import hashlib
import threading
from collections.abc import Iterator
from typing import TypeAlias, TypeVar

SeedPath: TypeAlias = tuple[int, ...]
Item = TypeVar("Item")
# The steps of a path to an operator's input, and to the plans that are made from that.
INPUT, INNER = -1, -2


class _Call(threading.local):
    # The path of the call that is under way, and how many seeds it has drawn.
    state: tuple[SeedPath, int] = (), 0


_call = _Call()


def next_seeded(results: Iterator[Item], path: SeedPath) -> Item:
    """`next(results)`, during which `seed_from_path` follows `path`."""
    outer, _call.state = _call.state, (path, 0)
    try:
        return next(results)
    finally:
        _call.state = outer


def current_path() -> SeedPath:
    return _call.state[0]


def seed_from_path() -> bytes | None:
    """Eight more random bytes, or None outside such a call."""
    path, drawn = _call.state
    if not path:
        return None
    _call.state = path, drawn + 1
    return hashlib.sha256(repr(_call.state).encode()).digest()[:8]
