"""What every file format provides."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from ingest.errors import DataLossError
from ingest.storage.blocks import Blocks
from ingest.storage.compression import PLAIN, ZLIB, compression_of, open_content, reopen_content
from ingest.storage.files import StoredFile
from ingest.values.columns import Column
from ingest.values.specs import TensorSpec

SIZE_LIMIT = 2 << 30
MAX_ROWS = 1 << 15


class Resumed(Enum):
    """Where a decoder stands after passing over damage."""

    AT_RECORD = auto()
    PERHAPS_INSIDE_RECORD = auto()
    NOWHERE = auto()


@dataclass(frozen=True)
class FileFormat(ABC):
    """A format with its options. A `compression` of None is detected."""

    compression: str | None

    @abstractmethod
    def open(self, file: StoredFile, block_bytes: int, state: Any) -> Decoder:
        """Start decoding `file`, or go on from a decoder's `state()`."""

    def spec(self) -> Any:
        return TensorSpec((), bytes)

    def skips_damage(self) -> bool:
        """Whether the user asked this reader to pass over damage."""
        return False


class Decoder(ABC):
    """Turns one file's content into chunks. After an error, only `pass_damage` goes on."""

    blocks: Blocks

    def __init__(self, file: StoredFile, named: str | None, block_bytes: int, state: Any) -> None:
        self.file = file
        self.record = 0
        try:
            if state is None:
                self.blocks, self.compression = open_content(file, named, self.detect, block_bytes)
            else:
                file.version, self.compression, offset, self.record = state
                self.blocks = reopen_content(file, self.compression, offset, block_bytes)
        except DataLossError as error:
            raise DataLossError(error.cause, file.name, 0, 0) from None

    def detect(self, prefix: bytes) -> str:
        """The compression of a file that starts with `prefix`. Text can look like ZLIB."""
        found = compression_of(prefix)
        return PLAIN if found == ZLIB else found

    @abstractmethod
    def decode(self) -> Column | None:
        """Consume some records from `blocks` and count them in `record`. None at the end.

        A DataLossError needs only a cause: it is about the next record.
        """

    def pass_damage(self) -> Resumed:
        """After a DataLossError, consume the damaged bytes and count them in `record`."""
        return Resumed.NOWHERE

    def read(self) -> Column | None:
        try:
            return self.decode()
        except DataLossError as error:
            place = self.file.name, self.record, self.blocks.offset
            raise DataLossError(error.cause, *place) from None

    def state(self) -> Any:
        return self.file.version, self.compression, self.blocks.offset, self.record

    def close(self) -> None:
        self.blocks.close()
