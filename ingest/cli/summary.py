"""What `ingest inspect` finds, as plain data."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from typing import Any

from ingest.cli.inputs import Inputs
from ingest.cli.statistics import Numbers, Strings
from ingest.formats.logical import leaves
from ingest.formats.manifest import Manifest
from ingest.formats.schema import FeatureSchema, Lengths, Schema
from ingest.formats.survey import Key, Survey
from ingest.storage.urls import redact
from ingest.values.columns import Dense

Statistics = dict[tuple[Key, str], Any]


def summarise(
    inputs: Inputs, max_records: int | None, on_records: Callable[[int], None]
) -> dict[str, Any]:
    survey, records = Survey(), Strings()
    statistics: Statistics = {}
    counts: Counter[int] = Counter()
    for file, chunk in inputs.chunks_by_file(max_records):
        counts[id(file)] += len(chunk)
        records.add(chunk)
        for key, dtype, column in survey.add_and_decode(chunk):
            if (key, dtype) not in statistics:
                statistics[key, dtype] = Strings() if dtype == "string" else Numbers()
            statistics[key, dtype].add(column.array if isinstance(column, Dense) else column)
        on_records(len(chunk))
    schema = survey.schema()
    is_sample = schema.records == max_records
    summary: dict[str, Any] = {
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
        summary["values"] = records.summary()
    if schema.examples != schema.records:
        summary["not_examples"] = {
            "protobuf": schema.protobuf,
            "bytes": schema.raw,
            "first": schema.foreign_place,
        }
    for is_list, section in enumerate(("features", "feature_lists")):
        summary[section] = {
            name: _feature(Key(bool(is_list), name), feature, schema, statistics)
            for name, feature in getattr(schema, section).items()
        }
    if inputs.manifests:
        summary["manifests"] = [_manifest(url, it) for url, it in inputs.manifests.items()]
    return summary


def _manifest(url: str, manifest: Manifest) -> dict[str, Any]:
    fields = () if manifest.schema is None else leaves(manifest.schema)
    columns = {
        name: {
            "dtype": field.dtype,
            "shape": list(field.shape),
            "nullable": field.nullable or field.null_items,
            "float64": field.float64,
        }
        for name, field in fields
    }
    return {"path": redact(url), "records": manifest.records, "columns": columns}


def _feature(key: Key, feature: FeatureSchema, schema: Schema, statistics: Statistics) -> Any:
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
        | (statistics[key, dtype].summary() if lengths.total else {})
        for dtype, lengths in feature.kinds.items()
    }
    return found


def _range(lengths: Lengths) -> dict[str, int] | None:
    return {"min": lengths.shortest, "max": lengths.longest} if lengths.count else None
