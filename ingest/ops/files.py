"""Listing files and reading them."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ingest.engine.context import Context
from ingest.engine.node import HIDDEN, Learn, Node, Reader
from ingest.engine.stepping import Indexed
from ingest.errors import FailedPreconditionError, InvalidArgumentError
from ingest.formats.decoding import FileFormat
from ingest.formats.small_files import read_small_files
from ingest.ops.decode import Decode
from ingest.ops.file_reader import WORTH_A_THREAD_BYTES, FileReader
from ingest.ops.held import Joinable
from ingest.ops.interleave import Cycling
from ingest.storage import listing
from ingest.storage.credentials import identity
from ingest.storage.files import StoredFile
from ingest.storage.ledger import digest
from ingest.storage.transfers import Transfers
from ingest.storage.urls import StorageOptions, as_url, is_local, redact
from ingest.values.columns import Column, Dense
from ingest.values.dtypes import Array, object_array
from ingest.values.specs import TensorSpec

_NAMES = bytes, str, os.PathLike


@dataclass(frozen=True, eq=False, repr=False)
class ListFiles(Indexed, Joinable):
    """The files that `patterns` match at the first use: `merged` and sorted, or in their order."""

    patterns: tuple[str, ...]
    merged: bool
    storage_options: StorageOptions = field(default=None, metadata=HIDDEN)
    _listed: list[tuple[Array, str]] = field(default_factory=list, metadata=HIDDEN)

    def names(self, inherited: StorageOptions = None) -> Array:
        if not self._listed:
            find = listing.match_all if self.merged else listing.expand
            urls = find(self.patterns, self.storage_options or inherited)
            version = str(digest("\0".join(map(identity, urls))))
            self._listed.append((object_array(list(map(os.fsencode, urls))), version))
        return self._listed[0][0]

    def spec(self, learn: Learn) -> Any:
        return TensorSpec((), bytes)

    def cardinality(self) -> int:
        return len(self.names())

    def elements(self, start: int, stop: int) -> Column:
        return Dense(self.names()[start:stop].copy())

    def open(self, context: Context, state: Any) -> Reader:
        self.names(context.storage_options)
        key = "\0".join([*map(identity, self.patterns), f"merged={self.merged}"])
        if not Transfers.of(context.shared).ledger.admits(key, self._listed[0][1]):
            raise FailedPreconditionError(
                f"{redact(self.patterns[0])!r} matches other files than when the state was saved; "
                "put the old ones back, or start the pass again"
            )
        return super().open(context, state)

    def read_joined(self, plans: Iterator[Node], context: Context, wanted: int) -> list[Column]:
        """A plain name stands for itself, and needs no look at the storage."""
        names = []
        for plan in itertools.islice(plans, max(wanted, 1)):
            if type(plan) is not ListFiles or plan.merged or len(plan.patterns) != 1:
                break
            if listing.is_pattern(plan.patterns[0]):
                break
            names.append(os.fsencode(plan.patterns[0]))
        return list(map(Dense, object_array(names).reshape(-1, 1)))


@dataclass(frozen=True, eq=False, repr=False)
class ExpandPatterns(Cycling):
    """The files that each name in the input stands for."""

    storage_options: StorageOptions = field(default=None, metadata=HIDDEN)

    def spec(self, learn: Learn) -> Any:
        return TensorSpec((), bytes)

    def inner_plan(self, element: Column) -> Node:
        return next(self.inner_plans(element))

    def inner_plans(self, elements: Column) -> Iterator[Node]:
        return (ListFiles((_url_of(name),), False) for name in elements.rows())


@dataclass(frozen=True, eq=False, repr=False)
class ReadFiles(Cycling):
    """The elements of the files that the input names."""

    format: FileFormat
    storage_options: StorageOptions = field(default=None, metadata=HIDDEN)

    def spec(self, learn: Learn) -> Any:
        return self.format.spec()

    def inner_plan(self, element: Column) -> Node:
        return next(self.inner_plans(element))

    def inner_plans(self, elements: Column) -> Iterator[Node]:
        return (ReadFile(_url_of(name), self.format) for name in elements.rows())

    def starts_early(self, element: Column) -> bool:
        """Only a local file that is worth a thread. Remote ones are downloaded early anyway."""
        try:
            url = _url_of(element.rows()[0])
            return is_local(url) and os.path.getsize(url) > WORTH_A_THREAD_BYTES
        except (OSError, ValueError, InvalidArgumentError):
            return False


def _url_of(name: Any) -> str:
    if not isinstance(name, _NAMES):
        raise InvalidArgumentError(f"a file name must be one string, not {name!r:.60}")
    return as_url(name)


@dataclass(frozen=True, eq=False, repr=False)
class ReadFile(Joinable):
    """The elements of one file, decoded a few blocks ahead."""

    url: str
    format: FileFormat
    storage_options: StorageOptions = field(default=None, metadata=HIDDEN)

    def spec(self, learn: Learn) -> Any:
        return self.format.spec()

    def open(self, context: Context, state: Any) -> Reader:
        options = self.storage_options or context.storage_options
        file = StoredFile(self.url, options, transfers=Transfers.of(context.shared))
        return FileReader(Decode(file, self.format), context, state)

    def read_joined(self, plans: Iterator[Node], context: Context, wanted: int) -> list[Column]:
        def paths() -> Iterator[str]:
            for plan in plans:
                if type(plan) is not ReadFile or not is_local(plan.url):
                    return
                if plan.format is not self.format and plan.format != self.format:
                    return
                for watch in context.watchers:
                    watch(plan, context)
                yield plan.url

        block_bytes, transfers = context.settings.block_bytes, Transfers.of(context.shared)
        files = read_small_files(paths(), self.format, block_bytes, wanted, transfers)
        if files:
            meter = context.meter.for_input(self)
            meter.elements += sum(map(len, files))
            meter.bytes += sum(records.nbytes for records in files)
        return files
