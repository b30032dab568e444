"""The units of work that write a conversion's shards. Each can run anywhere, and run again."""

from __future__ import annotations

import bisect
import contextlib
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from ingest.convert.checking import compare
from ingest.convert.running import in_order, read_ahead
from ingest.convert.sink import Sink
from ingest.convert.source import Rows, Source, groups_of
from ingest.convert.targets import Target
from ingest.corpus.staging import StagedShard
from ingest.corpus.writing import DEFAULT_SHARD_BYTES, MOST_SHARDS
from ingest.errors import InvalidArgumentError

# A unit that cuts by size ends in a short shard, so it should hold several.
_SHARDS_PER_UNIT = 8


class Written(NamedTuple):
    shards: list[StagedShard]
    notes: set[str]


class Job(NamedTuple):
    """What all the units of a conversion share. Each encodes on `threads` threads."""

    source: Source
    sink: Sink
    target: Target
    threads: int


@dataclass(frozen=True)
class Unit:
    """Writes the rows from `start` to `stop`, as shards of `counts` rows or of `size` bytes."""

    number: int
    start: int
    stop: int
    counts: tuple[int, ...] = ()
    size: int = 0

    def run(self, job: Job, advance: Callable[[int], None]) -> Written:
        first = self.number * (MOST_SHARDS + 1)
        shards: list[StagedShard] = []
        while finished := job.target.finished(first + len(shards)):
            shards.append(finished)
        row = self.start + sum(staged.shard.records for staged in shards)
        advance(row - self.start)
        batches = read_ahead(job.source.between(row, self.stop))
        encoded = Rows(in_order(job.sink.encode, batches, job.threads, job.threads))
        expected = Rows(job.source.between(row, self.stop))
        while len(shards) < len(self.counts) if self.counts else row < self.stop:
            if len(shards) == MOST_SHARDS:
                raise InvalidArgumentError(f"the limit is {MOST_SHARDS:,} shards; make them larger")
            pieces = (
                encoded.take(self.counts[len(shards)])
                if self.counts
                else encoded.fit(self.size, job.sink.ends)
            )
            staged = _write(job, first + len(shards), pieces, advance)
            if job.source.options.check:
                wanted = map(job.sink.expected, expected.take(staged.shard.records))
                compare(wanted, job.sink.read_back(job.target.url_of(staged), staged.schema), row)
            job.target.finish(staged)
            shards.append(staged)
            row += staged.shard.records
        return Written(shards, job.sink.notes)


def _write(
    job: Job, index: int, pieces: Iterator[Any], advance: Callable[[int], None]
) -> StagedShard:
    count = 0
    with job.target.open(index, job.threads) as file:
        writer = job.sink.open(file.output)
        with contextlib.ExitStack() as stack:
            stack.callback(writer.release)
            for rows in pieces:
                writer.write(rows)
                count += len(rows)
                advance(len(rows))
            schema = writer.close()
        job.sink.notes.update(job.target.admit(schema) if schema else ())
        return StagedShard(index, file.commit(count), schema)


def plan_units(source: Source, is_one_file: bool) -> list[Unit]:
    """Units that read each part twice at most, whatever the number of shards."""
    options, starts = source.options, source.starts()
    total = starts[-1]
    units: list[Unit] = []
    if not is_one_file and not options.shards and total:
        size, row = options.shard_size or DEFAULT_SHARD_BYTES, 0
        for parts in groups_of(source.parts, lambda part: part.size, _SHARDS_PER_UNIT * size):
            start, row = row, row + sum(part.rows for part in parts)
            units.append(Unit(len(units), start, row, size=size))
        return [unit for unit in units if unit.start < unit.stop]
    count = options.shards or 1
    if count > MOST_SHARDS:
        raise InvalidArgumentError(f"--shards has a limit of {MOST_SHARDS:,}")
    size, longer = divmod(total, count)
    bounds = [shard * size + min(shard, longer) for shard in range(count + 1)]
    spans = itertools.pairwise(bounds)
    for _, group in itertools.groupby(spans, lambda span: bisect.bisect(starts, span[0])):
        own = list(group)
        units.append(Unit(len(units), own[0][0], own[-1][1], tuple(b - a for a, b in own)))
    return units
