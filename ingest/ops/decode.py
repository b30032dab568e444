"""Running a format's decoder over one file."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ingest.engine.context import Context
from ingest.engine.node import Node, Reader
from ingest.formats.decoding import Decoder, FileFormat
from ingest.storage.files import StoredFile
from ingest.values.columns import Column

_FAILED = "failed"


@dataclass(frozen=True, eq=False, repr=False)
class Decode(Node):
    file: StoredFile
    format: FileFormat

    def open(self, context: Context, state: Any) -> Reader:
        if state == _FAILED:
            return _DecodeReader(None)
        return _DecodeReader(self.format.open(self.file, context.settings.block_bytes, state))


class _DecodeReader(Reader):
    """An error ends the file."""

    def __init__(self, decoder: Decoder | None) -> None:
        self._decoder = decoder

    def read(self, demand: int) -> Column | None:
        try:
            return self._decoder.read() if self._decoder else None
        except Exception:
            self.close()
            raise

    def state(self) -> Any:
        return self._decoder.state() if self._decoder else _FAILED

    def close(self) -> None:
        decoder, self._decoder = self._decoder, None
        if decoder:
            decoder.close()
