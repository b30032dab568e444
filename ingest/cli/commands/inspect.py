"""`ingest inspect`."""

from __future__ import annotations

from typing import Any

import click

from ingest.cli import options
from ingest.cli.inputs import Inputs, find_inputs
from ingest.cli.layout import format_cache, format_code, format_summary
from ingest.cli.progress import progress
from ingest.cli.summary import summarise
from ingest.cli.text import echo, echo_json
from ingest.formats.cache_file import describe_cache
from ingest.inspection import survey_chunks
from ingest.storage.urls import StorageOptions


@click.command("inspect")
@options.files
@click.option(
    "-n", "count", type=click.IntRange(1), metavar="N", help="Read only the first N records."
)
@options.as_json
@click.option("--code", is_flag=True, help="Print the features dict, as Python.")
@options.storage_options
def command(
    files: tuple[str, ...],
    count: int | None,
    as_json: bool,
    code: bool,
    storage_options: StorageOptions,
) -> None:
    """Describe records and each of their features.

    FILES are TFRecord files, a written directory, or one cache file.

    \b
    Examples:
      ingest inspect 'data/train-*'
      ingest inspect train.tfrecord --code > features.py
    """
    if as_json and code:
        raise click.UsageError("give either --json or --code")
    inputs = find_inputs(files, storage_options)
    if cache := _describe_cache(inputs):
        if code:
            raise click.ClickException("--code takes TFRecord files, and this is a cache")
        if as_json:
            echo_json({"kind": "cache"} | cache, indent=2)
        else:
            echo(format_cache(cache))
        return
    with progress("Reading records", count) as advance:
        if code:
            schema = survey_chunks(inputs.chunks(count), advance)
        else:
            summary = summarise(inputs, count, advance)
    if code:
        echo(format_code(*schema.specs()))
    elif as_json:
        echo_json(summary, indent=2)
    else:
        echo(format_summary(summary))


def _describe_cache(inputs: Inputs) -> dict[str, Any] | None:
    if len(inputs.files) != 1 or inputs.manifests or inputs.files[0].is_stream():
        return None
    return describe_cache(inputs.files[0].url, inputs.files[0].options)
