"""Moving short strings out of their records while those are being parsed."""

from __future__ import annotations

import numpy as np

from ingest.values.bundles import StringRows
from ingest.values.columns import address_of
from ingest.values.dtypes import Array
from ingest.values.spans import Spans, owned_by

# Up to this mean length, strings are quicker to copy twice than to fetch from their records.
_SHORT_BYTES = 32
NO_GATHERING = np.empty(0, np.int64)


class Gathering:
    """Room for the strings of `table`, which `kernels.example.parse` fills as `state` says.

    The thread that makes their `bytes` holds the GIL. This spares it the rest of each record.
    """

    def __init__(self, table: Array, records: Spans) -> None:
        rows, width, _ = table.shape
        self._table = table
        self._room = np.empty(min(_SHORT_BYTES * rows * width, records.nbytes), np.uint8)
        start = address_of(self._room)
        self.state = np.array(
            [address_of(table), width, start, start + len(self._room), 0, 0], np.int64
        )

    def column(self, sources: Array) -> StringRows:
        """The rows that were parsed. `sources` are the owners of what each was parsed from."""
        *_, moved, total = self.state.tolist()
        table, owners = self._table[: len(sources)], owned_by(self._room, len(sources))
        owners[moved:] = sources[moved:]
        return StringRows(table, owners, (total + table.nbytes) / max(len(table), 1))
