"""The cells of a delimited file, as text."""

from __future__ import annotations

import codecs
import contextlib
import io
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ingest import kernels
from ingest.convert.arrow import to_arrow
from ingest.convert.layout import Layout, find_layout
from ingest.convert.options import Options
from ingest.convert.source import BATCH_BYTES
from ingest.errors import InvalidArgumentError
from ingest.storage.compression import PLAIN, ZLIB, compression_of, open_content
from ingest.storage.files import StoredFile
from ingest.storage.urls import redact
from ingest.values.columns import address_of
from ingest.values.spans import Spans

_ROW_LIMIT = 64 << 20
_LINE_END = re.compile(r"\r\n?|\n")


def _detect(prefix: bytes) -> str:
    found = compression_of(prefix)
    return PLAIN if found == ZLIB else found


def _texts(url: str, options: Options) -> Iterator[str]:
    """The file's text in pieces that end with a line."""
    encoding = options.encoding or "utf-8"
    blocks = open_content(StoredFile(url, options.storage_options), None, _detect, BATCH_BYTES)[0]
    decoder = codecs.getincrementaldecoder(encoding)()
    rest, is_first = "", True
    with contextlib.closing(blocks):
        while data := blocks.peek(BATCH_BYTES):
            blocks.consume(len(data))
            is_last = not blocks.peek(1)
            try:
                text = rest + decoder.decode(data, final=is_last)
            except UnicodeError as error:
                raise InvalidArgumentError(
                    f"the text is not {encoding} ({error}); name its encoding, such as "
                    "--encoding cp1252 or --encoding utf-16"
                ) from None
            text, is_first = text.removeprefix("\ufeff") if is_first else text, False
            if is_last and text and not text.endswith("\n"):
                text += "\n"
            end = max(text.rfind("\n"), text.rfind("\r", 0, -1)) + 1
            text, rest = text[:end], text[end:]
            _refuse_long(len(rest))
            if text:
                yield text


def _refuse_long(length: int) -> None:
    if length > _ROW_LIMIT:
        raise InvalidArgumentError(
            "a row is over the limit of 64 MiB, or a quote is never closed; --no-quotes reads "
            "quotes as ordinary text"
        )


@contextlib.contextmanager
def _naming(url: str) -> Iterator[None]:
    try:
        yield
    except InvalidArgumentError as error:
        raise InvalidArgumentError(f"{redact(url)}: {error}") from None


def read_layout(url: str, usual_delimiter: str, options: Options) -> Layout:
    with _naming(url):
        return find_layout(next(_texts(url, options), ""), usual_delimiter, options)


def _below(texts: Iterator[str], count: int) -> Iterator[str]:
    """`texts` without their first `count` lines."""
    for text in texts:
        start = 0
        while count and (found := _LINE_END.search(text, start)):
            count, start = count - 1, found.end()
        yield text[start:]


def _without_padding(text: str, delimiter: str, quotes: bool) -> str:
    mark = re.escape(delimiter)
    quoted = rf'(?<![^{mark}\r\n]) *+("(?:[^"]++|"")*+"?)' if quotes else "(?!)()"
    return re.sub(rf"{quoted}|(?<={mark}) +", r"\1", text)


def _whole_rows(texts: Iterator[str], layout: Layout, quotes: bool) -> Iterator[tuple[int, str]]:
    """Runs of whole rows below the header, each with the number of its first line."""
    line, rest = layout.skipped_lines + 1, ""
    for text in _below(texts, layout.skipped_lines):
        text, rest = rest + text, ""
        if layout.is_padded:
            text = _without_padding(text, layout.delimiter, quotes)
        if quotes and '"' in text:
            text, rest = _cut_at_last_row(text, layout.delimiter, line)
        if text:
            yield line, text
        line += _count_lines(text)
        _refuse_long(len(rest))
    if rest:
        raise _stray_quote(line)


def _cut_at_last_row(text: str, delimiter: str, line: int) -> tuple[str, str]:
    """The whole rows in `text`, and what is left: a row whose quote is still open."""
    content = bytearray(f"{text} ", "utf-8")  # the space shows that no LF follows a last CR
    data, table = np.frombuffer(content, np.uint8), np.empty((_count_lines(text), 2), np.int64)
    count, size = kernels.csv.split_records(data, ord(delimiter), ord('"'), False, table)
    rows = to_arrow(Spans.within(data, np.add(table[:count], [address_of(data), 0])))
    # pyarrow lets a stray quote swallow rows without a word.
    mark = rf"\x{ord(delimiter):02x}"
    cell = rf'("([^"]|"")*" *|[^"{mark}][^{mark}]*|)'
    faulty = pc.index(pc.match_substring_regex(rows, f"^{cell}({mark}{cell})*$"), False).as_py()
    if faulty >= 0:
        raise _stray_quote(line + _count_lines(content[: table[faulty, 0]].decode()))
    return content[:size].decode(), content[size:-1].decode()


def _stray_quote(line: int) -> InvalidArgumentError:
    return InvalidArgumentError(
        f"line {line} has a quote that is never closed, or text after a closing quote; "
        "--no-quotes reads quotes as ordinary text"
    )


def _count_lines(text: str) -> int:
    return text.count("\n") + (text.count("\r") - text.count("\r\n") if "\r" in text else 0)


class _Parser:
    def __init__(self, layout: Layout, options: Options) -> None:
        self._layout, self._options = layout, options
        self._names = [str(index) for index in range(len(layout.names))]

    def parse(self, line: int, text: str) -> Any:
        """The rows of `text` that are not blank, as a Table."""
        misfits = []

        def handle(row: Any) -> str:
            if not row.text.strip(f" \t{self._layout.delimiter}"):
                return "skip"
            misfits.append(row)
            return "error"

        data = text.encode()
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(b"\n" + data),  # or pyarrow takes a first U+FEFF for a mark
                pyarrow.csv.ReadOptions(
                    use_threads=False, block_size=len(data) + 2, column_names=self._names
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self._layout.delimiter,
                    quote_char='"' if self._options.quotes else False,
                    newlines_in_values=True,
                    invalid_row_handler=handle,
                ),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False,
                    column_types=dict.fromkeys(self._names, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                    quoted_strings_can_be_null=False,
                ),
            )
        except pa.ArrowInvalid as error:
            raise InvalidArgumentError(
                self._explain(misfits[0], line, text) if misfits else str(error)
            ) from None
        return self._with_nulls(table.filter(_has_content(table)))

    def _explain(self, row: Any, line: int, text: str) -> str:
        found = re.search(rf"(?<![^\r\n]){re.escape(row.text)}[\r\n]", text)
        line += _count_lines(text[: found.start() if found else 0])
        return (
            f"line {line} has {row.actual_columns} cells and the header has "
            f"{row.expected_columns}: {row.text[:60]!r}; a cell that holds "
            f"{self._layout.delimiter!r} needs quotes; if the file is sound, see --delimiter, "
            "--header-row and --skip-footer"
        )

    def _with_nulls(self, table: Any) -> Any:
        if not self._options.nulls:
            return table
        words = pa.array(self._options.nulls, pa.string())
        columns = [
            pc.if_else(pc.is_in(pc.utf8_trim_whitespace(cells), words), None, cells)
            for cells in table.columns
        ]
        return pa.table(columns, self._names)


def _has_content(table: Any) -> Any:
    """False for a row of bare delimiters."""
    found = table.column(0).is_valid()
    for cells in table.columns[1:]:
        found = pc.or_(found, cells.is_valid())
    return found


def _without_last_lines(texts: Iterator[str], count: int) -> Iterator[str]:
    """`texts` without the last `count` lines that are not blank."""
    held = ""
    for text in texts:
        lines = io.StringIO(held + text, newline="").readlines()
        end, left = len(lines), count
        while end and left:
            end -= 1
            left -= bool(lines[end].strip(" \t\r\n,;|"))
        held = "".join(lines[end:])
        yield "".join(lines[:end])


def read_cells(url: str, layout: Layout, options: Options) -> Iterator[Any]:
    """RecordBatches of the rows below the header, none of them empty. An empty cell is null."""
    parser, skip = _Parser(layout, options), options.skip_rows or 0
    texts = _texts(url, options)
    if options.skip_footer:
        texts = _without_last_lines(texts, options.skip_footer)
    with _naming(url):
        for line, text in _whole_rows(texts, layout, options.quotes):
            table = parser.parse(line, text)
            if len(table) > skip:
                yield from table.slice(skip).combine_chunks().to_batches()
            skip = max(0, skip - len(table))
