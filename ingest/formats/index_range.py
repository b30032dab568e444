"""Reading a run of a file's records, from where its index says that they start."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ingest.errors import DataLossError
from ingest.formats.decoding import Decoder, FileFormat
from ingest.formats.index_store import index_of
from ingest.storage.files import StoredFile
from ingest.values.columns import Column


@dataclass(frozen=True)
class RecordRange(FileFormat):
    """The records from `start` to `stop` of a file in the `whole` format.

    A compressed file is inflated from its beginning, and one without offsets is decoded from it.
    """

    whole: FileFormat
    start: int
    stop: int

    @classmethod
    def of(cls, whole: FileFormat, start: int, stop: int) -> RecordRange:
        return cls(whole.compression, whole, start, stop)

    def spec(self) -> Any:
        return self.whole.spec()

    def open(self, file: StoredFile, block_bytes: int, state: Any) -> Decoder:
        if state is None:
            state = None, 0
            if self.start:
                index = index_of(StoredFile(file.url, file.options), self.whole)
                if self.start < len(index.offsets):
                    state = index.state_at(self.start), self.start
        inner, seen = state
        return _RangeDecoder(self, self.whole.open(file, block_bytes, inner), seen)


class _RangeDecoder(Decoder):
    def __init__(self, part: RecordRange, inner: Decoder, seen: int) -> None:
        self._part, self._inner = part, inner
        self.file, self.blocks, self.compression = inner.file, inner.blocks, inner.compression
        self.record = seen

    def detect(self, prefix: bytes) -> str:
        return self._inner.detect(prefix)

    def decode(self) -> Column | None:
        part, seen = self._part, self.record
        if seen >= part.stop:
            return None
        chunk = self._inner.decode()
        if chunk is None:
            raise DataLossError(
                f"the file ends, but was counted to hold {part.stop:,} records or more"
            )
        self.record += len(chunk)
        start, stop = (min(max(at - seen, 0), len(chunk)) for at in (part.start, part.stop))
        return chunk.slice(start, stop)

    def state(self) -> Any:
        return self._inner.state(), self.record

    def close(self) -> None:
        self._inner.close()
