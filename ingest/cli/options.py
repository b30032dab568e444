"""The arguments that several commands share."""

from __future__ import annotations

import json
from typing import Any

import click


def _storage_options(_: object, __: object, text: str | None) -> dict[str, Any] | None:
    try:
        options = json.loads(text) if text else None
    except ValueError:
        options = text
    if not isinstance(options, (dict, type(None))):
        raise click.BadParameter("expected a JSON object, such as '{\"anon\": true}'")
    return options


files = click.argument("files", nargs=-1, required=True)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
storage_options = click.option(
    "--storage-options",
    metavar="JSON",
    envvar="INGEST_STORAGE_OPTIONS",
    show_envvar=True,
    callback=_storage_options,
    help="Arguments for the fsspec filesystem.",
)
