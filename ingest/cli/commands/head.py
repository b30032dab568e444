"""`ingest head`."""

from __future__ import annotations

from pathlib import Path

import click
from google.protobuf.message import DecodeError

from ingest.cli import messages, options
from ingest.cli.inputs import find_inputs
from ingest.cli.text import echo_json
from ingest.cli.views import View
from ingest.errors import InvalidArgumentError
from ingest.storage.urls import StorageOptions


@click.command("head")
@options.files
@click.option(
    "-n", "count", type=click.IntRange(0), default=10, metavar="N", help="Print N records, not 10."
)
@click.option("--skip", type=click.IntRange(0), default=0, metavar="N", help="Pass over N first.")
@click.option("--full", is_flag=True, help="Abbreviate nothing; binary values are in base64.")
@click.option("--by-number", is_flag=True, help="Show fields by number, even an Example's.")
@click.option(
    "--message", metavar="TYPE", help="Decode as module:Class, or as a type in --descriptor-set."
)
@click.option(
    "--descriptor-set",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="The output of protoc --include_imports --descriptor_set_out.",
)
@options.storage_options
def command(
    files: tuple[str, ...],
    count: int,
    skip: int,
    full: bool,
    by_number: bool,
    message: str | None,
    descriptor_set: Path | None,
    storage_options: StorageOptions,
) -> None:
    """Print the first records as JSON lines.

    An Example is shown by its features, where null means a feature with no kind. Another protobuf
    message is shown by its field numbers, unless its type is given.

    \b
    Examples:
      ingest head train.tfrecord -n 3
      ingest head 'logs/events.*' --message event_pb2:Event
    """
    message_type = None
    if by_number and (message or descriptor_set):
        raise click.UsageError("--by-number takes no message type")
    if descriptor_set:
        message_type = messages.described_type(descriptor_set, message)
    elif message:
        message_type = messages.imported_type(message)
    view = View(full)
    for chunk in find_inputs(files, storage_options).chunks(count, skip):
        for row, record in enumerate(chunk.rows()):
            if message_type is None:
                echo_json(view.unknown(record) if by_number else view.record(record))
                continue
            try:
                echo_json(view.message(message_type.FromString(record)))
            except (DecodeError, UnicodeDecodeError):
                raise InvalidArgumentError(
                    f"{chunk.place(row)}: the record is not a {message_type.DESCRIPTOR.full_name}; "
                    "--by-number shows its fields"
                ) from None
