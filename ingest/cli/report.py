"""What `ingest inspect` finds, as plain data."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from typing import Any

from ingest.cli.inputs import Inputs
from ingest.formats.schema import FeatureSchema, Lengths, Schema
from ingest.formats.statistics import Numbers, Strings
from ingest.formats.survey import Key, Survey
from ingest.values.columns import Dense

Summaries = dict[tuple[Key, str], Any]


def build_report(
    inputs: Inputs, max_records: int | None, on_records: Callable[[int], None]
) -> dict[str, Any]:
    survey, records = Survey(), Strings()
    summaries: Summaries = {}
    counts: Counter[int] = Counter()
    for file, chunk in inputs.chunks_by_file(max_records):
        counts[id(file)] += len(chunk)
        records.add(chunk)
        for key, dtype, column in survey.add_and_decode(chunk):
            if (key, dtype) not in summaries:
                summaries[key, dtype] = Strings() if dtype == "string" else Numbers()
            summaries[key, dtype].add(column.array if isinstance(column, Dense) else column)
        on_records(len(chunk))
    schema = survey.schema()
    is_sample = schema.records == max_records
    report: dict[str, Any] = {
        "kind": schema.kind,
        "records": schema.records,
        "is_sample": is_sample,
        "files": [
            {
                "path": file.name,
                "compression": file.compression(),
                "bytes": file.size(),
                "records": counts[id(file)],
            }
            for file in inputs.files
            if counts[id(file)] or not is_sample
        ],
        "record_bytes": records.summary()["bytes"],
    }
    if schema.kind == "bytes":
        report["values"] = records.summary()
    if schema.examples != schema.records:
        report["not_examples"] = {
            "protobuf": schema.protobuf,
            "bytes": schema.raw,
            "first": schema.foreign_place,
        }
    for is_list, section in enumerate(("features", "feature_lists")):
        report[section] = {
            name: _feature(Key(bool(is_list), name), feature, schema, summaries)
            for name, feature in getattr(schema, section).items()
        }
    return report


def _feature(key: Key, feature: FeatureSchema, schema: Schema, summaries: Summaries) -> Any:
    found: dict[str, Any] = {
        "present": feature.present,
        "absent": schema.examples - feature.present,
        "empty": feature.lengths.empty,
        "kindless": feature.kindless,
        "length": _range(feature.lengths),
    }
    if feature.steps:
        found["steps"] = _range(feature.steps)
    found["dtypes"] = {
        dtype: {"lists": lengths.count, "values": lengths.total}
        | (summaries[key, dtype].summary() if lengths.total else {})
        for dtype, lengths in feature.kinds.items()
    }
    return found


def _range(lengths: Lengths) -> dict[str, int] | None:
    return {"min": lengths.shortest, "max": lengths.longest} if lengths.count else None
