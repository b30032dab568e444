"""The datasets that read CSV files and files of fixed-length records."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ingest.dataset import Dataset
from ingest.dataset.files import Paths, reading_plan
from ingest.engine.node import check_count
from ingest.formats.csv import CsvFormat, Dialect
from ingest.formats.csv_fields import CsvParser
from ingest.formats.fixed_length import FixedLengthFormat
from ingest.ops.parse import Parse
from ingest.storage.compression import compression_name
from ingest.storage.urls import StorageOptions

__all__ = ["CsvDataset", "FixedLengthRecordDataset"]


class FixedLengthRecordDataset(Dataset):
    """The records of `record_bytes` each that lie between a file's header and footer, as bytes.

    The other arguments are those of TFRecordDataset. ZLIB is read only when it is named.
    """

    def __init__(
        self,
        filenames: Paths,
        record_bytes: int,
        header_bytes: int | None = None,
        footer_bytes: int | None = None,
        buffer_size: int | None = None,
        compression_type: str | None = None,
        num_parallel_reads: int | None = None,
        name: str | None = None,
        *,
        storage_options: StorageOptions = None,
    ) -> None:
        layout = FixedLengthFormat(
            compression_name(compression_type),
            check_count("record_bytes", record_bytes),
            check_count("header_bytes", header_bytes or 0, least=0),
            check_count("footer_bytes", footer_bytes or 0, least=0),
        )
        super().__init__(reading_plan(filenames, layout, num_parallel_reads, storage_options))


class CsvDataset(Dataset):
    """The rows of CSV files, as tuples with a value for each of `record_defaults`.

    A dtype there makes a column required. A value gives the dtype, and stands in for a field
    that is empty or `na_value`. `select_cols` or `exclude_cols` are field numbers, counted from 0.
    A row that does not fit is an error, and reading goes on after it.
    """

    def __init__(
        self,
        filenames: Paths,
        record_defaults: Sequence[Any],
        compression_type: str | None = None,
        buffer_size: int | None = None,
        header: bool = False,
        field_delim: str = ",",
        use_quote_delim: bool = True,
        na_value: str = "",
        select_cols: Sequence[int] | None = None,
        exclude_cols: Sequence[int] | None = None,
        name: str | None = None,
        *,
        storage_options: StorageOptions = None,
    ) -> None:
        dialect = Dialect(field_delim, bool(use_quote_delim))
        parser = CsvParser(record_defaults, dialect, na_value, select_cols, exclude_cols)
        csv = CsvFormat(compression_name(compression_type), dialect, bool(header))
        super().__init__(Parse(reading_plan(filenames, csv, None, storage_options), parser))
