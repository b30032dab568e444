"""Where shards wait, and how they become the output."""

from __future__ import annotations

import contextlib
import json
import os
import posixpath
import re
import secrets
import sys
import tempfile
from collections.abc import Iterator
from typing import Any, NamedTuple

from ingest.convert.options import Options
from ingest.corpus.staging import Destination, StagedShard, commit
from ingest.engine.threads import Workers
from ingest.errors import AlreadyExistsError, InvalidArgumentError, NotFoundError
from ingest.formats import logical
from ingest.formats.manifest import Shard, tail_digest
from ingest.storage.atomic import AtomicFile
from ingest.storage.compression import PLAIN
from ingest.storage.folders import Folder
from ingest.storage.output import SUFFIXES, OutputFile
from ingest.storage.urls import StorageOptions, filesystem, is_local, naming_errors, redact

# Left in the staging folder once the old shards are gone: those outside it are then new.
_CLEARED = "cleared"


def refuse_existing(url: str, options: StorageOptions) -> None:
    if is_local(url):
        exists = os.path.lexists(url)
    else:
        with naming_errors(url, options):
            fs, path = filesystem(url, options)
            fs.invalidate_cache()
            exists = fs.exists(path)
    if exists:
        raise AlreadyExistsError(f"{redact(url)} exists; --overwrite replaces it")


class OpenShard(NamedTuple):
    name: str
    output: Any

    def commit(self, rows: int) -> Shard:
        self.output.commit()
        return Shard(self.name, rows, self.output.size, tail_digest(self.output.tail))


class Target:
    """A folder of TFRecord shards with a manifest. Shards wait in a hidden folder within it."""

    def __init__(self, url: str, options: Options, compression: str = PLAIN, token: str = ""):
        self.url, self.options = url, options
        self.destination = Destination(
            self._directory(),
            compression=compression,
            float64=options.float64,
            overwrite=options.overwrite,
            storage_options=options.storage_options,
            token=token or secrets.token_hex(8),
        )
        self.staging = self.destination.staging

    def _directory(self) -> str:
        return self.url

    def check(self) -> None:
        """Raise if the output may not be written."""
        self.destination.check()

    def _place(self, index: int) -> tuple[str, str]:
        """A name of its own for an attempt at a shard, and its URL."""
        name = f"{index}-{secrets.token_hex(8)}"
        return name, self.staging.url_of(name)

    def spill_folder(self) -> Folder:
        return self.staging

    def url_of(self, staged: StagedShard) -> str:
        return self.staging.url_of(staged.shard.name)

    @contextlib.contextmanager
    def open(self, index: int, threads: int) -> Iterator[OpenShard]:
        name, url = self._place(index)
        with contextlib.closing(Workers(threads)) as workers:
            codec, options = self.destination.codec, self.options.storage_options
            output = OutputFile(url, codec, options, workers.submit)
            try:
                yield OpenShard(name, output)
            finally:
                output.discard()

    def admit(self, schema: logical.Schema) -> list[str]:
        """Raise if records of `schema` would be misread here. Returns notes for the user."""
        return []

    def finish(self, staged: StagedShard) -> None:
        """Leave a receipt, so that the shard need not be written again."""
        self._leave(f"{staged.index}.json", staged.to_json())

    def _leave(self, name: str, content: Any) -> None:
        with AtomicFile(self.staging.url_of(name), self.staging.options) as file:
            file.write(json.dumps(content).encode())

    def finished(self, index: int) -> StagedShard | None:
        try:
            return StagedShard.from_json(json.loads(self.staging.read(f"{index}.json")))
        except NotFoundError:
            return None

    def publish(self, shards: list[StagedShard], metadata: Any) -> list[str]:
        """Make the shards the output, and return its files."""
        manifest = commit(self.destination, shards, metadata)
        return [self.destination.folder.url_of(shard.name) for shard in manifest.shards]


class FolderTarget(Target):
    """A folder of shards in a format that needs no manifest."""

    suffix = ""

    def _old_shards(self) -> list[str]:
        ours = re.compile(rf"data-\d{{5}}-of-\d{{5}}\.{self.suffix}(\.gz|\.zst)?")
        old = list(filter(ours.fullmatch, self.destination.folder.sizes()))
        if old and not self.options.overwrite:
            raise AlreadyExistsError(f"{redact(self.url)} holds shards; --overwrite replaces them")
        return old

    def check(self) -> None:
        self._old_shards()

    def publish(self, shards: list[StagedShard], metadata: Any) -> list[str]:
        folder = self.destination.folder
        ending = f"-of-{len(shards):05}.{self.suffix}{SUFFIXES[self.destination.codec.name]}"
        names = [f"data-{index:05}{ending}" for index in range(len(shards))]
        waiting = self.staging.sizes()
        if _CLEARED not in waiting:
            for name in self._old_shards():
                folder.remove(name)
            self._leave(_CLEARED, True)
        for staged, name in zip(shards, names, strict=True):
            if staged.shard.name in waiting or _CLEARED not in waiting:
                self.staging.move(staged.shard.name, folder, name)
        return list(map(folder.url_of, names))


class FileTarget(Target):
    """One file. It is written in place, unless it `is_staged`: to be checked, or from afar."""

    is_staged = False

    def _directory(self) -> str:
        inner, chain, outer = self.url.partition("::")
        return (posixpath.dirname(inner) or ".") + chain + outer

    def check(self) -> None:
        if not self.options.overwrite:
            refuse_existing(self.url, self.options.storage_options)

    def _place(self, index: int) -> tuple[str, str]:
        return super()._place(index) if self.is_staged else ("", self.url)

    def admit(self, schema: logical.Schema) -> list[str]:
        notes = []
        for name, field in logical.leaves(schema):
            logical.check_plain_integers(name, field)
            if field.float64 == "raw" or str(field.dtype).startswith(("datetime", "timedelta")):
                notes.append(
                    f"column {name!r} is stored as {'bytes' if field.float64 else 'int64'}; "
                    "write a folder, whose manifest keeps the type"
                )
        return notes

    def finish(self, staged: StagedShard) -> None:
        pass

    def finished(self, index: int) -> None:
        return None

    def publish(self, shards: list[StagedShard], metadata: Any) -> list[str]:
        if self.is_staged:
            name = posixpath.basename(self.url.partition("::")[0])
            self.staging.move(shards[0].shard.name, self.destination.folder, name)
        return [self.url]


class _StandardOutput:
    size, tail = 0, b""

    def write(self, data: Any) -> None:
        sys.stdout.buffer.write(data)

    def commit(self) -> None:
        sys.stdout.buffer.flush()


class StreamTarget(FileTarget):
    """Standard output."""

    def _directory(self) -> str:
        return tempfile.gettempdir()

    def spill_folder(self) -> Folder:
        os.mkdir(self.staging.url, 0o700)  # other users share the temporary folder
        return self.staging

    def check(self) -> None:
        options = self.options
        if (
            options.check
            or options.shards
            or options.shard_size
            or self.destination.codec.name != PLAIN
        ):
            raise InvalidArgumentError("standard output cannot be checked, sharded or compressed")

    @contextlib.contextmanager
    def open(self, index: int, threads: int) -> Iterator[OpenShard]:
        yield OpenShard("", _StandardOutput())

    def publish(self, shards: list[StagedShard], metadata: Any) -> list[str]:
        return []
