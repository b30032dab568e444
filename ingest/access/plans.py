"""The table that holds the elements of a plan."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ingest.access.caches import cached_blocks
from ingest.access.files import FilePart, FileTable
from ingest.access.tables import Chained, Computed, Held, Mapped, Sliced, Table, Zipped
from ingest.corpus.shards import ReadShards, ShardRange
from ingest.engine.context import Context
from ingest.engine.cursor import Cursor
from ingest.engine.node import INFINITE, UNLIMITED, Node, plan_of
from ingest.engine.randomness import streams_in
from ingest.errors import DataLossError, InvalidArgumentError
from ingest.formats.decoding import FileFormat
from ingest.formats.index import has_offsets
from ingest.formats.index_store import indexes_of
from ingest.formats.parser import Parser
from ingest.formats.tfrecord import TFRecordFormat
from ingest.ops.annotations import WithOptions
from ingest.ops.caching.nodes import Cache, Load
from ingest.ops.combining import Concatenate, Zip
from ingest.ops.files import ListFiles, ReadFile, ReadFiles
from ingest.ops.flattening import FlatMap
from ingest.ops.inner import inner_context
from ingest.ops.interleave import Cycling
from ingest.ops.parse import Parse, parse_chunk
from ingest.ops.selecting import Shard
from ingest.ops.sequence import Prefetch, Skip, Take
from ingest.ops.shuffle import Shuffle
from ingest.ops.sources import Constant, Counter, Range, Slices
from ingest.storage.credentials import identity
from ingest.storage.failures import changed
from ingest.storage.files import StoredFile
from ingest.storage.transfers import Transfers
from ingest.values.columns import Dense
from ingest.values.structure import call_with

_SOURCES = Slices, Range, Constant, Counter, ListFiles, Cache, Load, ReadShards


class _Wanted(NamedTuple):
    """A file that has yet to be indexed, and its entry in a manifest if it has one."""

    file: StoredFile
    format: FileFormat
    listed: ShardRange | None = None


def check_plan(node: Node, ordered: bool = False) -> None:
    """Raise unless `node` has a table, as far as that can be told without reading.

    `ordered` means that an operator above chooses or pairs the elements by position.
    """
    if isinstance(node, (ReadFile, ReadFiles)) and not has_offsets(node.format):
        raise _refusal("files other than TFRecord files and text lines as bytes")
    if isinstance(node, (*_SOURCES, ReadFile)):
        return
    is_mixing = isinstance(node, Shuffle) or (isinstance(node, Cycling) and node.cycle_length > 1)
    if is_mixing and ordered:
        raise _refusal("take, skip, shard or zip of elements that are shuffled or interleaved")
    if isinstance(node, (Cycling, FlatMap)):
        return
    if isinstance(node, (Take, Skip, Shard, Zip)):
        ordered = True
    elif not (isinstance(node, (Shuffle, Concatenate, Prefetch, WithOptions)) or _parser_of(node)):
        raise _refusal(f"the output of {type(node).__name__}")
    for part in node.inputs:
        check_plan(part, ordered)


def _parser_of(node: Node) -> Parser | None:
    return node.features if type(node) is Parse and isinstance(node.features, Parser) else None


def _refusal(what: str) -> InvalidArgumentError:
    return InvalidArgumentError(
        f"global_shuffle fetches elements by number, which it cannot do with {what}; move "
        "global_shuffle up to follow the reader, or put cache() in front of it"
    )


def table_of(plan: Node, context: Context) -> Table:
    """Files are indexed and caches filled as needed. `plan` has passed `check_plan`."""
    table = _table(plan, context, False)
    if table.size >= UNLIMITED // 2:
        raise _refusal("a dataset that has no end")
    return table


def _table(node: Node, context: Context, ordered: bool) -> Table:
    tables: list[Table] = []
    for kind, run in itertools.groupby(_pieces(node, context, ordered), _file_kind):
        group: list[Any] = list(run)
        tables += [_file_table(group, context)] if kind else group
    return tables[0] if len(tables) == 1 else Chained(tables)


def _file_kind(piece: Table | _Wanted) -> type | None:
    """Neighbouring files of one kind share a table."""
    return type(piece.format) if isinstance(piece, _Wanted) else None


def _pieces(node: Node, context: Context, ordered: bool) -> Iterator[Table | _Wanted]:
    if isinstance(node, ReadFile):
        options = node.storage_options or context.storage_options
        yield _Wanted(StoredFile(node.url, options), node.format)
    elif isinstance(node, ReadShards):
        for part in node.ranges:
            yield _Wanted(StoredFile(part.url, part.folder.options), TFRecordFormat(None), part)
    elif isinstance(node, (Cycling, FlatMap)):
        yield from _inner_pieces(node, context, ordered)
    elif isinstance(node, (Take, Skip, Shard)):
        yield Sliced(_table(node.input, context, True), _slice_of(node))
    elif parser := _parser_of(node):
        records = _table(node.inputs[0], context, ordered)
        yield Mapped(records, functools.partial(parse_chunk, parser))
    elif isinstance(node, Zip):
        yield Zipped([_table(part, context, True) for part in node.inputs], node.combine)
    elif isinstance(node, _SOURCES):
        yield _source_table(node, context)
    else:
        for source in node.inputs:
            yield from _pieces(source, context, ordered)


def _slice_of(node: Take | Skip | Shard) -> slice:
    if isinstance(node, Shard):
        return slice(node.index, None, node.num_shards)
    if isinstance(node, Take):
        return slice(None if node.count < 0 else node.count)
    return slice(0) if node.count < 0 else slice(node.count, None)


def _source_table(node: Node, context: Context) -> Table:
    if isinstance(node, (Cache, Load)):
        return Held(cached_blocks(node, context))
    if isinstance(node, Slices):
        return Held([node.column])
    if isinstance(node, ListFiles):
        return Held([Dense(node.names(context.storage_options))])
    if isinstance(node, Constant):
        size = UNLIMITED if node.count == INFINITE else node.count
        return Computed(size, lambda indices: node.elements(0, len(indices)))
    if isinstance(node, Range):
        start, step, size = node.numbers.start, node.numbers.step, len(node.numbers)
    else:
        assert isinstance(node, Counter)
        start, step, size = node.start, node.step, UNLIMITED
    dtype: np.dtype[np.generic] = node.dtype
    return Computed(size, lambda indices: Dense((start + indices * step).astype(dtype)))


def _inner_pieces(
    node: Cycling | FlatMap, context: Context, ordered: bool
) -> list[Table | _Wanted]:
    if node.input.cardinality() == INFINITE:
        raise _refusal("a dataset that has no end")
    pieces: list[Table | _Wanted] = []
    inner = inner_context(node, context)
    with contextlib.closing(Cursor(node.input, context)) as source:
        while (element := source.read(UNLIMITED, at_most=1)) is not None:
            if isinstance(node, Cycling):
                plan = node.inner_plan(element)
            else:
                plan = plan_of(call_with(node.function, element.rows()[0]), "the function's result")
            check_plan(plan, ordered)
            pieces += _pieces(plan, inner, ordered)
    files = [piece for piece in pieces if isinstance(piece, _Wanted)]
    if not ordered and len(files) == len(pieces) and streams_in(node.input):
        # Only the seed of global_shuffle may decide the order, and not that of list_files.
        return [*sorted(files, key=lambda wanted: identity(wanted.file.url))]
    return pieces


def _file_table(files: list[_Wanted], context: Context) -> FileTable:
    for file, file_format, _ in files:
        for watch in context.watchers:
            watch(ReadFile(file.url, file_format, file.options), context)
    ledger, parts = Transfers.of(context.shared).ledger, []
    indexes = indexes_of([(wanted.file, wanted.format) for wanted in files])
    for (file, _, listed), index in zip(files, indexes, strict=True):
        if not ledger.admits(f"index of {identity(file.url)}", f"{index.records} {index.edges}"):
            raise changed(file.url)
        if listed:
            _check_listed(listed, file, index.records)
        start, stop = (listed.start, listed.stop) if listed else (0, index.records)
        parts.append(FilePart(file, index, start, stop))
    return FileTable(parts)


def _check_listed(listed: ShardRange, file: StoredFile, records: int) -> None:
    listed.check_size(file.size)
    listed.check_version()
    if records != listed.shard.records:
        cause = f"the shard holds {records:,} records, not {listed.shard.records:,}; copy it again"
        raise DataLossError(cause, file.name)
