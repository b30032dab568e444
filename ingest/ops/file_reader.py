"""Which thread reads and decodes a file."""

from __future__ import annotations

import functools
import time
from dataclasses import replace
from typing import Any

from ingest.engine.context import Action, Context
from ingest.engine.node import UNLIMITED
from ingest.engine.threads import ReadAhead
from ingest.formats.decoding import Decoder
from ingest.ops.decode import Decode, DecodeReader
from ingest.storage.compression import PLAIN
from ingest.storage.transfers import Transfers
from ingest.storage.urls import is_local
from ingest.values.columns import Column

WORTH_A_THREAD_BYTES = 1 << 19
# A third plain block would push the others out of the CPU's cache, which halves their speed.
_PLAIN_BLOCKS_AHEAD, _INFLATED_BLOCKS_AHEAD = 2, 3
# Reading is light beside what follows it if the records are small and come this quickly.
_SMALL_RECORD_BYTES, _LIGHT_BYTES_A_SECOND, _GRACE_SECONDS = 4096, 5e8, 0.02
_FEW_CORES = 4


class FileReader(ReadAhead):
    """A thread fetches blocks, and whichever of it and the consumer is free decodes them.

    No thread starts for a small file, or for light reading while workers fill the few cores: it
    would only push them aside. The file counts against the pipeline's budget until it is closed.
    """

    def __init__(self, node: Decode, context: Context, state: Any) -> None:
        self._file, self._seconds, settings = node.file, 0.0, context.settings
        budget = self._budget = Transfers.of(context.shared).budget
        budget.count_files(1)
        if (fitting := budget.block_bytes()) < settings.block_bytes:
            context = replace(context, settings=replace(settings, block_bytes=fitting))
        super().__init__(node, context, state, UNLIMITED)

    def _has_room(self, chunks: int, rows: int, size: int) -> bool:
        decoder = self._decoder()
        is_plain = decoder is not None and decoder.compression == PLAIN
        most = _PLAIN_BLOCKS_AHEAD if is_plain else _INFLATED_BLOCKS_AHEAD
        return chunks < most and size < 2 * self._budget.block_bytes()

    def is_ready_for_next(self) -> bool:
        """Two files inflate side by side. Plain blocks would go cold, until the last is reached."""
        decoder = self._decoder()
        if decoder is None or decoder.compression != PLAIN:
            return self._thread is not None
        left = (self._file.opened_size or UNLIMITED) - decoder.blocks.offset
        return left <= decoder.blocks.block_bytes and self._needs_thread()

    def read(self, demand: int) -> Column | None:
        start = time.perf_counter()
        chunk = super().read(demand)
        self._seconds += time.perf_counter() - start
        return chunk

    def _decoder(self) -> Decoder | None:
        reader = self._source.reader
        return reader.decoder if isinstance(reader, DecodeReader) else None

    def _needs_thread(self) -> bool:
        decoder, size = self._decoder(), self._file.opened_size
        if decoder is None or (size is not None and size <= WORTH_A_THREAD_BYTES):
            return False
        context, offset = self._context, decoder.blocks.offset
        # Workers are kept busy only by small records, and a writer and the consumer by any.
        is_small = offset < _SMALL_RECORD_BYTES * decoder.record
        busy = max(context.workers * is_small, context.writers and context.writers + 1)
        is_light = (
            decoder.compression == PLAIN
            and context.settings.cores <= min(busy, _FEW_CORES)
            and is_local(self._file.url)
            and self._seconds < _GRACE_SECONDS + offset / _LIGHT_BYTES_A_SECOND
        )
        return not is_light

    def _prepared(self) -> int:
        decoder = self._decoder()
        return len(decoder.blocks.fetched) if decoder else 0

    def _preparation(self) -> Action | None:
        decoder = self._decoder()
        # A pipe could keep a fetch waiting, and with it the end of the file's reader.
        if decoder is None or not decoder.blocks.can_fetch or self._file.reads_once:
            return None
        return functools.partial(self._source.meter.timed, decoder.blocks.fetch)

    def close(self) -> None:
        self._budget.count_files(-1)
        self._file.interrupt()
        super().close()
