"""The two units of work in writing a corpus: staging a shard, and committing all of them.

Both take and return picklable values, and either can be run again after a failure.
"""

from __future__ import annotations

import contextlib
import os
import re
import secrets
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from ingest.corpus.chunks import RECORDS, Encoder, merge_schemas
from ingest.engine.threads import Workers
from ingest.errors import (
    AlreadyExistsError,
    DataLossError,
    FailedPreconditionError,
    InvalidArgumentError,
    OpError,
)
from ingest.formats import floats, logical
from ingest.formats.encoding import Framed
from ingest.formats.manifest import (
    MANIFEST_NAME,
    Manifest,
    Shard,
    is_manifest,
    load_manifest,
    tail_digest,
)
from ingest.storage.atomic import AtomicFile
from ingest.storage.compression import PLAIN, compression_name
from ingest.storage.folders import Folder, is_plain_name
from ingest.storage.output import SUFFIXES, Codec, OutputFile
from ingest.storage.urls import CONNECTIONS, StorageOptions, is_local, redact
from ingest.values.columns import Column

# Put in the staging folder once the old corpus is gone: files outside it are then the new ones.
_CLEARED = "cleared"


@dataclass(frozen=True)
class Destination:
    """Where and how a corpus is written. `token` names the hidden folder where shards wait."""

    directory: str
    prefix: str = "data"
    compression: str | None = None
    float64: floats.Float64Option = "error"
    overwrite: bool = False
    storage_options: StorageOptions = field(default=None, repr=False)
    token: str = field(default_factory=lambda: secrets.token_hex(8))

    def __post_init__(self) -> None:
        floats.check_option(self.float64)
        compression_name(self.compression)
        if not is_plain_name(self.prefix) or self.prefix.startswith("."):
            raise InvalidArgumentError(f"prefix must be a visible file name, not {self.prefix!r}")

    @property
    def codec(self) -> Codec:
        return Codec(compression_name(self.compression) or PLAIN)

    @property
    def folder(self) -> Folder:
        return Folder(self.directory, self.storage_options)

    @property
    def staging(self) -> Folder:
        return self.folder.child(f".staging-{self.token}")

    def shard_name(self, index: int, count: int) -> str:
        return f"{self.prefix}-{index:05}-of-{count:05}.tfrecord{SUFFIXES[self.codec.name]}"

    def check(self) -> list[str]:
        """The old shards that a commit would remove. Raises if they may not be replaced."""
        if is_local(self.directory) and os.path.isfile(self.directory):
            raise AlreadyExistsError(f"{self.directory} is a file, but a corpus is a directory")
        names, shown = self.folder.sizes(), redact(self.directory)
        ours = re.compile(
            rf"{re.escape(self.prefix)}-\d{{5,}}-of-\d{{5,}}\.tfrecord(\.gz|\.zz|\.zst)?"
        )
        old = set(filter(ours.fullmatch, names))
        if MANIFEST_NAME in names and not is_manifest(self.folder.read(MANIFEST_NAME)):
            raise AlreadyExistsError(
                f"{shown} holds a {MANIFEST_NAME} that ingest did not write; move it, or choose "
                "another directory"
            )
        if (old or MANIFEST_NAME in names) and not self.overwrite:
            raise AlreadyExistsError(
                f"{shown} already holds a corpus; pass overwrite=True (--overwrite on the command "
                "line) to replace it"
            )
        with contextlib.suppress(DataLossError):
            manifest = load_manifest(self.directory, self.storage_options)
            old.update(shard.name for shard in (manifest.shards if manifest else ()))
        return sorted(old)

    def abandon(self) -> None:
        """Remove the staged shards."""
        with contextlib.suppress(OpError):
            _for_each(self.staging.remove, self.staging.sizes())
            self.staging.remove_if_empty()


@dataclass(frozen=True)
class StagedShard:
    """A file in the staging folder, its place in the corpus, and the schema of its elements."""

    index: int
    shard: Shard
    schema: logical.Schema | None

    def to_json(self) -> dict[str, Any]:
        schema = self.schema and logical.to_json(self.schema, mergeable=True)
        return {"index": self.index, "shard": list(self.shard), "schema": schema}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> StagedShard:
        schema = logical.from_json(data["schema"]) if data["schema"] else None
        return cls(data["index"], Shard(*data["shard"]), schema)


class ShardFile:
    """A shard on its way to the staging folder. Each attempt has a file of its own."""

    def __init__(self, destination: Destination, index: int, workers: Workers) -> None:
        self._name = f"{index:05}-{secrets.token_hex(8)}"
        url, options = destination.staging.url_of(self._name), destination.storage_options
        self.output = OutputFile(url, destination.codec, options, workers.submit)
        self.records = self.plain_bytes = 0

    def add(self, framed: Framed, start: int = 0, stop: int | None = None) -> None:
        splits = framed.splits[start : None if stop is None else stop + 1]
        self.output.write(framed.data[splits[0] : splits[-1]])
        self.records += len(splits) - 1
        self.plain_bytes += int(splits[-1] - splits[0])

    def commit(self) -> Shard:
        self.output.commit()
        return Shard(self._name, self.records, self.output.size, tail_digest(self.output.tail))


def write_shard(destination: Destination, index: int, chunks: Iterable[Column]) -> StagedShard:
    """Stage the elements of `chunks` as one shard. Only an attempt that is committed counts."""
    with Encoder(destination.float64) as encoder:
        file = ShardFile(destination, index, encoder.workers)
        try:
            for framed in encoder.encode(chunks):
                file.add(framed)
        except BaseException:
            file.output.discard()
            raise
        return StagedShard(index, file.commit(), encoder.schema)


def commit(
    destination: Destination, staged: Sequence[StagedShard], metadata: Any = None
) -> Manifest:
    """Make the staged shards the corpus, in the order of their indices, which may have gaps.

    The old manifest goes first, then every old shard, and the new manifest comes last. So at no
    time do old and new shards lie together, or a manifest beside shards that are not its own.
    """
    staged = sorted(staged, key=lambda item: item.index)
    manifest = _manifest_of(destination, staged, metadata)
    content = manifest.to_bytes()
    folder, staging = destination.folder, destination.staging
    waiting, placed = staging.sizes(), folder.sizes()
    moves = {item.shard.name: new for item, new in zip(staged, manifest.shards, strict=True)}
    is_moved = moves and waiting.keys().isdisjoint(moves) and MANIFEST_NAME in placed
    if not (is_moved and folder.read(MANIFEST_NAME) == content):
        for name, shard in moves.items():
            moved = placed.get(shard.name) if _CLEARED in waiting else None
            if waiting.get(name, moved) != shard.size:
                raise FailedPreconditionError(
                    f"the staged shard {redact(staging.url_of(name))} is missing or has changed; "
                    "write it again"
                )
        if _CLEARED not in waiting:
            old = destination.check()
            folder.remove(MANIFEST_NAME)
            _for_each(folder.remove, old)
            _write(staging, _CLEARED, manifest.id.encode())
        _for_each(lambda name: staging.move(name, folder, moves[name].name), moves.keys() & waiting)
        _write(folder, MANIFEST_NAME, content)
    destination.abandon()
    return manifest


def _manifest_of(
    destination: Destination, staged: Sequence[StagedShard], metadata: Any
) -> Manifest:
    if len({item.index for item in staged}) < len(staged):
        raise InvalidArgumentError("two staged shards have the same index; commit one attempt each")
    schema = None
    for item in staged:
        if item.schema is not None:
            schema = merge_schemas(schema, item.schema, destination.float64)
    shards = tuple(
        item.shard._replace(name=destination.shard_name(index, len(staged)))
        for index, item in enumerate(staged)
    )
    return Manifest(shards, destination.codec.name, None if schema == RECORDS else schema, metadata)


def _write(folder: Folder, name: str, content: bytes) -> None:
    with AtomicFile(folder.url_of(name), folder.options) as file:
        file.write(content)


def _for_each(action: Callable[[str], None], names: Iterable[str]) -> None:
    with ThreadPoolExecutor(CONNECTIONS) as pool:
        list(pool.map(action, names))
