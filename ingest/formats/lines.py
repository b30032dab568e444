"""Text files, a line to an element."""

from __future__ import annotations

import codecs
import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from ingest import kernels
from ingest.errors import DataLossError
from ingest.formats.decoding import MAX_ROWS, SIZE_LIMIT, Decoder, FileFormat
from ingest.storage.blocks import Blocks
from ingest.storage.compression import reopen_content
from ingest.storage.files import StoredFile
from ingest.storage.urls import is_local
from ingest.values.columns import Column, Dense, address_of
from ingest.values.dtypes import object_array
from ingest.values.spans import ADDRESS, Spans

_LF, _CR = 10, 13
# A file with a CR and no LF in this many bytes has CR line ends.
_JUDGED_BYTES = 1 << 20
_LONG_LINE = 32 << 20

# A lone surrogate stands in for undecodable bytes, so that the error comes at their line.
codecs.register_error("ingest.mark", lambda error: ("\udfff", error.end))


@dataclass(frozen=True)
class LineFormat(FileFormat):
    encoding: str | None = None

    def __post_init__(self) -> None:
        if self.encoding is not None:
            "".encode(self.encoding)  # refuses an unknown name

    def open(self, file: StoredFile, block_bytes: int, state: Any) -> Decoder:
        return _LineDecoder(self, file, block_bytes, state)


class _LineDecoder(Decoder):
    _terminator: int | None

    def __init__(self, text: LineFormat, file: StoredFile, block_bytes: int, state: Any) -> None:
        self._encoding = text.encoding
        self._scout: Blocks | None = None
        common, self._terminator = state or (None, None)
        # Offsets in recoded text are not offsets in the file, so it is read again from the start.
        start = (*common[:2], 0, common[3]) if common and text.encoding else common
        super().__init__(file, text.compression, block_bytes, start)
        if text.encoding:
            self.blocks = self._recoded(self.blocks, common[2] if common else 0)

    def _recoded(self, content: Blocks, offset: int) -> Blocks:
        blocks = Blocks(_Recoder(content, str(self._encoding)), self.file.name, content.block_bytes)
        blocks.skip_to(offset)
        return blocks

    def state(self) -> Any:
        return super().state(), self._terminator

    def close(self) -> None:
        super().close()
        if self._scout is not None:
            self._scout.close()

    def decode(self) -> Column | None:
        if self._terminator is None:
            self._terminator = self._judge_start()
        blocks = self.blocks
        while True:
            table = np.empty((min(len(blocks.data), MAX_ROWS), 2), np.int64)
            count, size = kernels.lines.split(blocks.data, self._terminator, table)
            if count:
                return self._deliver(table[:count].copy(), size)
            held = len(blocks.data)
            if not blocks.extend(2 * held if held < _LONG_LINE else self._measure_line(held)):
                return self._last_line()

    def _measure_line(self, held: int) -> int:
        """Room for the next line, found by a second reader that keeps none of it."""
        length = held
        if is_local(self.file.url) and not os.path.isfile(self.file.url):
            wanted = min(2 * held, SIZE_LIMIT + 1)  # a pipe can be read only once
        else:
            scout = self._scout_at(self.blocks.offset + held)
            while length <= SIZE_LIMIT and (len(scout.data) or scout.extend()):
                end = scout.data.tobytes().find(self._terminator or _LF)
                length += len(scout.consume(len(scout.data) if end < 0 else end))
                if end >= 0:
                    break
            wanted = length + 1
        if length > SIZE_LIMIT:
            raise DataLossError("the line is longer than the limit of 2 GiB")
        return wanted

    def _scout_at(self, offset: int) -> Blocks:
        """The second reader. It is kept, since opening it may inflate the file from the start."""
        if self._scout is None:
            start = 0 if self._encoding else offset
            scout = reopen_content(self.file, self.compression, start, self.blocks.block_bytes)
            self._scout = self._recoded(scout, 0) if self._encoding else scout
        self._scout.skip_to(offset)
        return self._scout

    def _judge_start(self) -> int:
        """Drop a byte order mark, and return the byte that ends this file's lines."""
        start = self.blocks.peek(256)
        if self._encoding is None and (wide := wide_encoding(start)):
            raise DataLossError(f"the text is {wide.upper()}; pass encoding={wide!r}")
        if start.startswith(codecs.BOM_UTF8):
            self.blocks.consume(len(codecs.BOM_UTF8))
        if _LF not in start:
            start = self.blocks.peek(_JUDGED_BYTES)
        return _CR if _CR in start and _LF not in start else _LF

    def _last_line(self) -> Column | None:
        data = self.blocks.data
        length = len(data) - int(len(data) > 0 and data[-1] == _CR)
        return self._deliver(np.array([[address_of(data), length]]), len(data)) if length else None

    def _deliver(self, table: Any, size: int) -> Column:
        data = self.blocks.data
        lines: Column = Spans.within(data, table)
        if self._terminator == _CR and (stray := data[:size].tobytes().find(_LF)) >= 0:
            sound = int(np.searchsorted(table[:, ADDRESS], address_of(data) + stray, "right")) - 1
            if not sound:
                raise DataLossError(
                    "the first MiB has only CR line ends, but LF follows, so it is unclear where "
                    "lines end; save the file with one kind of line end"
                )
            lines = lines.slice(0, sound)
        if self._encoding:
            lines = self._as_text(lines.rows())
        if len(lines) < len(table):
            size = int(table[len(lines), ADDRESS]) - address_of(data)
        self.blocks.consume(size)
        self.record += len(lines)
        return lines

    def _as_text(self, lines: list[bytes]) -> Column:
        """The lines before the first that the encoding could not decode."""
        texts: list[str] = []
        try:
            texts.extend(map(bytes.decode, lines))
        except UnicodeDecodeError:
            if not texts:
                raise DataLossError(
                    f"line {self.record + 1} is not valid {self._encoding}; pass the file's own "
                    "encoding, or none to get bytes"
                ) from None
        return Dense(object_array(texts))


def wide_encoding(start: bytes) -> str | None:
    if start.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    for name, low, high in (
        ("utf-16-le", start[::2], start[1::2]),
        ("utf-16-be", start[1::2], start[::2]),
    ):
        if len(high) >= 4 and 0 not in low and high.count(0) >= 0.9 * len(high):
            return name
    return None


class _Recoder:
    """Text in any encoding as a stream of UTF-8."""

    def __init__(self, source: Blocks, encoding: str) -> None:
        self._source, self._encoding = source, encoding
        self._decoder = codecs.getincrementaldecoder(encoding)("ingest.mark")
        self._ready = memoryview(b"")
        self._ended = False

    def readinto(self, target: memoryview, /) -> int:
        while not self._ready and not self._ended:
            data = self._source.read(len(target)).tobytes()
            self._ended = not data
            try:
                text = self._decoder.decode(data, final=self._ended)
            except UnicodeError as error:
                raise DataLossError(f"the text is not {self._encoding}: {error}") from None
            self._ready = memoryview(text.encode("utf-8", "surrogatepass"))
        piece, self._ready = self._ready[: len(target)], self._ready[len(target) :]
        target[: len(piece)] = piece
        return len(piece)

    def close(self) -> None:
        self._source.close()
