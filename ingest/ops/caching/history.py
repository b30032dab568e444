"""The order that each pass over a cache had, for a restored iterator that makes the pass again.

An operator behind a cache may save a position from before that was opened, and a number of rows
to pass over. Such a position has no lineage of its own.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from ingest.formats.cache_file import Lineage


class History(NamedTuple):
    """`opened` passes have begun. A change gives the lineage from some pass on.

    A lineage of None is the one that the pass has by itself, as it is before any change.
    """

    opened: int = 0
    changes: tuple[tuple[int, Lineage | None], ...] = ()

    def as_data(self) -> Any:
        return self.opened, [(first, it and tuple(it)) for first, it in self.changes]

    @classmethod
    def of(cls, data: Any) -> History:
        opened, changes = data
        return cls(opened, tuple((first, it and Lineage(*it)) for first, it in changes))

    def lineage_of(self, pass_index: int) -> Lineage | None:
        return next((it for first, it in reversed(self.changes) if first <= pass_index), None)

    def expecting(self, pass_index: int, lineage: Lineage | None) -> History:
        if lineage == self.lineage_of(pass_index):
            return self
        earlier = [change for change in self.changes if change[0] < pass_index]
        return self._replace(changes=(*earlier, (pass_index, lineage)))

    def with_pass(self, pass_index: int, lineage: Lineage | None) -> History:
        return self.expecting(pass_index, lineage)._replace(opened=max(self.opened, pass_index + 1))
