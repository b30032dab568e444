"""Checking TFRecord files, and saving what is sound in a damaged one."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import cast

from ingest.dataset.files import Paths, as_urls
from ingest.engine.context import usable_cores
from ingest.engine.node import check_count
from ingest.engine.runners import Runner
from ingest.engine.threads import Workers
from ingest.errors import AlreadyExistsError, InvalidArgumentError, NotFoundError, OpError
from ingest.formats.damage import Damage, read_past_damage
from ingest.formats.encoding import frame_records
from ingest.formats.tfrecord import RecordDecoder
from ingest.storage import listing
from ingest.storage.blocks import BLOCK_BYTES
from ingest.storage.compression import PLAIN, compression_name
from ingest.storage.files import StoredFile
from ingest.storage.output import Codec, OutputFile, compression_by_name
from ingest.storage.urls import PathLike, StorageOptions, as_url, filesystem, is_local, redact
from ingest.values.columns import Column, Dense
from ingest.values.dtypes import Array
from ingest.values.spans import Spans

__all__ = ["FileReport", "Verification", "repair", "verify", "verify_file"]

_SHARD_NAME = re.compile(
    r"(?P<stem>.*-)(?P<index>\d{1,6})(?P<ending>-of-(?P<count>\d{1,6})(?!\d)[^/]*)"
)
_REMOTE_READS = 16


@dataclass
class FileReport:
    """What one file holds: its sound `records`, in `size` bytes of content, and its `damage`.

    `error` is set if the file could not be read to its end, or holds no sound record.
    """

    path: str
    records: int = 0
    size: int = 0
    compression: str = PLAIN
    damage: list[Damage] = field(default_factory=list)
    error: str | None = None

    @property
    def ok(self) -> bool:
        return not self.damage and self.error is None


@dataclass
class Verification:
    """A report for each file, and the shards that the files' names imply but that do not exist."""

    files: list[FileReport]
    missing: list[str]

    @property
    def ok(self) -> bool:
        return not self.missing and all(report.ok for report in self.files)


def verify_file(filename: PathLike, *, storage_options: StorageOptions = None) -> FileReport:
    """Check every checksum of one file. Whatever is wrong with it goes into the report."""
    return _check(as_url(filename), storage_options, threading.Event())


def verify(
    filenames: Paths,
    num_parallel_reads: int | None = None,
    *,
    storage_options: StorageOptions = None,
    on_file: Callable[[FileReport], object] | None = None,
    runner: Runner | None = None,
) -> Verification:
    """Check files in parallel, and look for the other shards of each `-00003-of-00010` set.

    `on_file` is called with each report, in the files' order, as soon as it is ready.
    A `runner`, such as `ingest.ray.run_on_cluster`, does the reading elsewhere.
    """
    urls = list(dict.fromkeys(listing.expand(as_urls(filenames), storage_options)))
    if not urls:
        raise InvalidArgumentError("verify needs at least one file")
    default = usable_cores() if all(map(is_local, urls)) else _REMOTE_READS
    threads = check_count("num_parallel_reads", num_parallel_reads, also=(None,)) or default
    reports, stopped = [], threading.Event()
    with contextlib.closing(Workers(threads)) as workers:
        try:
            if runner:
                found = runner(
                    functools.partial(verify_file, storage_options=storage_options), urls
                )
            else:
                checks = [workers.submit(_check, url, storage_options, stopped) for url in urls]
                found = (check.result() for check in checks)
            for report in found:
                reports.append(report)
                if on_file:
                    on_file(report)
        finally:
            stopped.set()
        probes = {url: workers.submit(_exists, url, storage_options) for url in _other_shards(urls)}
        return Verification(reports, [url for url, probe in probes.items() if not probe.result()])


def repair(
    source: PathLike,
    destination: PathLike,
    compression_type: str | None = None,
    *,
    overwrite: bool = False,
    storage_options: StorageOptions = None,
) -> FileReport:
    """Write the sound records of `source` to a new file. Returns the report on `source`.

    The compression is the one named, or that of an ending such as `.gz`, or else the source's.
    The new file appears whole or not at all, and never in the place of `source`.
    """
    old, new, named = as_url(source), as_url(destination), compression_name(compression_type)
    if _exists(new, storage_options):
        if _is_same_file(old, new, storage_options):
            raise InvalidArgumentError(f"{redact(new)} is the source; repair writes a new file")
        if not overwrite:
            raise AlreadyExistsError(
                f"{redact(new)} exists; choose another name, or ask to overwrite it"
            )
    report = FileReport(redact(old))
    decoder = RecordDecoder(StoredFile(old, storage_options), None, BLOCK_BYTES, None)
    by_name = compression_by_name(new)
    codec = Codec(named or (decoder.compression if by_name == PLAIN else by_name))
    with contextlib.closing(decoder), OutputFile(new, codec, storage_options) as output:
        for chunk in _sound_chunks(decoder, report):
            output.write(frame_records(cast(Spans, chunk)).data)
    return report


def _is_same_file(source: str, existing: str, options: StorageOptions) -> bool:
    """Whether `source` is read from `existing`, be it through a link, a cache or an archive."""
    (ours, path), (theirs, other) = [
        filesystem(url if is_local(url) else url.rpartition("::")[2], options)
        for url in (source, existing)
    ]
    if getattr(ours, "local_file", False) and getattr(theirs, "local_file", False):
        return os.path.exists(path) and os.path.samefile(path, other)
    return type(ours) is type(theirs) and path == other


class _Checker(RecordDecoder):
    """Spares the cost of keeping each record's memory alive, since none is looked at."""

    def chunk(self, block: Array, table: Array) -> Column:
        return Dense(table)


def _check(url: str, options: StorageOptions, stopped: threading.Event) -> FileReport:
    report = FileReport(redact(url))
    try:
        decoder = _Checker(StoredFile(url, options), None, BLOCK_BYTES, None)
        with contextlib.closing(decoder):
            for _ in _sound_chunks(decoder, report):
                if stopped.is_set():
                    break
    except OpError as error:
        report.error = str(error)
    return report


def _sound_chunks(decoder: RecordDecoder, report: FileReport) -> Iterator[Column]:
    """The sound records of a file. `report` keeps up with what has been read."""
    report.compression = decoder.compression
    while True:
        chunk, damage = read_past_damage(decoder)
        report.size = decoder.blocks.offset
        if damage:
            report.damage.append(damage)
        if chunk is None:
            return
        report.records += len(chunk)
        yield chunk


def _other_shards(urls: Iterable[str]) -> Iterator[str]:
    """The names that complete the shard sets among `urls`."""
    sets: dict[tuple[str, str, int], list[str]] = defaultdict(list)
    for url in urls:
        # A signed URL opens one object only, and says nothing of its neighbours.
        if redact(url) == url and (name := _SHARD_NAME.fullmatch(url)):
            sets[name["stem"], name["ending"], int(name["count"])].append(name["index"])
    for (stem, ending, count), indices in sets.items():
        present, digits = set(map(int, indices)), min(map(len, indices))
        first = int(count in present and 0 not in present)  # some writers count from 1
        for index in sorted(set(range(first, first + count)) - present):
            yield f"{stem}{index:0{digits}}{ending}"


def _exists(url: str, options: StorageOptions) -> bool:
    try:
        return listing.match(url, options) == [url]
    except NotFoundError:
        return False
