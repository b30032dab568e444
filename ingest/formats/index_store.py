"""Finding a file's index in the user's cache folder or beside the file, or else building it."""

from __future__ import annotations

import contextlib
import os
import posixpath
from collections.abc import Iterator, Sequence
from pathlib import Path

from ingest.errors import DataLossError, InvalidArgumentError, OpError
from ingest.formats.decoding import FileFormat
from ingest.formats.index import Index, build_index, dali_index, edges_of
from ingest.formats.tfrecord import TFRecordFormat
from ingest.storage.atomic import AtomicFile
from ingest.storage.files import StoredFile, for_each_file
from ingest.storage.folders import Folder
from ingest.storage.urls import StorageOptions, is_local
from ingest.storage.user_cache import cache_folder, location_of, name_for


def index_of(file: StoredFile, file_format: FileFormat) -> Index:
    """The index of `file` as it is now. Whatever had to be fetched or built is kept."""
    stamp, kept = file.stamp, None
    with contextlib.suppress(OSError):
        kept = Index.decode(_kept_path(file, file_format).read_bytes())
    if kept and kept.stamp == stamp:
        return kept
    # Once the file is known to have been written again, equal ends are not proof enough.
    is_rewritten, found = kept is not None, None
    for candidate in _beside(file, file_format):
        is_rewritten = is_rewritten or candidate.place == _place_of(file)
        if candidate.stamp == stamp or not is_rewritten:
            found = candidate
            break
    index = found._replace(stamp=stamp) if found else _build(file, file_format)
    with contextlib.suppress(OSError):  # with no folder to write to, each use builds it again
        _keep(index, file, file_format)
    return index


def indexes_of(files: Sequence[tuple[StoredFile, FileFormat]]) -> list[Index]:
    return for_each_file(lambda pair: index_of(*pair), files)


def record_counts(
    urls: Sequence[str], file_format: FileFormat, options: StorageOptions = None
) -> list[int]:
    files = [(StoredFile(url, options), file_format) for url in urls]
    step = 128  # so that the offsets of a whole corpus are never held together
    groups = (indexes_of(files[at : at + step]) for at in range(0, len(files), step))
    return [index.records for group in groups for index in group]


def write_index(file: StoredFile, *, beside: bool) -> Index:
    """Index a TFRecord file anew, into the cache folder and, if asked, beside the file."""
    records = TFRecordFormat(None)
    index = _build(file, records)
    if beside:
        folder, name = _split(file)
        with AtomicFile(folder.url_of(sidecar_name(name)), file.options) as target:
            target.write(index._replace(place=_place_of(file)).encode())
    with contextlib.suppress(*[OSError] * beside):
        _keep(index, file, records)
    return index


def sidecar_name(name: str) -> str:
    return f".{name}.ingest-index"


def read_dali_index(url: str, file: StoredFile) -> Index:
    folder, name = _split(StoredFile(url, file.options))
    index = dali_index(folder.read(name), file)
    if index is None:
        raise InvalidArgumentError(
            f"{name} is not an index of {file.name}: its lines of 'offset size' must cover "
            "that file, uncompressed, from end to end; leave index_files out to have one built"
        )
    return index


def _build(file: StoredFile, file_format: FileFormat) -> Index:
    if is_local(file.url) and file.stamp and not os.path.isfile(file.url):
        raise InvalidArgumentError(f"{file.name} is not a regular file, so it cannot be indexed")
    try:
        return build_index(file, file_format)
    except DataLossError as error:
        advice = "; only a sound file can be indexed, and `ingest repair` makes one"
        cause = error.cause + advice * isinstance(file_format, TFRecordFormat)
        raise DataLossError(cause, error.path, error.record, error.offset) from None


def _place_of(file: StoredFile) -> str:
    return name_for(location_of(file.url))


def _kept_path(file: StoredFile, file_format: FileFormat) -> Path:
    return cache_folder("indexes") / name_for(location_of(file.url), repr(file_format))


def _keep(index: Index, file: StoredFile, file_format: FileFormat) -> None:
    with AtomicFile(str(_kept_path(file, file_format)), sync=False) as target:
        target.write(index.encode())


def _split(file: StoredFile) -> tuple[Folder, str]:
    inner, chain, outer = (file.url, "", "") if is_local(file.url) else file.url.partition("::")
    if "://" not in inner and chain:  # a wrapper such as "simplecache::"
        inner, chain, outer = file.url, "", ""
    name = posixpath.basename(inner)
    return Folder(inner.removesuffix(name) + chain + outer, file.options), name


def _beside(file: StoredFile, file_format: FileFormat) -> Iterator[Index]:
    """The indexes next to a TFRecord file that fit it: ours, then DALI's."""
    is_signed = "?" in file.url and not is_local(file.url)  # and so opens no other file
    if type(file_format) is not TFRecordFormat or is_signed:
        return
    folder, name = _split(file)
    stem = posixpath.splitext(name)[0]
    for candidate in dict.fromkeys([sidecar_name(name), f"{name}.idx", f"{stem}.idx"]):
        try:
            data = folder.read(candidate)
        except OpError:  # a store may refuse to tell that a file is missing
            continue
        index = dali_index(data, file) if candidate.endswith(".idx") else Index.decode(data)
        if (
            index
            and len(index.offsets)
            and index.line_end is None
            and file_format.compression in (None, index.compression)
            and index.edges == edges_of(file)
        ):
            yield index
