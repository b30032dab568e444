"""`ingest extract`."""

from __future__ import annotations

import os
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor

import click

from ingest.cli import options
from ingest.cli.contact_sheet import ContactSheet
from ingest.cli.extraction import feature_values, whole_records
from ingest.cli.inputs import find_inputs
from ingest.cli.progress import progress
from ingest.cli.text import counted, printable
from ingest.convert.targets import refuse_existing
from ingest.errors import InvalidArgumentError
from ingest.storage.atomic import AtomicFile
from ingest.storage.folders import Folder
from ingest.storage.urls import StorageOptions, as_url, redact

# A save mostly waits, for the disk or the network.
_SAVES_AT_ONCE = 8
_SHEET_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG"}


@click.command("extract")
@options.files
@click.option("-f", "--feature", metavar="NAME", help="Needed unless one feature holds images.")
@click.option("--records", is_flag=True, help="Save whole records, not a feature.")
@click.option("-o", "--output", metavar="FOLDER", help="Save each value as a file here.")
@click.option("--contact-sheet", metavar="FILE", help="Draw the first images in a .png or .jpg.")
@click.option(
    "--tiles",
    type=click.IntRange(1, 4096),
    default=64,
    show_default=True,
    help="Images on the contact sheet.",
)
@click.option("--label", metavar="NAME", help="Add this feature's value to names and captions.")
@click.option("-n", "count", type=click.IntRange(1), metavar="N", help="Read only N records.")
@click.option("--skip", type=click.IntRange(0), default=0, metavar="N", help="Pass over N first.")
@click.option("--overwrite", is_flag=True, help="Replace files that exist.")
@options.storage_options
def command(
    files: tuple[str, ...],
    feature: str | None,
    records: bool,
    output: str | None,
    contact_sheet: str | None,
    tiles: int,
    label: str | None,
    count: int | None,
    skip: int,
    overwrite: bool,
    storage_options: StorageOptions,
) -> None:
    """Save a bytes feature as files, or draw a contact sheet.

    A file is named by its record's number, with a suffix that fits its content.

    \b
    Examples:
      ingest extract train.tfrecord -f image/encoded --label label -o images
      ingest extract 'data/train-*' --contact-sheet sheet.png
    """
    if not output and not contact_sheet:
        raise click.UsageError("give --output FOLDER, --contact-sheet FILE or both")
    if records and (feature or label):
        raise click.UsageError("--records takes no --feature or --label")
    sheet_url = as_url(contact_sheet or "")
    sheet_format = _SHEET_FORMATS.get(os.path.splitext(sheet_url)[1].lower(), "")
    if contact_sheet and not sheet_format:
        raise click.UsageError("the name of a contact sheet ends in .png or .jpg")
    if contact_sheet and not overwrite:
        refuse_existing(sheet_url, storage_options)
    folder = Folder(as_url(output or ""))
    if os.path.isfile(folder.url):
        raise InvalidArgumentError(f"{folder.url} is not a folder")
    sheet = ContactSheet() if contact_sheet else None

    def save(url: str, data: bytes) -> None:
        if not overwrite:
            refuse_existing(url, storage_options)
        with AtomicFile(url, storage_options, sync=False) as file:
            file.write(data)

    chunks = find_inputs(files, storage_options).chunks(count, skip)
    items = whole_records(chunks, skip) if records else feature_values(chunks, skip, feature, label)
    saved = 0
    pending: deque[Future[None]] = deque()
    with progress("Extracting") as advance, ThreadPoolExecutor(_SAVES_AT_ONCE) as pool:
        for item in items:
            if output:
                if len(pending) == _SAVES_AT_ONCE:
                    pending.popleft().result()
                pending.append(pool.submit(save, folder.url_of(item.file_name()), item.value))
                saved += 1
            if sheet is not None and len(sheet) < tiles:
                sheet.add(item.value, item.caption())
                if len(sheet) == tiles and not output:
                    break
            advance(1)
    for saving in pending:
        saving.result()
    if output:
        _tell(f"Saved {counted(saved, 'file')} in {redact(output)}")
    if sheet is not None:
        if sheet.unreadable == len(sheet):
            raise InvalidArgumentError(
                "found no JPEG, PNG, GIF or WebP image to draw; `ingest inspect` shows what each "
                "feature holds"
            )
        save(sheet_url, sheet.encode(sheet_format))
        unreadable = f" ({sheet.unreadable:,} unreadable)" * bool(sheet.unreadable)
        _tell(f"Drew {counted(len(sheet), 'image')}{unreadable} in {redact(sheet_url)}")


def _tell(message: str) -> None:
    click.echo(printable(message), err=True)
