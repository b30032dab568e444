"""An iterator's saved state as bytes: a magic string, a version, a CRC32C and an encoding."""

from __future__ import annotations

import struct
from typing import Any, NamedTuple

import numpy as np
from crc32c import crc32c

from ingest.engine import secrecy
from ingest.engine.describe import fingerprint
from ingest.engine.nested import NestedDatasets
from ingest.engine.node import Node
from ingest.engine.seeding import SeedPath
from ingest.errors import DataLossError, FailedPreconditionError
from ingest.storage.credentials import identity
from ingest.storage.ledger import Ledger, digest
from ingest.storage.transfers import Transfers
from ingest.values import codec

_MAGIC = b"INGSTATE"
_VERSION = 1
_HEADER = struct.Struct("<8sII")


class Notes(NamedTuple):
    """What a state holds apart from positions. Nodes are numbered as `walk` gives them."""

    seed_path: SeedPath
    of_nodes: dict[int, Any]
    captured: Any = None


def _program(plan: Node) -> tuple[str, int]:
    """The fingerprint leaves queries out, but one such as "?id=7" may say which file is meant."""
    values = [value for node in plan.walk() for value in node.parameters(tuning=False).values()]
    texts = [item for value in values for item in (value if type(value) is tuple else [value])]
    urls = [text for text in texts if isinstance(text, str) and "?" in text]
    return fingerprint(plan), digest("\0".join(map(identity, urls)))


def save(plan: Node, state: Any, transfers: Transfers, notes: Notes) -> bytes:
    program, versions = _program(plan), transfers.ledger.saved()
    nested = NestedDatasets(plan)

    def encoded(is_concealed: bool) -> bytes:
        def shown(data: Any) -> Any:
            return secrecy.conceal(data, plan, transfers.private_origins) if is_concealed else data

        content = program, shown(state), versions, is_concealed, tuple(notes)
        return b"".join(codec.encode(content, lambda dataset: shown(nested.to_data(dataset))))

    body = encoded(False)
    if b"://" in body and (transfers.private_origins or secrecy.secrets_of(plan)):
        body = encoded(True)
    return _HEADER.pack(_MAGIC, _VERSION, crc32c(body)) + body


def load(plan: Node, saved: bytes) -> tuple[Any, Ledger, Notes]:
    """The state, the versions of the files that had been read, and the notes."""
    if not isinstance(saved, (bytes, bytearray, memoryview)):
        raise TypeError(f"a saved state is the bytes from get_state(), not {type(saved).__name__}")
    if len(saved) < _HEADER.size or saved[: len(_MAGIC)] != _MAGIC:
        raise DataLossError("these bytes are not a state from get_state()")
    _, version, checksum = _HEADER.unpack_from(saved)
    if version != _VERSION:
        raise FailedPreconditionError(f"this state has format version {version}; upgrade ingest")
    body = np.frombuffer(saved, np.uint8, offset=_HEADER.size).copy()
    if crc32c(body.data) != checksum:
        raise DataLossError("the saved state is damaged: it fails its checksum")
    datasets: list[Any] = []
    content = codec.decode(body, None, datasets.append)
    saved_fingerprint, state, versions, is_concealed, *notes = content
    if saved_fingerprint != _program(plan):
        raise FailedPreconditionError(
            "this state was saved from a different pipeline; build it with the same operators, "
            "arguments and seeds"
        )

    def revealed(data: Any) -> Any:
        return secrecy.reveal(data, plan) if is_concealed else data

    if datasets:  # they are built only now that the state is known to be this plan's
        nested = NestedDatasets(plan)
        state = codec.decode(body, None, lambda data: nested.to_dataset(revealed(data)))[1]
    return revealed(state), Ledger(versions), Notes(*notes[0]) if notes else Notes((), {})
