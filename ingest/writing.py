"""Writing records one by one, and reading a written corpus back."""

from __future__ import annotations

import os
import secrets
import threading
import warnings
import weakref
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from ingest.dataset import Dataset
from ingest.errors import FailedPreconditionError, InvalidArgumentError, OpError
from ingest.formats.encoding import check_record_size
from ingest.formats.floats import Float64Option, check_option
from ingest.formats.framing import masked_crc
from ingest.parsing import decode_image
from ingest.storage.compression import GZIP, PLAIN, ZLIB, compression_name
from ingest.storage.folders import Folder
from ingest.storage.output import Codec, OutputFile, compression_by_name
from ingest.storage.urls import PathLike, StorageOptions, as_url, redact

__all__ = ["TFRecordCompressionType", "TFRecordOptions", "TFRecordWriter", "read"]

_BUFFER_BYTES = 1 << 18


class TFRecordCompressionType:
    """TensorFlow's numbers for the compressions. Their names do as well."""

    NONE, ZLIB, GZIP = range(3)


@dataclass
class TFRecordOptions:
    """How a TFRecordWriter compresses: "GZIP", "ZLIB", "ZSTD", or "" for not at all.

    With None, the file's name decides. The level, window, memory level and strategy are zlib's,
    and only the level applies to ZSTD. The other settings are accepted and not needed.
    """

    compression_type: str | int | None = None
    flush_mode: int | None = None
    input_buffer_size: int | None = None
    output_buffer_size: int | None = None
    window_bits: int | None = None
    compression_level: int | None = None
    compression_method: int | None = None
    mem_level: int | None = None
    compression_strategy: int | None = None

    def __post_init__(self) -> None:
        self.get_compression_type_string(self)

    @classmethod
    def get_compression_type_string(cls, options: TFRecordOptions | str | int | None) -> str:
        """The compression's name in capitals, which is empty if there is none."""
        given: Any = getattr(options, "compression_type", options)
        name = compression_name({0: PLAIN, 1: ZLIB, 2: GZIP}.get(given, given))
        return "" if name in (None, PLAIN) else str(name)


def _codec(options: Any, url: str) -> Codec:
    if not hasattr(options, "compression_type"):
        options = TFRecordOptions(options)
    name = TFRecordOptions.get_compression_type_string(options) or PLAIN
    if options.compression_type in (None, "AUTO"):
        name = compression_by_name(url)
    settings = options.window_bits, options.mem_level, options.compression_strategy
    codec = Codec(name, options.compression_level, *settings)
    try:
        codec.compress(b"")
    except (TypeError, ValueError) as error:
        raise InvalidArgumentError(f"these compression settings do not work: {error}") from None
    return codec


class TFRecordWriter:
    """Writes a TFRecord file, which appears under its name once it is closed without an error.

    `options` is a TFRecordOptions or a compression's name; without one, a name that ends in .gz,
    .zz or .zst decides. `float64` is as in `Dataset.write`, and applies to dicts.
    """

    def __init__(
        self,
        path: PathLike,
        options: TFRecordOptions | str | int | None = None,
        *,
        float64: Float64Option = "error",
        storage_options: StorageOptions = None,
    ) -> None:
        check_option(float64)
        url = as_url(path)
        self._float64 = float64
        self._lock = threading.Lock()
        self._file = _RecordFile(url, OutputFile(url, _codec(options, url), storage_options))
        self._if_unclosed = weakref.finalize(self, self._file.rescue)

    def write(self, record: Any) -> None:
        """Add `bytes`, a protobuf message, or a dict of values as an Example."""
        payload = record if type(record) is bytes else self._serialize(record)
        check_record_size(len(payload))
        with self._lock:
            if not self._if_unclosed.alive:
                raise FailedPreconditionError(f"the writer of {self._file.name} is closed")
            self._file.add(payload)

    def _serialize(self, record: Any) -> bytes:
        if hasattr(record, "SerializeToString"):
            return record.SerializeToString()  # type: ignore[no-any-return]
        if isinstance(record, Mapping):
            from ingest.formats.messages import serialize

            return serialize(record, self._float64)
        if isinstance(record, str):
            return record.encode()
        if isinstance(record, (bytes, bytearray, memoryview)):
            return bytes(record)
        raise TypeError(
            f"a record is bytes, a protobuf message or a dict, not {type(record).__name__}"
        )

    def flush(self) -> None:
        """Pass the records so far on to storage. Nobody can read them before `close`."""
        with self._lock:
            if self._if_unclosed.alive:
                self._file.flush()

    def close(self) -> None:
        """Put the file under its name."""
        with self._lock:
            if self._if_unclosed.detach():
                self._file.flush()
                self._file.output.commit()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        if kind is None:
            self.close()
        elif self._if_unclosed.detach():
            self._file.output.discard()


class _RecordFile:
    """The part of a writer that outlives it if it is never closed."""

    def __init__(self, url: str, output: OutputFile) -> None:
        self.name, self.output = redact(url), output
        self._buffer, self._count, self._process = bytearray(), 0, os.getpid()

    def add(self, payload: bytes) -> None:
        self._check_process()
        length = len(payload).to_bytes(8, "little")
        self._buffer += b"".join((length, masked_crc(length), payload, masked_crc(payload)))
        self._count += 1
        if len(self._buffer) >= _BUFFER_BYTES:
            self.flush()

    def flush(self) -> None:
        self._check_process()
        buffer, self._buffer = self._buffer, bytearray()
        try:
            self.output.write(buffer)
        except BaseException:
            self.output.discard()  # records are gone, so a later `close` must fail
            raise

    def _check_process(self) -> None:
        if self._process != os.getpid():
            raise FailedPreconditionError(
                f"the writer of {self.name} belongs to another process; give each its own file"
            )

    def rescue(self) -> None:
        """Nobody said that the file is whole, so it must not appear under its name."""
        if self._process != os.getpid():
            return
        try:
            self.flush()
            hidden = f".{os.path.basename(self.name)[:100]}.{secrets.token_hex(4)}.unclosed"
            path = self.output.set_aside(hidden)
        except (OpError, OSError, ValueError):
            path = None
        warnings.warn(
            f"the TFRecordWriter of {self.name} was never closed, so that file was not written; "
            f"its {self._count:,} records are {f'in {path}' if path else 'lost'}. Call close(), "
            "or use a with block",
            RuntimeWarning,
            stacklevel=1,
        )


def read(
    directory: PathLike,
    split: str | None = None,
    *,
    columns: Iterable[str] | None = None,
    decode_images: bool = True,
    storage_options: StorageOptions = None,
) -> Dataset:
    """The elements that `Dataset.write` or TensorFlow Datasets put in `directory`, in order.

    `split` is written as in TensorFlow Datasets, such as "train[:90%]" or "train+test"; a corpus
    with no named splits takes "[:90%]". `columns` names the parts to keep, such as "steps/action".
    With `decode_images=False`, the images of TensorFlow Datasets stay bytes. The directory's
    description is read now, and its shards when the dataset is.
    """
    from ingest.corpus.reading import reading_plan

    folder = Folder(as_url(directory), storage_options)
    return Dataset(reading_plan(folder, split, columns, decode_image if decode_images else None))
