"""`ingest index`."""

from __future__ import annotations

import contextlib

import click

from ingest.cli import options
from ingest.cli.inputs import InputFile, find_inputs
from ingest.cli.progress import progress
from ingest.cli.text import counted, echo, echo_json, printable
from ingest.engine.context import usable_cores
from ingest.engine.threads import Workers
from ingest.formats.index_store import write_index
from ingest.storage.files import StoredFile
from ingest.storage.urls import StorageOptions


@click.command("index")
@options.files
@click.option("--cache", is_flag=True, help="Write only to your cache folder, for read-only data.")
@options.as_json
@options.storage_options
def command(
    files: tuple[str, ...], cache: bool, as_json: bool, storage_options: StorageOptions
) -> None:
    """Write an index for random access beside each file, verifying every checksum.

    \b
    Example:
      ingest index 'data/train-*'
    """
    inputs = find_inputs(files, storage_options).files
    with (
        progress("Indexing files", len(inputs)) as advance,
        contextlib.closing(Workers(usable_cores())) as workers,
    ):

        def index(file: InputFile) -> int:
            file.check_listed()
            written = write_index(StoredFile(file.url, file.options), beside=not cache)
            advance(1)
            return written.records

        futures = [workers.submit(index, file) for file in inputs]
        counts = [(file.name, job.result()) for file, job in zip(inputs, futures, strict=True)]
    if as_json:
        listed = [{"path": name, "records": count} for name, count in counts]
        echo_json({"records": sum(count for _, count in counts), "files": listed})
    else:
        for name, count in counts:
            echo(f"{printable(name)}: indexed {counted(count, 'record')}")
