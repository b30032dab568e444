"""How `verify` and `repair` show what they found in a file."""

from __future__ import annotations

from typing import Any

from ingest.integrity import FileReport


def problems(report: FileReport) -> list[str]:
    return [str(problem) for problem in (*report.damage, report.error) if problem]


def report_as_json(report: FileReport) -> dict[str, Any]:
    damage = [place._asdict() for place in report.damage]
    return vars(report) | {"damage": damage, "ok": report.ok}
