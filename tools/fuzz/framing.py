"""TFRecord framing, compression and recovery, against a plain loop over the format."""

from __future__ import annotations

import contextlib
import gzip
import zlib
from pathlib import Path
from typing import Any

from ingest.errors import DataLossError
from ingest.formats.damage import read_past_damage
from ingest.formats.tfrecord import TFRecordFormat
from ingest.storage.compression import PLAIN, zstd_module
from ingest.storage.files import StoredFile
from tools.benchmark.corpora import frame

# A fuzzer cannot guess a checksum, so what lies between these marks is framed for it.
_INNER_MARK, _OUTER_MARK = b"\xfd", b"\xfe"
_EDITS = 3


def seeds(scratch: Path) -> list[bytes]:
    records = b"".join(map(frame, [b"one", b"", frame(b"inner") * 2, b"four" * 9]))
    marked = b"\xfeone\xfe\xfe\xfda\xfd\xfdb\xfd\xfejunk\xfetwo\xfe\xfethree\xfe"
    packed = [
        pack(records) for pack in (bytes, gzip.compress, zlib.compress, zstd_module().compress)
    ]
    return [b"\x07\x01\x14\x01\x30\x02\x00\x00" + marked] + [bytes(8) + each for each in packed]


def check(data: bytes, scratch: Path) -> None:
    """The first bytes choose a block size, whether marks count, and bytes to spoil."""
    block_bytes, marked, *edits = data[: 2 + 2 * _EDITS].ljust(2 + 2 * _EDITS, b"\0")
    content = bytearray(data[2 + 2 * _EDITS :])
    for mark in (_INNER_MARK, _OUTER_MARK) if marked & 1 else ():
        parts = enumerate(bytes(content).split(mark))
        content = bytearray().join(frame(part) if index % 2 else part for index, part in parts)
    for place, change in zip(edits[::2], edits[1::2], strict=True):
        if place < len(content):
            content[place] ^= change
    path = scratch / "records"
    path.write_bytes(content)
    outcome = _read(path, block_bytes + 1)
    assert outcome == _read(path, 1 << 16), "the result depends on the block size"
    compression, records, damage = outcome
    if compression == PLAIN:
        _check_account(bytes(content), records, damage)


def _read(path: Path, block_bytes: int) -> tuple[str, list[bytes], list[Any]]:
    records, damage = [], []
    try:
        decoder = TFRecordFormat(None).open(StoredFile(str(path)), block_bytes, None)
        with contextlib.closing(decoder):
            while True:
                chunk, place = read_past_damage(decoder)
                damage += [place] if place else []
                if chunk is None:
                    return decoder.compression, records, damage
                records += chunk.rows()
    except DataLossError as error:
        assert not records, "an error after a sound record"
        return str(error), [], []


def _check_account(content: bytes, records: list[bytes], damage: list[Any]) -> None:
    """Every byte is in a sound record or in a report, and no report starts at a sound record."""
    sizes, remaining, at = {place.offset: place.size for place in damage}, iter(records), 0
    while at < len(content):
        length = int.from_bytes(content[at : at + 8], "little")
        payload = content[at + 12 : at + 12 + length]
        if content.startswith(frame(payload), at):
            assert next(remaining) == payload
            at += length + 16
        else:
            at += sizes.pop(at)
    assert (at, sizes, list(remaining)) == (len(content), {}, [])
