"""Finding the table in a delimited file: its delimiter, its header and what lies above that."""

from __future__ import annotations

import contextlib
import csv
import io
import itertools
import re
from collections import Counter
from typing import Any, NamedTuple

from ingest.convert.options import Options
from ingest.convert.tables import refuse_repeats
from ingest.errors import InvalidArgumentError

_DELIMITERS = ",;\t|"
_SAMPLE_ROWS = 1000
_NUMBER = re.compile(r"[+-]?\d[\d.,]*")
_DIGIT = re.compile(r"\d")
_CAPTION = re.compile(r": |\b\d{4}")  # a label, or a year: unlike the name of a column
_HEADER_ADVICE = "give the header's line with --header-row, or 0 if there is none"


class Layout(NamedTuple):
    delimiter: str
    names: list[str]
    skipped_lines: int  # the header, and all above it
    above: list[str]  # the rows that the search for the header passed over
    is_padded: bool  # a space follows each delimiter


class _Row(NamedTuple):
    cells: list[str]
    first_line: int
    last_line: int

    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)


def _rows(lines: list[str], start: int, delimiter: str, quotes: bool) -> list[_Row]:
    """The rows that are not blank, from the line at index `start` on."""
    quoting: Any = csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE
    reader = csv.reader(lines[start:], delimiter=delimiter, quoting=quoting, skipinitialspace=True)
    rows, before = [], start
    with contextlib.suppress(csv.Error):  # a very long cell only ends the sample
        for cells in itertools.islice(reader, _SAMPLE_ROWS):
            rows.append(_Row(cells, before + 1, start + reader.line_num))
            before = start + reader.line_num
    return [row for row in rows if row.filled()]


def _usual_width(rows: list[_Row]) -> tuple[int, int]:
    """The commonest number of cells above one, and how many rows have it."""
    counts = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    return max(counts.items(), key=lambda item: item[::-1], default=(1, 0))


def _choose_delimiter(lines: list[str], start: int, usual: str, quotes: bool) -> str:
    shares = {}
    for delimiter in _DELIMITERS:
        rows = _rows(lines, start, delimiter, quotes)
        count = _usual_width(rows)[1]
        # Lines that hold no delimiter at all are titles, unless they are most of the file.
        is_header_split = bool(rows) and len(rows[0].cells) > 1
        if count and (is_header_split or (count > 1 and len(rows[-1].cells) > 1)):
            shares[delimiter] = count / len(rows), is_header_split
    best = [delimiter for delimiter, share in shares.items() if share == max(shares.values())]
    if len(best) > 1 and best != [",", "|"] and "\t" not in best:
        raise InvalidArgumentError(
            f"both {best[0]!r} and {best[1]!r} divide the lines evenly; choose with --delimiter"
        )
    return "\t" if "\t" in best else best[0] if best else usual


def _find_header(rows: list[_Row]) -> _Row:
    """The first row that is as wide as the table, and names most of its columns."""
    width, count = _usual_width(rows)
    if len(rows[0].cells) == 1 and (
        count < 2 or (len(rows[-1].cells) == 1 and 2 * count < len(rows))
    ):
        return rows[0]
    used = len({i for row in rows for i, cell in enumerate(row.cells) if cell.strip()})
    for row in rows:
        # A name or two may be missing where a row is as wide as the data: an index has none.
        if row.filled() > min(used, width) / 2 or (width == 2 and row.cells[1:] > [""]):
            return row
    return rows[0]


def find_layout(sample: str, usual_delimiter: str, options: Options) -> Layout:
    """The layout of a file that starts with `sample`. Raises where it is open to doubt."""
    lines = io.StringIO(sample, newline="").readlines()
    if lines and lines[0].startswith("```"):
        raise InvalidArgumentError("line 1 is a Markdown code fence; remove the fences")
    declared = re.fullmatch(r'"?sep=([ -~\t])"?\s*', lines[0]) if lines else None
    start = options.header_row - 1 if options.header_row else int(bool(declared))
    delimiter = options.delimiter or (declared and declared[1])
    delimiter = delimiter or _choose_delimiter(lines, start, usual_delimiter, options.quotes)
    rows = _rows(lines, start, delimiter, options.quotes)
    if not rows:
        raise InvalidArgumentError("there is no header: the file is empty, or ends before it")
    header = rows[0] if options.header_row is not None else _find_header(rows)
    line = lines[header.first_line - 1]
    is_padded = 0 < line.count(delimiter) == line.count(f"{delimiter} ")
    if options.header_row == 0:
        names = [f"column_{index + 1}" for index in range(len(header.cells))]
        return Layout(delimiter, names, start, [], is_padded)
    names = [cell.strip() for cell in header.cells]
    place = rows.index(header)
    above = [lines[row.first_line - 1].strip() for row in rows[:place]]
    if options.header_row is None:
        if above and not _is_below_titles(rows, above, delimiter, is_padded):
            raise InvalidArgumentError(
                f"line {header.first_line} has more cells than the lines above it, so either those "
                f"are titles, or its cells hold {delimiter!r} without quotes; give --header-row "
                f"{header.first_line} if it is the header, or else put quotes around such cells; "
                "one column is read whole with a --delimiter that it lacks, such as tab"
            )
        _refuse_doubtful_header(header, names, rows[place + 1 :])
    refuse_repeats(
        list(filter(None, names)), f"line {header.first_line}", f"rename one, or {_HEADER_ADVICE}"
    )
    return Layout(delimiter, names, header.last_line, above, is_padded)


def _is_below_titles(rows: list[_Row], titles: list[str], delimiter: str, is_padded: bool) -> bool:
    """Whether the first rows, whose text is `titles`, cannot well start a narrower table."""
    above, (header, *below) = rows[: len(titles)], rows[len(titles) :]
    is_filled_out = all(len(row.cells) == len(header.cells) for row in above)  # by a spreadsheet
    if is_filled_out or all(row.cells[0].startswith("#") for row in above):
        return True
    # A space after each comma is also how names and sentences are written.
    if is_padded or len(above) > len(below) + 1:
        return False
    is_undivided = all(len(row.cells) == 1 for row in above)
    if delimiter == "\t" and is_undivided:
        return True
    pairs = itertools.pairwise([*above, header])
    is_set_apart = any(lower.first_line > upper.last_line + 1 for upper, lower in pairs)
    if len(above) == 1 and is_undivided:
        return is_set_apart or _names_numbers(header, below)
    # These could be a header and its data, among which one sign alone turns up by chance.
    are_phrases = is_set_apart and len(header.cells) > 2 and all(" " in line for line in titles)
    return _names_numbers(header, below) and (are_phrases or bool(_CAPTION.search(titles[0])))


def _names_numbers(header: _Row, below: list[_Row]) -> bool:
    """Whether a name stands out above a column of numbers, dates or codes."""
    columns = itertools.zip_longest(header.cells, *(row.cells for row in below), fillvalue="")
    return any(
        not _DIGIT.search(name) and any(cells) and all(map(_DIGIT.search, filter(None, cells)))
        for name, *cells in columns
    )


def _refuse_doubtful_header(header: _Row, names: list[str], below: list[_Row]) -> None:
    numbers = [name for name in names if _NUMBER.fullmatch(name)]
    unnamed = [
        index
        for index, name in enumerate(names)
        if index
        and not name
        and any("".join(row.cells[index : index + 1]).strip() for row in below)
    ]
    # Years and counting numbers are common names for columns.
    are_names = (
        all(number.isdigit() for number in numbers)
        and len(numbers) > 2
        and (
            list(map(int, numbers)) == list(range(int(numbers[0]), int(numbers[0]) + len(numbers)))
        )
    )
    if numbers and not are_names:
        cause = f"holds the number {numbers[0]}, so it may be data and not the header"
    elif unnamed:
        cause = f"has no name for column {unnamed[0] + 1}, so it may not be the header"
    else:
        return
    raise InvalidArgumentError(f"line {header.first_line} {cause}; {_HEADER_ADVICE}")
