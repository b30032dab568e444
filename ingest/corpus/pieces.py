"""Cutting large plain files into pieces that can be read apart.

A payload may hold TFRecord framing, so a sound header proves no record's start. Each stretch of
a file is therefore walked from a guess, all at once, and a walk counts only if it began where the
one before it ended. Otherwise that stretch is walked again.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, cast

from ingest import kernels
from ingest.corpus.shards import ShardRange
from ingest.engine.damage import DamageWarning
from ingest.engine.runners import Runner
from ingest.errors import DataLossError
from ingest.formats.damage import read_past_damage
from ingest.formats.decoding import SIZE_LIMIT
from ingest.formats.framing import HEADER_BYTES
from ingest.formats.tfrecord import RecordDecoder
from ingest.storage.blocks import Blocks
from ingest.storage.compression import PLAIN
from ingest.storage.files import StoredFile, for_each_url
from ingest.storage.urls import StorageOptions
from ingest.values.spans import OFFSET, Spans

_BLOCK_BYTES = 8 << 20  # Ray pays for each column of each chunk
_MOST_GUESSES = 16


class Piece(NamedTuple):
    """`size` stored bytes of a file, from `offset`, where record number `first` starts.

    It ends before record number `stop`, or else with the file. `listed` is a manifest's entry.
    """

    url: str
    size: int
    listed: ShardRange | None = None
    version: str | None = None
    offset: int = 0
    first: int = 0
    stop: int | None = None

    @property
    def records(self) -> int | None:
        stop = self.listed.stop if self.listed and self.stop is None else self.stop
        return None if stop is None else stop - self.first

    def open(self, options: StorageOptions) -> RecordDecoder:
        state = (self.version, PLAIN, self.offset, self.first) if self.version else None
        return RecordDecoder(StoredFile(self.url, options), None, _BLOCK_BYTES, state)

    def read(self, options: StorageOptions, skips_damage: bool = False) -> Iterator[Spans]:
        """The records, cut into the same chunks every time."""
        with contextlib.closing(self.open(options)) as decoder:
            if self.listed:
                self.listed.check_version()
            while self.stop is None or decoder.record < self.stop:
                chunk, damage = (
                    read_past_damage(decoder) if skips_damage else (decoder.read(), None)
                )
                if damage:
                    warnings.warn(str(damage), DamageWarning, stacklevel=1)
                if self.listed and not skips_damage:
                    self.listed.check_count(decoder.record, has_ended=chunk is None)
                if chunk is None:
                    return
                beyond = 0 if self.stop is None else max(decoder.record - self.stop, 0)
                yield cast(Spans, chunk.slice(0, len(chunk) - beyond))


class _Stretch(NamedTuple):
    """The records that start from `start` to before `stop`. One `is_known` to start at `start`."""

    url: str
    version: str
    start: int
    stop: int
    is_known: bool


class _Walk(NamedTuple):
    start: int
    end: int
    records: int


def split(files: Sequence[Piece], size: int, options: StorageOptions, run: Runner) -> list[Piece]:
    """`files` in order, each plain one of over `size` bytes as pieces of about that size."""
    large = {file.url: file.size for file in files if file.size > size}
    versions = for_each_url(functools.partial(_plain_version, options), list(large))
    stretches = {
        url: _stretches(url, version, large[url], size)
        for url, version in zip(large, versions, strict=True)
        if version
    }
    walk = functools.partial(_walk, options)
    every = list(itertools.chain.from_iterable(stretches.values()))
    walks = dict(zip(every, run(walk, every), strict=True)) if every else {}

    def walk_from(offset: int, stretch: _Stretch) -> _Walk | None:
        found = walks[stretch]
        if not stretch.is_known and (found is None or found.start != offset):
            (found,) = run(walk, [stretch._replace(start=offset, is_known=True)])
        return cast(_Walk | None, found)

    return [it for file in files for it in _joined(file, stretches.get(file.url, []), walk_from)]


def _plain_version(options: StorageOptions, url: str) -> str | None:
    with contextlib.closing(Piece(url, 0).open(options)) as decoder:
        return decoder.file.version if decoder.compression == PLAIN else None


def _stretches(url: str, version: str, total: int, size: int) -> list[_Stretch]:
    """All but the last, whose end needs no finding."""
    count = -(-total // size)
    bounds = itertools.pairwise(total * index // count for index in range(count))
    return [_Stretch(url, version, start, stop, not start) for start, stop in bounds]


def _joined(
    rest: Piece, stretches: list[_Stretch], walk_from: Callable[[int, _Stretch], _Walk | None]
) -> Iterator[Piece]:
    for stretch in stretches:
        if rest.offset >= stretch.stop:  # within one long record
            continue
        walk = walk_from(rest.offset, stretch)
        # After damage the rest stays whole, and its reader meets the damage in its place.
        if walk is None or walk.end - walk.start == rest.size:
            break
        size, stop = walk.end - walk.start, rest.first + walk.records
        rest = rest._replace(version=stretch.version)
        yield rest._replace(size=size, stop=stop)
        rest = rest._replace(size=rest.size - size, offset=walk.end, first=stop)
    yield rest


def _walk(options: StorageOptions, stretch: _Stretch) -> _Walk | None:
    """A run of sound records that leads out of `stretch`, if one is found."""
    piece = Piece(stretch.url, 0, version=stretch.version, offset=stretch.start)
    with contextlib.closing(piece.open(options)) as decoder:
        for _ in range(1 if stretch.is_known else _MOST_GUESSES):
            if not stretch.is_known and not _seek_header(decoder.blocks, stretch.stop):
                break
            try:
                return _follow(decoder, stretch.stop)
            except DataLossError:  # as at the end of a payload that holds records
                decoder.blocks.consume(1)
    return None


def _seek_header(blocks: Blocks, stop: int) -> bool:
    while blocks.offset < stop:
        reach = min(len(blocks.data), stop - blocks.offset)
        at = kernels.framing.find_run(blocks.data, 0, reach, SIZE_LIMIT)[0]
        blocks.consume(at if at >= 0 else max(len(blocks.data) - HEADER_BYTES, 0))
        if at >= 0 or not blocks.extend():
            return at >= 0
    return False


def _follow(decoder: RecordDecoder, stop: int) -> _Walk:
    start, records = decoder.blocks.offset, 0
    while decoder.blocks.offset < stop and (chunk := decoder.read()) is not None:
        offsets = cast(Spans, chunk).table[:, OFFSET]
        inside = int(offsets.searchsorted(stop))
        records += inside
        if inside < len(offsets):
            return _Walk(start, int(offsets[inside]), records)
    return _Walk(start, decoder.blocks.offset, records)
