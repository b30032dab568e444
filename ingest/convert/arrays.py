"""NumPy's .npz archives: each array is a column, with rows along its first axis."""

from __future__ import annotations

import contextlib
import math
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
import pyarrow as pa

from ingest.convert.arrow import from_numpy
from ingest.convert.schemas import with_leaves
from ingest.convert.source import Part, SeekableFile, rows_per_batch
from ingest.convert.tables import TableSource, reading_as
from ingest.errors import InvalidArgumentError
from ingest.storage.urls import redact
from ingest.values.dtypes import Array

_DAMAGE = zipfile.BadZipFile, zlib.error, EOFError


class _Member:
    """One array, read a few rows at a time, which `numpy.load` cannot do."""

    def __init__(self, stream: IO[bytes]) -> None:
        npy = np.lib.format
        is_first_version = npy.read_magic(stream) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
        self.shape, self._by_column, self.dtype = read_header(stream)
        if self.dtype.hasobject:
            raise ValueError("it holds pickled objects, which are never loaded")
        if not self.shape or self.dtype.kind in "cV":
            raise ValueError(f"{self.dtype} of shape {self.shape} is not a column")
        self.row_bytes = self.dtype.itemsize * math.prod(self.shape[1:])
        self._stream = stream

    def arrow_type(self) -> Any:
        kind = from_numpy(np.empty((0, *self.shape[1:]), self.dtype)).type
        strings = {"S": pa.binary(), "U": pa.string()}
        return with_leaves(kind, lambda leaf: strings.get(self.dtype.kind, leaf))

    def rows(self, step: int) -> Iterator[Array]:
        whole = self._read(self.shape, "F") if self._by_column else None
        for start in range(0, self.shape[0], step):
            shape = min(step, self.shape[0] - start), *self.shape[1:]
            yield self._read(shape, "C") if whole is None else whole[start : start + step]

    def _read(self, shape: tuple[int, ...], order: Any) -> Array:
        data = self._stream.read(shape[0] * self.row_bytes)
        if len(data) < shape[0] * self.row_bytes:
            raise EOFError("an array is cut short")
        return np.ndarray(shape, self.dtype, data, order=order)


class NpzSource(TableSource):
    @contextlib.contextmanager
    def _open(self, url: str) -> Iterator[dict[str, _Member]]:
        with (
            SeekableFile(url, self.options) as file,
            reading_as(".npz", url, *_DAMAGE),
            zipfile.ZipFile(file) as archive,
        ):
            members = {}
            for entry in archive.namelist():
                if self.options.wants(name := entry.removesuffix(".npy")):
                    try:
                        members[name] = _Member(archive.open(entry))
                    except ValueError as error:
                        raise InvalidArgumentError(
                            f"{redact(url)}, array {name!r}: {error}; --columns leaves it out"
                        ) from None
            yield members

    def survey(self, url: str) -> tuple[list[Part], Any]:
        with self._open(url) as members:
            counts = {name: member.shape[0] for name, member in members.items()}
            if len(set(counts.values())) > 1:
                raise InvalidArgumentError(
                    f"{redact(url)}: the arrays have different numbers of rows, {counts}; "
                    "choose those that belong together with --columns"
                )
            rows = max(counts.values(), default=0)
            size = rows * sum(member.row_bytes for member in members.values())
            schema = pa.schema([(name, member.arrow_type()) for name, member in members.items()])
        return [Part(redact(url), rows, size, url)], schema

    def tables(self, part: Part) -> Iterator[Any]:
        step = rows_per_batch(part.size / max(part.rows, 1))
        with self._open(part.place) as members:
            for arrays in zip(*(member.rows(step) for member in members.values()), strict=True):
                yield pa.RecordBatch.from_arrays(list(map(from_numpy, arrays)), list(members))
