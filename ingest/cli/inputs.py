"""The files that a command was given, and their records."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import cast

from ingest.corpus.chunks import chunks_of
from ingest.corpus.shards import ReadRange, ShardRange, whole_shards
from ingest.engine.node import UNLIMITED
from ingest.formats.manifest import MANIFEST_NAME, Manifest, load_manifest
from ingest.formats.tfrecord import TFRecordFormat
from ingest.inspection import record_chunks
from ingest.storage.files import StoredFile
from ingest.storage.folders import Folder
from ingest.storage.listing import expand, is_file, is_pattern
from ingest.storage.urls import StorageOptions, as_url, is_local, naming_errors, redact
from ingest.values.spans import Spans

_PROBE_BYTES = 4096


@dataclass(frozen=True)
class InputFile:
    """A TFRecord file. `listed` is what a manifest says of it."""

    url: str
    options: StorageOptions
    listed: ShardRange | None = None

    @property
    def name(self) -> str:
        return redact(self.url)

    def check_listed(self, records: int | None = None) -> None:
        """Raise unless this is the file that is listed. It may be known to hold `records`."""
        if self.listed:
            if records is not None:
                self.listed.check_count(records, has_ended=True)
            self.listed.check_size(self.size())
            self.listed.check_version()

    def chunks(self) -> Iterator[Spans]:
        if self.listed:
            # ReadShards would list the whole folder again for each shard.
            self.listed.check_size(self.size())
            return cast(Iterator[Spans], chunks_of(ReadRange(self.listed)))
        return record_chunks(self.url, self.options)

    def is_stream(self) -> bool:
        """Whether it can be read only once, as a pipe can."""
        return is_local(self.url) and os.path.exists(self.url) and not os.path.isfile(self.url)

    def size(self) -> int | None:
        return None if self.is_stream() else StoredFile(self.url, self.options).size

    def compression(self) -> str | None:
        if self.is_stream():
            return None
        decoder = TFRecordFormat(None).open(StoredFile(self.url, self.options), _PROBE_BYTES, None)
        decoder.close()
        return decoder.compression


@dataclass(frozen=True)
class Inputs:
    files: list[InputFile]
    manifests: dict[str, Manifest]

    def chunks_by_file(
        self, count: int | None = None, skip: int = 0
    ) -> Iterator[tuple[InputFile, Spans]]:
        """`count` records after the first `skip`. Nothing behind them can raise."""
        left = UNLIMITED if count is None else count
        for file in self.files if left else ():
            for chunk in file.chunks():
                passed = min(skip, len(chunk))
                taken = min(left, len(chunk) - passed)
                skip, left = skip - passed, left - taken
                if taken:
                    yield file, chunk.slice(passed, passed + taken)
                if not left:
                    return

    def chunks(self, count: int | None = None, skip: int = 0) -> Iterator[Spans]:
        return (chunk for _, chunk in self.chunks_by_file(count, skip))


def find_inputs(names: tuple[str, ...], options: StorageOptions) -> Inputs:
    """The files that `names` stand for: paths, URLs, patterns or written directories."""
    files, manifests = [], {}
    for url in map(as_url, names):
        if _may_be_folder(url, options) and (manifest := load_manifest(url, options)):
            manifests[url] = manifest
            parts = whole_shards(Folder(url, options), manifest)
            files += [InputFile(part.url, options, part) for part in parts]
        else:
            matches = expand([url], options)
            data = [it for it in matches if not redact(it).endswith(f"/{MANIFEST_NAME}")]
            files += [InputFile(match, options) for match in data or matches]
    return Inputs(files, manifests)


def _may_be_folder(url: str, options: StorageOptions) -> bool:
    if is_local(url) or is_pattern(url):
        return os.path.isdir(url)
    with naming_errors(url, options):
        return not is_file(url, options)
