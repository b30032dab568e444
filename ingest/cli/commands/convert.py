"""`ingest convert`."""

from __future__ import annotations

import csv
import re
import sys
from typing import Any

import click

from ingest.cli import cluster, options
from ingest.cli.progress import progress
from ingest.cli.text import counted
from ingest.convert import convert
from ingest.convert.formats import FORMATS, WRITABLE
from ingest.formats.floats import MODES


def _size(_: object, __: object, text: str | None) -> int | None:
    if text is None:
        return None
    found = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?(?:([kmgt])(i)?)?b?", text.lower())
    if not found:
        raise click.BadParameter("expected a size such as 200MB or 1GiB")
    power = " kmgt".index(found[2] or " ")
    return int(float(found[1]) * (1024 if found[3] else 1000) ** power)


def _columns(_: object, __: object, texts: tuple[str, ...]) -> list[str] | None:
    return [name for row in csv.reader(texts, skipinitialspace=True) for name in row] or None


def _types(_: object, __: object, pairs: tuple[str, ...]) -> dict[str, str]:
    if not all("=" in pair for pair in pairs):
        raise click.BadParameter("expected COLUMN=TYPE, such as zip=string")
    return {name: kind for name, _, kind in (pair.rpartition("=") for pair in pairs)}


def _delimiter(_: object, __: object, text: str | None) -> str | None:
    return "\t" if text in ("tab", "\\t") else text


@click.command("convert")
@click.argument("sources", nargs=-1, required=True)
@click.argument("destination")
@click.option(
    "--from", "source_format", type=click.Choice(list(FORMATS)), help="The input's format."
)
@click.option(
    "--to", "destination_format", type=click.Choice(WRITABLE), help="The output's format."
)
@click.option(
    "--columns", multiple=True, metavar="A,B", callback=_columns, help="Keep only these columns."
)
@click.option(
    "--type",
    "types",
    multiple=True,
    metavar="COLUMN=TYPE",
    callback=_types,
    help="Give a column a type, such as string, int64 or float32.",
)
@click.option("--shards", type=int, help="Write this many files of equal row counts.")
@click.option(
    "--shard-size",
    metavar="SIZE",
    callback=_size,
    help="Write files of this size before compression, such as 200MB.",
)
@click.option(
    "--compression",
    metavar="NAME",
    help="gzip, zlib, zstd or none; for Parquet also snappy, lz4 and brotli.",
)
@click.option(
    "--float64",
    type=click.Choice(MODES),
    default="error",
    help="What to do with numbers that an Example's float32 would change.",
)
@click.option("--shuffle", is_flag=True, help="Put all the rows in a random order.")
@click.option("--seed", type=int, default=0, show_default=True, help="The seed of --shuffle.")
@click.option(
    "--check", is_flag=True, help="Read the output back and compare it before it is published."
)
@click.option("--overwrite", is_flag=True, help="Replace existing output.")
@click.option("--resume", is_flag=True, help="Keep the shards that an interrupted run finished.")
@click.option("--encoding", help="The encoding of text input.  [default: utf-8]")
@click.option(
    "--delimiter", callback=_delimiter, help="CSV: the character between cells, or 'tab'."
)
@click.option("--decimal", type=click.Choice([".", ","]), help="CSV: the input's decimal mark.")
@click.option(
    "--header-row", type=int, metavar="LINE", help="CSV: the header's line, from 1; 0 for none."
)
@click.option("--skip-rows", type=int, metavar="N", help="CSV: leave out N rows below the header.")
@click.option("--skip-footer", type=int, metavar="N", help="CSV: leave out the last N lines.")
@click.option(
    "--null",
    "nulls",
    multiple=True,
    metavar="TEXT",
    help="CSV: a text that means no value, such as NA.",
)
@click.option(
    "--quotes/--no-quotes", default=True, help='CSV: whether " encloses cells in the input.'
)
@click.option("--verbatim", is_flag=True, help="CSV: do not escape text that looks like a formula.")
@cluster.address
@options.storage_options
def command(sources: tuple[str, ...], destination: str, ray: str | None, **flags: Any) -> None:
    """Convert between TFRecord and Parquet, Arrow, JSON Lines, CSV and text.

    SOURCES are files, patterns or one folder; they may also be .npz files or a folder of images.
    A DESTINATION with no suffix is a folder of TFRecord shards. - is standard input or output.

    \b
    Examples:
      ingest convert table.csv corpus --shards 8 --shuffle
      ingest convert 'train-*' train.parquet --check
      ingest convert corpus - --columns id,label | head
    """
    # A bar would be drawn over the data.
    shown = None if destination == "-" and sys.stdout.isatty() else progress
    with cluster.runner_at(ray) as runner:
        rows, files = convert(sources, destination, runner=runner, progress=shown, **flags)
    if files:
        checked = ", and checked them" * flags["check"]
        click.echo(
            f"Wrote {counted(rows, 'row')} to {counted(len(files), 'file')}{checked}.",
            err=True,
        )
