"""CSV and TSV files, as people and spreadsheets save them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ingest.convert.cells import Evidence, decimal_mark, infer_type, looks_numeric, parse_cells
from ingest.convert.grid import read_cells, read_layout
from ingest.convert.jsonlines import parse_objects
from ingest.convert.layout import Layout
from ingest.convert.lines import LineSink
from ingest.convert.options import Options
from ingest.convert.rendering import as_cells, defused, joined, quoted
from ingest.convert.schemas import is_text, named_type
from ingest.convert.source import Batch, Part, Source
from ingest.convert.tables import TableSource
from ingest.errors import InvalidArgumentError
from ingest.storage.urls import redact

_TOTAL = re.compile(
    r"(grand )?(totals?|totale|sum|summe|gesamt|итого|合计|合計)\s*:?", re.IGNORECASE
)
_MISSING = {"na", "n/a", "#n/a", "null", "none", "nan", "-", "?"}


class _Findings(NamedTuple):
    name: str
    layout: Layout
    columns: dict[str, Evidence]


def _column_names(layout: Layout) -> list[str]:
    return [name or f"column_{index + 1}" for index, name in enumerate(layout.names)]


class CsvSource(TableSource):
    usual_delimiter = ","

    def survey(self, url: str) -> tuple[list[Part], Any]:
        layout = read_layout(url, self.usual_delimiter, self.options)
        columns = [Evidence() for _ in layout.names]
        names = _column_names(layout)
        rows = size = 0
        head = tail = None
        for batch in read_cells(url, layout, self.options):
            for name, evidence, cells in zip(names, columns, batch.columns, strict=True):
                if self.options.wants(name):
                    evidence.add(cells)
            rows, size = rows + len(batch), size + batch.nbytes
            head, tail = head or batch.slice(0, 100), batch.slice(len(batch) - 1)
        if rows > 1:
            self._refuse_doubtful_rows(redact(url), head, tail)
        kept = zip(names, columns, layout.names, strict=True)
        found = {name: column for name, column, given in kept if given or column.filled}
        return [Part(redact(url), rows, size, (url, layout))], _Findings(redact(url), layout, found)

    def _refuse_doubtful_rows(self, file: str, head: Any, tail: Any) -> None:
        numeric = [
            cells
            for cells in head.columns
            if (below := looks_numeric(cells[1:])).true_count and not below.false_count
        ]
        firsts = [cells for cells in numeric if not looks_numeric(cells[:1]).true_count]
        units = [text for cells in firsts if (text := (cells[0].as_py() or "").strip())]
        is_units = len(firsts) == len(numeric) > 1 and {unit.lower() for unit in units} - _MISSING
        if is_units and self.options.skip_rows is None:
            raise InvalidArgumentError(
                f"{file}: the row below the header has {units[0]!r} and no numbers, like a row of "
                "units or a second header; leave it out with --skip-rows 1, or keep it with "
                "--skip-rows 0"
            )
        last = [text.strip() for cells in tail.columns if (text := cells[0].as_py())]
        is_total = last and _TOTAL.fullmatch(last[0]) and looks_numeric(pa.array(last)).true_count
        if is_total and self.options.skip_footer is None:
            raise InvalidArgumentError(
                f"{file}: the last row starts with {last[0]!r}, like a row of totals; leave it out "
                "with --skip-footer 1, or keep it with --skip-footer 0"
            )

    def settle(self, findings: list[Any]) -> None:
        columns: dict[str, Evidence] = {}
        for file, layout, found in findings:
            if above := layout.above:
                more = f" and {len(above) - 1:,} more" * (len(above) > 1)
                self.notes.append(
                    f"{file}: left out what is above the header: {above[0][:60]!r}{more}; if "
                    f"{layout.names[0][:40]!r} names no column, see --header-row and --delimiter"
                )
            for name, evidence in found.items():
                columns[name] = columns.get(name, Evidence()) + evidence
        delimiter = findings[0].layout.delimiter
        mark = self.options.decimal or decimal_mark(columns.values(), delimiter)
        types, self._marks = {}, {}
        for name, evidence in columns.items():
            asked = self.options.types.get(name)
            if asked and named_type(asked) in (pa.string(), pa.binary()):
                evidence = Evidence()
            types[name], self._marks[name] = infer_type(name, evidence, mark, delimiter)
            if not asked and evidence.odd and 2 * evidence.numeric >= evidence.filled:
                self.notes.append(
                    f"column {name!r} stays text because {evidence.odd[:40]!r} is no plain number; "
                    "if it means no value, give it with --null"
                )
        self.choose_columns(pa.schema(types))

    def tables(self, part: Part) -> Iterator[Any]:
        url, layout = part.place
        for batch in read_cells(url, layout, self.options):
            found = dict(zip(_column_names(layout), batch.columns, strict=True))
            columns = {}
            for field in self.schema:
                cells = found.get(field.name, pa.nulls(len(batch), pa.string()))
                try:
                    columns[field.name] = parse_cells(cells, field.type, self._marks[field.name])
                except pa.ArrowException as error:
                    raise InvalidArgumentError(
                        f"{part.name}: column {field.name!r} does not fit {field.type}: {error}; "
                        "--null names a text that means no value"
                    ) from None
            yield pa.record_batch(columns)


class TsvSource(CsvSource):
    usual_delimiter = "\t"


class CsvSink(LineSink):
    usual_delimiter = ","

    def __init__(self, source: Source, options: Options) -> None:
        super().__init__(source, options)
        self._delimiter = self.options.delimiter or self.usual_delimiter

    def _safe(self, texts: Any) -> Any:
        safe = texts if self.options.verbatim else defused(texts)
        if safe is not texts:
            self.notes.add(
                "put ' before text that a spreadsheet would run as a formula; --verbatim does not"
            )
        return safe

    def _lines(self, columns: list[Any]) -> Any:
        # A row of nothing would be read as a blank line.
        is_blank = pa.repeat(True, len(columns[0]))
        for cells in columns:
            is_blank = pc.and_(is_blank, cells.is_null())
        filled = [cells.fill_null("") for cells in columns]
        filled[0] = pc.if_else(is_blank, '""', filled[0])
        return joined(pc.binary_join_element_wise(*filled, self._delimiter), "\n")

    def header(self) -> bytes:
        names = quoted(self._safe(pa.array(self.schema.names, pa.string())), self._delimiter)
        return (self._delimiter.join(names.to_pylist()) + "\n").encode()

    def encode(self, batch: Batch) -> Any:
        columns = []
        for column in batch.columns:
            cells = self._safe(column) if is_text(column.type) else as_cells(column)
            is_number = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
            is_plain = is_number and self._delimiter in ",;\t|"
            columns.append(cells if is_plain else quoted(cells, self._delimiter))
        return self._lines(columns)

    def expected(self, batch: Batch) -> Batch:
        return self._compared([self._safe(c) if is_text(c.type) else c for c in batch.columns])

    def _compared(self, columns: list[Any]) -> Batch:
        """In the first column, "" may stand for a null."""
        if is_text(columns[0].type):
            columns[0] = columns[0].fill_null("")
        return pa.record_batch(columns, schema=self.schema)

    def read_back(self, url: str, logical_schema: Any) -> Iterator[Batch]:
        header_lines = len(self.header().splitlines())
        layout = Layout(self._delimiter, self.schema.names, header_lines, [], False)
        for batch in read_cells(url, layout, self.reading_options()):
            pairs = zip(batch.columns, self.schema.types, strict=True)
            yield self._compared([_restored(cells, kind) for cells, kind in pairs])


def _restored(cells: Any, kind: Any) -> Any:
    if is_text(kind):
        return cells
    cells = pc.if_else(pc.equal(cells, ""), None, cells)
    if pa.types.is_null(kind) and cells.null_count == len(cells):
        return pa.nulls(len(cells))
    if not pa.types.is_nested(kind):
        return parse_cells(cells, kind, ".")
    objects = joined('{"cell":', cells.fill_null("null"), "}")
    return parse_objects(objects, pa.schema([("cell", kind)])).column(0)


class TsvSink(CsvSink):
    usual_delimiter = "\t"
