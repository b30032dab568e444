"""What every output format provides."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np

from ingest.convert.options import Options
from ingest.convert.source import Batch, Source
from ingest.errors import InvalidArgumentError
from ingest.storage.compression import PLAIN, compression_name
from ingest.values.dtypes import Array


class Output(Protocol):
    def write(self, data: Any) -> None: ...


class Writer(Protocol):
    def write(self, rows: Any) -> None:
        """Add what `Sink.encode` returned, or a slice of it."""

    def close(self) -> Any:
        """End the file. Returns the logical schema of its records, if they have one."""

    def release(self) -> None:
        """Write nothing more, whether or not the file was ended."""


class Sink(ABC):
    """Turns batches into files, from any number of threads. `notes` are for the user.

    `compression` applies to the file as a whole, and `metadata` goes into a manifest.
    """

    compression = PLAIN
    metadata: Any = None

    def __init__(self, source: Source, options: Options) -> None:
        self.schema, self.options = source.schema, options
        self.notes: set[str] = set()

    def encode(self, batch: Batch) -> Any:
        """The rows in the form that a writer takes, which has a length and slices."""
        return batch

    def ends(self, rows: Any) -> Array:
        """After each of the encoded rows, how many bytes they have taken before compression."""
        return np.arange(1, len(rows) + 1) * int(rows.nbytes) // len(rows)

    @abstractmethod
    def open(self, output: Output) -> Writer: ...

    @abstractmethod
    def read_back(self, url: str, logical_schema: Any) -> Iterator[Batch]:
        """What a written file holds, in the form of `expected`."""

    def expected(self, batch: Batch) -> Batch:
        """`batch` with the changes that the user has agreed to."""
        return batch

    def reading_options(self) -> Options:
        return Options(storage_options=self.options.storage_options)

    def require_one_column(self, what: str) -> None:
        if len(self.schema) > 1:
            raise InvalidArgumentError(
                f"{what} holds one column, but there are {len(self.schema)}; choose one with "
                f"--columns, such as {self.schema.names[0]!r}"
            )


def stream_compression(options: Options) -> str:
    if str(options.compression).lower() in ("snappy", "lz4", "brotli"):
        raise InvalidArgumentError(f"--compression {options.compression} is for columnar formats")
    return compression_name(options.compression) or PLAIN
