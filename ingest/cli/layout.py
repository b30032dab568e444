"""The report of `ingest inspect`, laid out for people."""

from __future__ import annotations

import io
import shutil
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from rich.console import Console
from rich.filesize import decimal
from rich.table import Table
from rich.text import Text

from ingest.cli.text import counted, printable

_BARS = "▁▂▃▄▅▆▇█"
_PIPED_WIDTH = 200
_SHOWN_TEXTS, _SHOWN_CHARACTERS = 3, 20
_KINDS = {
    "example": "Example",
    "sequence_example": "SequenceExample",
    "protobuf": "protobuf messages of another type, not Examples; `ingest head` shows their fields",
    "bytes": "raw bytes, not protobuf messages",
    "mixed": "Examples mixed with other records",
}


def format_report(report: Mapping[str, Any]) -> str:
    parts = [format_facts(_facts(report))]
    title = "context feature" if report["feature_lists"] else "feature"
    for heading, features in (title, report["features"]), ("feature list", report["feature_lists"]):
        if features:
            rows = [row for name, feature in features.items() for row in _rows(name, feature)]
            columns = [heading, "type", "shape", "present", "values", "histogram"]
            parts.append(_table(columns, rows))
    return "\n\n".join(parts)


def format_facts(facts: Iterable[tuple[str, Any]]) -> str:
    """Names and their values, side by side."""
    return _table(["", ""], ([name, str(value)] for name, value in facts))


def _table(columns: list[str], rows: Iterable[list[str]]) -> str:
    table = Table(box=None, pad_edge=False, show_header=any(columns))
    for column in columns:
        table.add_column(column, overflow="fold", no_wrap=column in ("type", "histogram"))
    for row in rows:
        table.add_row(*[Text(printable(cell)) for cell in row])
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else _PIPED_WIDTH
    page = io.StringIO()
    Console(file=page, width=width, color_system=None).print(table)
    return "\n".join(line.rstrip() for line in page.getvalue().splitlines())


def _facts(report: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    files, sizes = report["files"], report["record_bytes"]
    stored = [file["bytes"] for file in files]
    size = "" if None in stored else f", {_size(sum(stored))}"
    yield "files", (files[0]["path"] if len(files) == 1 else f"{len(files):,}") + size
    if compressions := Counter(file["compression"] for file in files if file["compression"]):
        yield "compression", _tally(compressions).lower()
    yield "records", f"{report['records']:,}" + " (the first ones only)" * report["is_sample"]
    if sizes:
        mean = f", mean {_size(sizes['mean'])}  {_bars(sizes)}" * (sizes["min"] != sizes["max"])
        yield "record size", _sizes(sizes) + mean
        yield "record type", _KINDS[report["kind"]]
    if "values" in report:
        yield "values", _strings(report["values"])
    if report["kind"] == "mixed":
        others = report["not_examples"]
        count = counted(others["protobuf"] + others["bytes"], "record")
        yield "not Examples", f"{count}, from {others['first']}"


def _rows(name: str, feature: Mapping[str, Any]) -> Iterator[list[str]]:
    """One row for each dtype that the feature has."""
    dtypes = feature["dtypes"]
    shape, presence = _shape(feature), _presence(feature)
    if not dtypes:
        yield [name, "no kind", "", presence, "", ""]
    for dtype, found in dtypes.items():
        is_text = dtype == "string"
        values = "" if not found["values"] else _strings(found) if is_text else _numbers(found)
        if len(dtypes) > 1:
            values = f"in {counted(found['lists'], 'step' if 'steps' in feature else 'record')}: {values}"
        yield [name, dtype, shape, presence, values, _bars(_distribution(found))]
        name = shape = presence = ""


def _shape(feature: Mapping[str, Any]) -> str:
    ranges = [feature[name] for name in ("steps", "length") if feature.get(name)]
    sizes = [_span(str(found["min"]), str(found["max"]), "..") for found in ranges]
    return f"[{', '.join(sizes[:-1] if sizes[-1:] == ['1'] else sizes)}]"


def _presence(feature: Mapping[str, Any]) -> str:
    share = 100 * feature["present"] / (feature["present"] + feature["absent"])
    # Rounding must not hide that some records lack it, or that some have it.
    shown = ">99%" if 99 < share < 100 else "<1%" if share < 1 else f"{share:.0f}%"
    odd = {"empty": feature["empty"], "no kind": feature["kindless"]}
    return ", ".join([shown, *(f"{count:,} {what}" for what, count in odd.items() if count)])


def _numbers(found: Mapping[str, Any]) -> str:
    parts = []
    if "min" in found:
        parts.append(_span(_number(found["min"]), _number(found["max"])))
        if found["min"] != found["max"]:
            parts.append(f"mean {_number(found['mean'])}")
    odd = {"NaN": found.get("nan"), "infinite": found.get("infinite")}
    return ", ".join(parts + [f"{count:,} {what}" for what, count in odd.items() if count])


def _strings(found: Mapping[str, Any]) -> str:
    if "commonest" in found and found["distinct"] < sum(found["contents"].values()):
        texts = [f"'{_clipped(text)}'" for text in found["commonest"]][:_SHOWN_TEXTS]
        more = ["…"] * (found["distinct"] > _SHOWN_TEXTS)
        return f"{found['distinct']:,} distinct: {', '.join(texts + more)}"
    details = list(found.get("sampled_details", ()))
    detail = f" {details[0]}{' and others' * (len(details) > 1)}" if details else ""
    contents = _tally(found["contents"]) + detail * (len(found["contents"]) == 1)
    return f"{contents}, {_sizes(found['bytes'])}"


def _distribution(found: Mapping[str, Any]) -> Any:
    """What the histogram column shows: numbers, or the sizes of strings that are not categories."""
    if "commonest" in found and found["distinct"] < found["values"]:
        return {}
    return found.get("bytes", found)


def _bars(found: Mapping[str, Any]) -> str:
    counts = found.get("histogram", {}).get("counts", [])
    if len(counts) < 2:
        return ""
    return "".join(
        _BARS[(count * len(_BARS) - 1) // max(counts)] if count else "·" for count in counts
    )


def _tally(counts: Mapping[str, int]) -> str:
    if len(counts) == 1:
        return next(iter(counts))
    return ", ".join(f"{count:,} {name}" for name, count in counts.items())


def _span(low: str, high: str, joint: str = " to ") -> str:
    return low if low == high else f"{low}{joint}{high}"


def _sizes(found: Mapping[str, Any]) -> str:
    return _span(_size(found["min"]), _size(found["max"]))


def _size(size: float) -> str:
    return decimal(round(size)).replace(" bytes", " B").replace(" byte", " B")


def _number(value: float) -> str:
    if isinstance(value, int):
        return str(value)
    return f"{value:.0f}" if 1e6 <= abs(value) < 1e12 else f"{value:.6g}"


def _clipped(text: str) -> str:
    return text if len(text) <= _SHOWN_CHARACTERS else text[: _SHOWN_CHARACTERS - 1] + "…"


def format_code(features: Mapping[str, Any], lists: Mapping[str, Any]) -> str:
    """Python source for the features that a Schema gives."""
    named = {"context_features": features, "sequence_features": lists}
    lines = ["import ingest"]
    for variable, specs in (named if lists else {"features": features}).items():
        lines += ["", f"{variable} = {{"]
        for name, spec in specs.items():
            shape = f"{spec.shape}, " if hasattr(spec, "shape") else ""
            lines.append(f"    {name!r}: ingest.{type(spec).__name__}({shape}{spec.dtype!r}),")
        lines.append("}")
    return "\n".join(lines)
