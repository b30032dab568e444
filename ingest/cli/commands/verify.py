"""`ingest verify`"""

from __future__ import annotations

from typing import Any

import click

from ingest.cli import cluster, options
from ingest.cli.inputs import InputFile, find_inputs
from ingest.cli.progress import progress
from ingest.cli.reports import problems, report_as_json
from ingest.cli.text import counted, echo, echo_json, printable
from ingest.errors import OpError
from ingest.integrity import FileReport, Verification, verify
from ingest.storage.files import for_each_url


@click.command()
@options.files
@click.option("--jobs", "-j", type=click.IntRange(1), help="How many files to read at once.")
@cluster.address
@options.as_json
@options.storage_options
def command(
    files: tuple[str, ...],
    jobs: int | None,
    ray: str | None,
    as_json: bool,
    storage_options: dict[str, Any] | None,
) -> None:
    """Check every checksum of TFRecord files, and look for missing shards.

    A directory with a manifest stands for its shards, which are compared with it too. Exits
    with 1 if anything is damaged, unreadable or missing.

    \b
        ingest verify 'data/train-*'
    """
    inputs = {file.url: file for file in find_inputs(files, storage_options).files}
    urls = list(inputs)
    with cluster.runner_at(ray, jobs) as runner, progress("Verifying", len(urls)) as advance:
        result = verify(
            urls, jobs, storage_options=storage_options, on_file=lambda _: advance(1), runner=runner
        )
    reports = dict(zip(urls, result.files, strict=True))
    listed = [url for url in urls if inputs[url].listed and reports[url].ok]
    for_each_url(lambda url: _compare(inputs[url], reports[url]), listed)
    if as_json:
        found = list(map(report_as_json, result.files))
        echo_json({"ok": result.ok, "files": found, "missing": result.missing})
    else:
        lines = [line for report in result.files for line in problems(report)]
        lines += [f"{name}: the shard is missing" for name in result.missing]
        for line in [*lines, _summary(result)]:
            echo(printable(line))
    raise SystemExit(0 if result.ok else 1)


def _compare(file: InputFile, report: FileReport) -> None:
    try:
        file.check_listed(report.records)
    except OpError as error:
        report.error = str(error)


def _summary(result: Verification) -> str:
    records = sum(report.records for report in result.files)
    faults = {
        "damaged file": sum(bool(report.damage) for report in result.files),
        "unreadable file": sum(report.error is not None for report in result.files),
        "missing shard": len(result.missing),
    }
    found = ", ".join(counted(count, fault) for fault, count in faults.items() if count)
    return (
        f"{counted(records, 'sound record')} in {counted(len(result.files), 'file')}; "
        f"{found or 'no damage'}"
    )
