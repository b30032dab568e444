"""The summary of `ingest inspect`, laid out for people."""

from __future__ import annotations

import shutil
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import zip_longest
from typing import Any

from rich.cells import cell_len
from rich.filesize import decimal

from ingest.cli.text import counted, printable

_BARS = "▁▂▃▄▅▆▇█"
_HEADINGS = ("type", "shape", "present", "histogram", "values")
# A longer cell pushes its own row along, and does not widen the others.
_WIDEST = 60
_FLOAT64_FORMS = {
    "binary": "float32, exactly",
    "decimal": "float32, by shortest decimal form",
    "narrowed": "float32, with loss",
    "raw": "raw bytes",
}
_SHOWN_TEXTS, _SHOWN_CHARACTERS = 3, 20
_KINDS = {
    "example": "Example",
    "sequence_example": "SequenceExample",
    "protobuf": "protobuf, but not Example; `ingest head` shows the fields",
    "bytes": "raw bytes, not protobuf messages",
    "mixed": "Examples mixed with other records",
}


def format_summary(summary: Mapping[str, Any]) -> str:
    parts = [_side_by_side(_facts(summary))]
    features, lists = summary["features"], summary["feature_lists"]
    for title, section in (
        ("context feature" if lists else "feature", features),
        ("feature list", lists),
    ):
        if section:
            rows = [row for name, feature in section.items() for row in _rows(name, feature)]
            parts.append(_feature_table([[title, *_HEADINGS], *rows]))
    for manifest in summary.get("manifests", ()):
        if columns := manifest["columns"]:
            rows = [_column_row(name, column) for name, column in columns.items()]
            parts.append(
                "\n".join(_aligned([["column in the manifest", "type", "shape", ""], *rows]))
            )
    return "\n\n".join(parts)


def format_cache(cache: Mapping[str, Any]) -> str:
    facts = [
        ("cache", f"{_size(cache['bytes'])}, written {cache['written']}"),
        ("compression", (cache["compression"] or "none").lower()),
        ("elements", f"{cache['elements']:,}"),
        ("element spec", cache["element_spec"]),
        ("source files", f"{cache['source_files']:,}"),
    ]
    if cache["skipped"]:
        facts.append(("skipped", counted(cache["skipped"], "damaged place")))
    steps = cache["pipeline"].splitlines()
    return _side_by_side([*facts, *zip_longest(["pipeline"], steps, fillvalue="")])


def _side_by_side(facts: Iterable[tuple[str, Any]]) -> str:
    return "\n".join(_aligned([[name, str(value)] for name, value in facts]))


def _aligned(rows: list[list[str]]) -> list[str]:
    rows = [list(map(printable, row)) for row in rows]
    widths = [min(_WIDEST, max(map(cell_len, column))) for column in zip(*rows, strict=True)]
    return [
        "  ".join(
            cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)
        ).rstrip()
        for row in rows
    ]


def _feature_table(rows: list[list[str]]) -> str:
    """On a terminal that is too narrow, each row's values go on a line of their own."""
    lines = _aligned(rows)
    if not sys.stdout.isatty() or max(map(cell_len, lines)) <= shutil.get_terminal_size().columns:
        return "\n".join(lines)
    heading, *lines = _aligned([row[:-1] for row in rows])
    values = [f"\n    {printable(row[-1])}" * bool(row[-1]) for row in rows[1:]]
    return "\n".join([heading, *map(str.__add__, lines, values)])


def _column_row(name: str, column: Mapping[str, Any]) -> list[str]:
    notes = ["has None"] * column["nullable"]
    if column["float64"]:
        notes.append(f"stored as {_FLOAT64_FORMS[column['float64']]}")
    return [name, str(column["dtype"]), str(column["shape"]), ", ".join(notes)]


def _facts(summary: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    files, sizes = summary["files"], summary["record_bytes"]
    stored = [file["bytes"] for file in files]
    size = "" if None in stored else f", {_size(sum(stored))}"
    yield "files", (files[0]["path"] if len(files) == 1 else f"{len(files):,}") + size
    if compressions := Counter(file["compression"] for file in files if file["compression"]):
        yield "compression", _tally(compressions).lower()
    yield "records", f"{summary['records']:,}" + " (the first ones only)" * summary["is_sample"]
    if sizes:
        mean = f", mean {_size(sizes['mean'])}  {_bars(sizes)}" * (sizes["min"] != sizes["max"])
        yield "record size", _sizes(sizes) + mean
        yield "record type", _KINDS[summary["kind"]]
    if "values" in summary:
        yield "values", _strings(summary["values"])
    if summary["kind"] == "mixed":
        others = summary["not_examples"]
        count = counted(others["protobuf"] + others["bytes"], "record")
        yield "not Examples", f"{count}, from {others['first']}"


def _rows(name: str, feature: Mapping[str, Any]) -> Iterator[list[str]]:
    """One row for each dtype that the feature has."""
    dtypes = feature["dtypes"]
    shape, presence = _shape(feature), _presence(feature)
    gaps = _counts({"empty": feature["empty"], "with no kind": feature["kindless"]})
    if not dtypes:
        yield [name, "no kind", "", presence, "", ""]
    for dtype, found in dtypes.items():
        notes = gaps
        if found["values"]:
            notes = [_strings(found) if dtype == "string" else _numbers(found), *notes]
        if len(dtypes) > 1:
            notes = [counted(found["lists"], "step" if "steps" in feature else "record"), *notes]
        yield [name, dtype, shape, presence, _bars(_distribution(found)), "; ".join(notes)]
        name, shape, presence, gaps = "", "", "", []


def _counts(counts: Mapping[str, int | None]) -> list[str]:
    return [f"{count:,} {what}" for what, count in counts.items() if count]


def _shape(feature: Mapping[str, Any]) -> str:
    ranges = [feature[name] for name in ("steps", "length") if feature.get(name)]
    sizes = [_span(str(found["min"]), str(found["max"]), "..") for found in ranges]
    return f"[{', '.join(sizes[:-1] if sizes[-1:] == ['1'] else sizes)}]"


def _presence(feature: Mapping[str, Any]) -> str:
    share = 100 * feature["present"] / (feature["present"] + feature["absent"])
    # Rounding must not hide that some records lack it, or that some have it.
    return ">99%" if 99 < share < 100 else "<1%" if share < 1 else f"{share:.0f}%"


def _numbers(found: Mapping[str, Any]) -> str:
    parts = []
    if "min" in found:
        parts.append(_span(_number(found["min"]), _number(found["max"])))
        if found["min"] != found["max"]:
            parts.append(f"mean {_number(found['mean'])}")
    return ", ".join(parts + _counts({"NaN": found.get("nan"), "infinite": found.get("infinite")}))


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
    return next(iter(counts)) if len(counts) == 1 else ", ".join(_counts(counts))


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
