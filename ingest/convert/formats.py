"""The formats, and telling them from names."""

from __future__ import annotations

import importlib
import os
import posixpath
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from ingest import extras
from ingest.convert.options import Options
from ingest.corpus.shards import ShardRange, check_listing, whole_shards
from ingest.errors import InvalidArgumentError, NotFoundError
from ingest.formats.manifest import MANIFEST_NAME, Manifest, load_manifest
from ingest.storage import listing
from ingest.storage.compression import PLAIN
from ingest.storage.folders import Folder
from ingest.storage.output import compression_by_name
from ingest.storage.urls import filesystem, is_local, naming_errors, redact


class Format(NamedTuple):
    """`stem` + "Source" and `stem` + "Sink" are classes in `module`, which is loaded on use."""

    module: str
    stem: str
    suffixes: tuple[str, ...] = ()
    is_writable: bool = True


FORMATS = {
    "tfrecord": Format("examples", "Example", ("tfrecord", "tfrecords", "tfrec", "tfr")),
    "raw": Format("examples", "Raw"),
    "parquet": Format("columnar", "Parquet", ("parquet", "pq")),
    "arrow": Format("columnar", "Arrow", ("arrow", "arrows", "feather", "ipc")),
    "jsonl": Format("jsonlines", "JsonLines", ("jsonl", "ndjson", "json")),
    "csv": Format("delimited", "Csv", ("csv",)),
    "tsv": Format("delimited", "Tsv", ("tsv", "tab")),
    "text": Format("lines", "Text", ("txt", "text")),
    "npz": Format("arrays", "Npz", ("npz",), is_writable=False),
    "images": Format("images", "Image", is_writable=False),
}
RECORD_FORMATS = ("tfrecord", "raw")
WRITABLE = [name for name, known in FORMATS.items() if known.is_writable]
_SHARD_SET = re.compile(r"(.*)-\d+-of-(\d+)(?:\..*)?")
_SHARD_NUMBER = re.compile(r"-\d+-of-\d+$")


def load(name: str, role: str) -> Any:
    """A format's "Source" or "Sink" class."""
    extras.require("pyarrow", "arrow")
    module = importlib.import_module(f"ingest.convert.{FORMATS[name].module}")
    return getattr(module, FORMATS[name].stem + role)


def guessed_source(urls: list[str], options: Options) -> Any:
    extras.require("pyarrow", "arrow")
    from ingest.convert.guessing import GuessedSource

    return GuessedSource(urls, options)


def suffix_of(url: str) -> str:
    """The end of a name without its compression and shard number, such as "csv"."""
    link = redact(url).removeprefix("simplecache::").partition("::")[0]
    name = posixpath.basename(link.rstrip("/")).lower()
    if compression_by_name(name) != PLAIN:
        name = posixpath.splitext(name)[0]
    return posixpath.splitext(_SHARD_NUMBER.sub("", name))[1][1:]


def format_by_name(url: str) -> str | None:
    suffix = suffix_of(url)
    return next((name for name, known in FORMATS.items() if suffix in known.suffixes), None)


def is_folder(url: str, options: Options) -> bool:
    if is_local(url):
        return os.path.isdir(url)
    if url.startswith(("http://", "https://")):  # where every address looks like one
        return url.endswith("/")
    with naming_errors(url):
        fs, path = filesystem(url, options.storage_options)
        fs.invalidate_cache()
        return bool(fs.isdir(path))


class Inputs(NamedTuple):
    format: str
    urls: list[str]
    manifest: Manifest | None = None
    notes: tuple[str, ...] = ()
    listed: Sequence[ShardRange] = ()


def find_inputs(names: Sequence[str], options: Options) -> Inputs:
    named = options.source_format
    if named is not None and named not in FORMATS:
        raise InvalidArgumentError(f"--from is one of {', '.join(FORMATS)}, not {named!r}")
    if not names:
        raise InvalidArgumentError("there is no input")
    if folders := [name for name in names if is_folder(name, options)]:
        if len(names) > 1:
            raise InvalidArgumentError(f"{redact(folders[0])} is a folder; convert it by itself")
        return _in_folder(Folder(folders[0], options.storage_options), options)
    urls = listing.expand(names, options.storage_options)
    for home, name in map(posixpath.split, urls):
        if name == MANIFEST_NAME and len(urls) > 1 and load_manifest(home, options.storage_options):
            raise InvalidArgumentError(
                f"the input includes a corpus's manifest; give its folder, {redact(home)!r}"
            )
    for url in filter(is_local, urls):
        if os.path.exists(url) and not os.path.isfile(url):
            raise InvalidArgumentError(f"{url} cannot be read twice; give - for standard input")
    return Inputs(named or _one_format(urls), urls)


def _one_format(urls: list[str]) -> str:
    # TFRecord files go by every name, and their checksums tell if they are something else.
    found = sorted({format_by_name(url) or "tfrecord" for url in urls})
    if len(found) > 1:
        raise InvalidArgumentError(
            f"the files are named like {' and '.join(found)}; choose some with a pattern, or name "
            "their format with --from"
        )
    return found[0]


def _in_folder(folder: Folder, options: Options) -> Inputs:
    named = options.source_format
    if named in (None, *RECORD_FORMATS) and (manifest := load_manifest(folder.url, folder.options)):
        listed = whole_shards(folder, manifest)
        check_listing(listed)
        return Inputs(named or "tfrecord", [part.url for part in listed], manifest, (), listed)
    names = sorted(name for name in folder.sizes() if not name.startswith((".", "_")))
    # Such files describe the data beside them far more often than they are the data.
    data = [name for name in names if suffix_of(name) not in ("json", "txt", "md")]
    if named == "images" or (not named and (not data or any(map(is_image, data)))):
        return Inputs("images", [folder.url])
    chosen = named or _one_format(list(filter(format_by_name, data)) or data)
    kept = [name for name in names if format_by_name(name) == chosen] or data
    if not kept:
        raise NotFoundError(f"{redact(folder.url)} holds no {chosen} files")
    _require_one_set(kept, redact(folder.url))
    others = sorted(set(names) - set(kept))
    notes = (f"left out other files: {others[0]!r} ({len(others):,} in all)",) if others else ()
    return Inputs(chosen, list(map(folder.url_of, kept)), None, notes)


def _require_one_set(names: list[str], folder: str) -> None:
    """Shards with different names are often splits, which must not be merged unasked."""
    sets = Counter(found.groups() for name in names if (found := _SHARD_SET.fullmatch(name)))
    for (stem, count), present in sets.items():
        if len(sets) > 1 or present != int(count):
            cause = (
                "several sets of shards" if len(sets) > 1 else f"{present} of {int(count)} shards"
            )
            pattern = posixpath.join(folder, f"{stem}-*")
            raise InvalidArgumentError(
                f"{folder} holds {cause}; give a pattern, such as {pattern!r}"
            )


def is_image(name: str) -> bool:
    suffixes = ("avif", "bmp", "gif", "jpeg", "jpg", "pgm", "png", "ppm", "tif", "tiff", "webp")
    return posixpath.splitext(name)[1][1:].lower() in suffixes


def output_format(url: str, options: Options) -> str:
    name = options.destination_format or format_by_name(url)
    if name is None and url == "-":
        return "jsonl"
    if name is None and (url.endswith("/") or not suffix_of(url)):
        return "tfrecord"
    if name not in WRITABLE:
        raise InvalidArgumentError(
            f"{redact(url)} names no format that can be written; give --to with one of "
            + ", ".join(WRITABLE)
        )
    return name
