"""The JSON file that makes a folder of shards a corpus."""

from __future__ import annotations

import functools
import hashlib
import json
import zlib
from dataclasses import dataclass
from typing import Any, NamedTuple

from ingest.errors import DataLossError, FailedPreconditionError, NotFoundError
from ingest.formats import logical
from ingest.storage.folders import Folder, is_plain_name
from ingest.storage.output import SUFFIXES
from ingest.storage.urls import StorageOptions, redact

MANIFEST_NAME = "manifest.json"
FORMAT, VERSION = "ingest-corpus", 1
# Every manifest is longer than this, and has its id before here.
HEAD_BYTES = 128


class Shard(NamedTuple):
    """A file with its stored `size`, and the CRC-32 of its last bytes, which end in a checksum."""

    name: str
    records: int
    size: int
    tail: int


def tail_digest(tail: bytes) -> int:
    return zlib.crc32(tail)


@dataclass(frozen=True)
class Manifest:
    """What a corpus holds. With no `schema`, its elements are the records themselves."""

    shards: tuple[Shard, ...]
    compression: str
    schema: logical.Schema | None
    metadata: Any = None

    @property
    def records(self) -> int:
        return sum(shard.records for shard in self.shards)

    @functools.cached_property
    def id(self) -> str:
        """A digest of the rest, which tells one version of a corpus from another."""
        return _digest(self._content())

    def __repr__(self) -> str:
        return f"<Manifest of {self.records:,} records in {len(self.shards):,} shards>"

    def _content(self) -> dict[str, Any]:
        return {
            "records": self.records,
            "compression": self.compression,
            "schema": None if self.schema is None else logical.to_json(self.schema),
            "metadata": json.loads(json.dumps(self.metadata)),
            "shards": [shard._asdict() for shard in self.shards],
        }

    def to_bytes(self) -> bytes:
        data = {"format": FORMAT, "version": VERSION, "id": self.id, **self._content()}
        return json.dumps(data, indent=1).encode() + b"\n"


def _digest(content: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:32]


def is_manifest(content: bytes) -> bool:
    """Whether a file called manifest.json is ours, sound or not."""
    return f'"{FORMAT}"'.encode() in content


def load_manifest(directory: str, options: StorageOptions = None) -> Manifest | None:
    """The manifest in `directory`, or None if there is none of ours."""
    folder = Folder(directory, options)
    name = redact(folder.url_of(MANIFEST_NAME))
    try:
        content = folder.read(MANIFEST_NAME)
    except NotFoundError:
        return None
    if not is_manifest(content):
        return None
    try:
        data = json.loads(content)
        if data["version"] != VERSION:
            raise FailedPreconditionError(
                f"{name} has version {data['version']!r}, but this release of ingest reads "
                f"version {VERSION}; upgrade ingest"
            )
        return _from_json(data)
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        raise DataLossError(f"the manifest is damaged ({error})", name) from None


def _from_json(data: dict[str, Any]) -> Manifest:
    shards = tuple(Shard(**shard) for shard in data["shards"])
    for shard in shards:
        if not is_plain_name(shard.name) or any(type(it) is not int or it < 0 for it in shard[1:]):
            raise ValueError(f"not a shard in this folder: {shard}")
    if data["compression"] not in SUFFIXES:
        raise ValueError(f"unknown compression {data['compression']!r}")
    schema = None if data["schema"] is None else logical.from_json(data["schema"])
    manifest = Manifest(shards, data["compression"], schema, data["metadata"])
    if (manifest.id, manifest.records) != (data["id"], data["records"]):
        raise ValueError("its content does not match its id")
    return manifest
