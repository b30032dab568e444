"""The order that each pass over a cache had, for a restored iterator that makes the pass again.

An operator behind a cache may save a position from before that was opened, and a number of rows
to pass over. Such a position has no lineage of its own.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from ingest.engine.seeding import SeedPath
from ingest.formats.cache_file import Lineage


class _Passes(NamedTuple):
    """`opened` passes have begun. A change gives the lineage from some pass on.

    A lineage of None is the one that the pass has by itself, as it is before any change.
    """

    opened: int = 0
    changes: tuple[tuple[int, Any], ...] = ()

    def lineage_of(self, pass_index: int) -> Any:
        return next((it for first, it in reversed(self.changes) if first <= pass_index), None)


class History:
    """The passes of one iterator over one cache. Its uses in the plan have different seed paths."""

    def __init__(self, saved: Any = None) -> None:
        self._restored = {path: _Passes(*passes) for path, passes in (saved or {}).items()}
        self._uses: dict[SeedPath, _Passes] = dict(self._restored)

    def as_data(self) -> Any:
        return {path: tuple(passes) for path, passes in self._uses.copy().items()}

    def recalled(self, own: Lineage) -> Lineage | None:
        """The lineage of the pass that would by itself have `own`, if it began before the save."""
        passes = self._restored.get(own.seed_path, _Passes())
        if own.pass_index >= passes.opened:
            return None
        return Lineage(*passes.lineage_of(own.pass_index) or own)

    def add(self, own: Lineage, actual: Lineage) -> None:
        passes, index = self._uses.get(own.seed_path, _Passes()), own.pass_index
        lineage, changes = None if actual == own else tuple(actual), passes.changes
        if lineage != passes.lineage_of(index):
            changes = (*(change for change in changes if change[0] < index), (index, lineage))
        self._uses[own.seed_path] = _Passes(max(passes.opened, index + 1), changes)
