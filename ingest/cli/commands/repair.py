"""`ingest repair`"""

from __future__ import annotations

from typing import Any

import click

from ingest.cli import options
from ingest.cli.reports import problems, report_as_json
from ingest.cli.text import counted, echo, echo_json, printable
from ingest.integrity import repair
from ingest.storage.urls import redact


@click.command()
@click.argument("src")
@click.argument("dst")
@click.option(
    "--compression",
    type=click.Choice(["none", "gzip", "zlib", "zstd"], case_sensitive=False),
    help="By default that of DST's ending, such as .gz, or else SRC's.",
)
@click.option("--overwrite", is_flag=True, help="Replace DST if it exists.")
@options.as_json
@options.storage_options
def command(
    src: str,
    dst: str,
    compression: str | None,
    overwrite: bool,
    as_json: bool,
    storage_options: dict[str, Any] | None,
) -> None:
    """Write the sound records of a TFRecord file to a new one, and report the loss.

    SRC is never changed.

    \b
        ingest repair broken.tfrecord repaired.tfrecord
    """
    report = repair(src, dst, compression, overwrite=overwrite, storage_options=storage_options)
    if as_json:
        echo_json(report_as_json(report) | {"destination": redact(dst)})
        return
    size = counted(sum(place.size for place in report.damage), "byte")
    loss = f"{size} passed over in {counted(len(report.damage), 'place')}"
    summary = f"Wrote {counted(report.records, 'record')} to {redact(dst)}; "
    for line in [*problems(report), summary + (loss if report.damage else "nothing was lost")]:
        echo(printable(line))
