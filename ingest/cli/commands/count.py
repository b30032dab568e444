"""`ingest count`."""

from __future__ import annotations

import contextlib

import click

from ingest.cli import options
from ingest.cli.inputs import InputFile, find_inputs
from ingest.cli.progress import progress
from ingest.cli.text import echo, echo_json, printable
from ingest.engine.context import usable_cores
from ingest.engine.threads import Workers
from ingest.storage.urls import StorageOptions


@click.command("count")
@options.files
@click.option("--per-file", is_flag=True, help="Print each file's count, then the total.")
@options.as_json
@options.storage_options
def command(
    files: tuple[str, ...], per_file: bool, as_json: bool, storage_options: StorageOptions
) -> None:
    """Print the number of records, verifying every checksum.

    \b
    Example:
      ingest count 'data/train-*' --per-file
    """
    inputs = find_inputs(files, storage_options).files
    with (
        progress("Counting records") as advance,
        contextlib.closing(Workers(usable_cores())) as workers,
    ):

        def count_in(file: InputFile) -> int:
            count = 0
            for chunk in file.chunks():
                count += len(chunk)
                advance(len(chunk))
            return count

        futures = [workers.submit(count_in, file) for file in inputs]
        counts = [(file.name, job.result()) for file, job in zip(inputs, futures, strict=True)]
    total = sum(count for _, count in counts)
    if as_json:
        listed = [{"path": name, "records": count} for name, count in counts]
        echo_json({"records": total, "files": listed})
    elif per_file:
        for name, count in [*counts, ("total", total)]:
            echo(f"{count:>{len(str(total))}} {printable(name)}")
    else:
        echo(str(total))
