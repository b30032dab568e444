"""The datasets that read files."""

from __future__ import annotations

from typing import Literal

from ingest.dataset import Dataset
from ingest.dataset.files import Paths, reading_plan
from ingest.engine.damage import DamageWarning
from ingest.formats.damage import Damage
from ingest.formats.lines import LineFormat
from ingest.formats.tfrecord import TFRecordFormat
from ingest.storage.compression import compression_name
from ingest.storage.urls import StorageOptions

__all__ = ["Damage", "DamageWarning", "TFRecordDataset", "TextLineDataset"]


class TFRecordDataset(Dataset):
    """The records of TFRecord files, as bytes, with both checksums verified.

    `filenames` is a path, URL or pattern, or a list or Dataset of them. Compression is detected
    unless it is named. `num_parallel_reads=n` takes records from n files in turn. `buffer_size`
    is accepted and not needed. `on_corrupt="skip"` passes over damaged records, and lists them
    in the iterator's `damage`.
    """

    def __init__(
        self,
        filenames: Paths,
        compression_type: str | None = None,
        buffer_size: int | None = None,
        num_parallel_reads: int | None = None,
        name: str | None = None,
        *,
        on_corrupt: Literal["raise", "skip"] = "raise",
        storage_options: StorageOptions = None,
    ) -> None:
        records = TFRecordFormat(compression_name(compression_type), on_corrupt)
        super().__init__(reading_plan(filenames, records, num_parallel_reads, storage_options))


class TextLineDataset(Dataset):
    """The lines of text files without their ends: bytes, or str if `encoding` is given.

    The other arguments are those of TFRecordDataset. ZLIB is read only when it is named.
    """

    def __init__(
        self,
        filenames: Paths,
        compression_type: str | None = None,
        buffer_size: int | None = None,
        num_parallel_reads: int | None = None,
        name: str | None = None,
        *,
        encoding: str | None = None,
        storage_options: StorageOptions = None,
    ) -> None:
        lines = LineFormat(compression_name(compression_type), encoding)
        super().__init__(reading_plan(filenames, lines, num_parallel_reads, storage_options))
