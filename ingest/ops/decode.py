"""Running a format's decoder over one file."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ingest.engine.context import Context
from ingest.engine.damage import keep_fatal, report
from ingest.engine.node import Node, Reader
from ingest.formats.damage import read_past_damage
from ingest.formats.decoding import Decoder, FileFormat
from ingest.storage.files import StoredFile
from ingest.values.columns import Column

_FAILED = "failed"


@dataclass(frozen=True, eq=False, repr=False)
class Decode(Node):
    file: StoredFile
    format: FileFormat

    def open(self, context: Context, state: Any) -> Reader:
        skipping = context.skip_damage or self.format.skips_damage()
        if state == _FAILED:
            return DecodeReader(None, context, skipping)
        try:
            decoder = self.format.open(self.file, context.settings.block_bytes, state)
        except Exception as error:
            keep_fatal(error)
            raise
        return DecodeReader(decoder, context, skipping)


class DecodeReader(Reader):
    """An error ends the file."""

    def __init__(self, decoder: Decoder | None, context: Context, skipping: bool) -> None:
        self.decoder, self._context, self._skipping = decoder, context, skipping

    def read(self, demand: int) -> Column | None:
        if self.decoder is None:
            return None
        try:
            if not self._skipping:
                return self.decoder.read()
            chunk, damage = read_past_damage(self.decoder)
        except Exception as error:
            keep_fatal(error)
            self.close()
            raise
        if damage:
            report(self._context, damage)
        return chunk

    def state(self) -> Any:
        return self.decoder.state() if self.decoder else _FAILED

    def close(self) -> None:
        decoder, self.decoder = self.decoder, None
        if decoder:
            decoder.close()
