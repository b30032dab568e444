"""Listing files and reading them."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from typing import Any

from ingest.engine.context import Context
from ingest.engine.node import HIDDEN, UNLIMITED, Learn, Node, Reader
from ingest.engine.stepping import Indexed
from ingest.engine.threads import ReadAhead
from ingest.errors import InvalidArgumentError
from ingest.formats.decoding import FileFormat
from ingest.ops.decode import Decode
from ingest.ops.interleave import Cycling
from ingest.storage import listing
from ingest.storage.files import StoredFile
from ingest.storage.urls import StorageOptions, as_url
from ingest.values.columns import Column, Dense
from ingest.values.dtypes import Array, object_array
from ingest.values.specs import TensorSpec

_BLOCKS_AHEAD = 2


@dataclass(frozen=True, eq=False, repr=False)
class ListFiles(Indexed):
    """The files that `patterns` match at the first use: `merged` and sorted, or in their order."""

    patterns: tuple[str, ...]
    merged: bool
    storage_options: StorageOptions = field(default=None, metadata=HIDDEN)
    _listed: list[Array] = field(default_factory=list, metadata=HIDDEN)

    def names(self, inherited: StorageOptions = None) -> Array:
        if not self._listed:
            find = listing.match_all if self.merged else listing.expand
            urls = find(self.patterns, self.storage_options or inherited)
            self._listed.append(object_array(list(map(os.fsencode, urls))))
        return self._listed[0]

    def spec(self, learn: Learn) -> Any:
        return TensorSpec((), bytes)

    def cardinality(self) -> int:
        return len(self.names())

    def elements(self, start: int, stop: int) -> Column:
        return Dense(self.names()[start:stop].copy())

    def open(self, context: Context, state: Any) -> Reader:
        self.names(context.storage_options)
        return super().open(context, state)


@dataclass(frozen=True, eq=False, repr=False)
class ExpandPatterns(Cycling):
    """The files that each name in the input stands for."""

    storage_options: StorageOptions = field(default=None, metadata=HIDDEN)

    def spec(self, learn: Learn) -> Any:
        return TensorSpec((), bytes)

    def inner_plan(self, element: Column) -> Node:
        return ListFiles((_url_in(element),), False)


@dataclass(frozen=True, eq=False, repr=False)
class ReadFiles(Cycling):
    """The elements of the files that the input names."""

    format: FileFormat
    storage_options: StorageOptions = field(default=None, metadata=HIDDEN)

    def spec(self, learn: Learn) -> Any:
        return self.format.spec()

    def inner_plan(self, element: Column) -> Node:
        return ReadFile(_url_in(element), self.format)


def _url_in(element: Column) -> str:
    name = element.rows()[0]
    if not isinstance(name, (bytes, str, os.PathLike)):
        raise InvalidArgumentError(f"a file name must be one string, not {name!r:.60}")
    return as_url(name)


@dataclass(frozen=True, eq=False, repr=False)
class ReadFile(Node):
    """The elements of one file, decoded a few blocks ahead."""

    url: str
    format: FileFormat
    storage_options: StorageOptions = field(default=None, metadata=HIDDEN)

    def spec(self, learn: Learn) -> Any:
        return self.format.spec()

    def open(self, context: Context, state: Any) -> Reader:
        file = StoredFile(self.url, self.storage_options or context.storage_options)
        decode = Decode(file, self.format)
        return ReadAhead(decode, context, state, _has_room, UNLIMITED, inline_reads=2)


def _has_room(chunks: int, rows: int, size: int) -> bool:
    return chunks < _BLOCKS_AHEAD
