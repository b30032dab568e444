"""Reading one whole file."""

from __future__ import annotations

import contextlib

from ingest.storage.blocks import BLOCK_BYTES, Blocks
from ingest.storage.files import StoredFile
from ingest.storage.urls import PathLike, StorageOptions, as_url


def read_file(
    filename: PathLike, name: str | None = None, *, storage_options: StorageOptions = None
) -> bytes:
    """The bytes of a file at any path or URL, as they are stored."""
    file = StoredFile(as_url(filename), storage_options)
    pieces = []
    with contextlib.closing(Blocks(file.open(), file.name, BLOCK_BYTES)) as blocks:
        while len(piece := blocks.read(BLOCK_BYTES)):
            pieces.append(piece.data)
    return b"".join(pieces)
