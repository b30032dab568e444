"""Listing files, and the arguments that all readers of files share."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from ingest.dataset.base import DatasetBase, dataset_of
from ingest.engine.context import AUTOTUNE
from ingest.engine.node import UNKNOWN, Node, Planned, check_count
from ingest.engine.randomness import RandomStream
from ingest.errors import InvalidArgumentError
from ingest.formats.decoding import FileFormat
from ingest.ops.files import ExpandPatterns, ListFiles, ReadFile, ReadFiles
from ingest.ops.shuffle import Shuffle
from ingest.storage.listing import is_pattern
from ingest.storage.urls import PathLike, StorageOptions, as_url

if TYPE_CHECKING:
    from ingest.dataset import Dataset

Paths: TypeAlias = PathLike | Iterable[PathLike]


class Files(DatasetBase):
    @staticmethod
    def list_files(
        file_pattern: Paths,
        shuffle: bool | None = None,
        seed: int | None = None,
        name: str | None = None,
        *,
        storage_options: StorageOptions = None,
    ) -> Dataset:
        """The names of the files that the patterns match, as bytes, listed at the first use.

        They are shuffled anew on each pass, or sorted with `shuffle=False`.
        """
        patterns = as_urls(file_pattern)
        if not patterns:
            raise InvalidArgumentError("list_files needs at least one pattern")
        plan: Node = ListFiles(patterns, True, storage_options)
        if shuffle is None or shuffle:
            plan = Shuffle(plan, UNKNOWN, RandomStream.of(seed, reshuffle=True))
        return dataset_of(plan)


def as_urls(paths: Paths) -> tuple[str, ...]:
    if isinstance(paths, np.ndarray):
        paths = paths.ravel().tolist()
    names = [paths] if isinstance(paths, (str, bytes, os.PathLike)) else paths
    # A set's order differs from run to run.
    return tuple(
        sorted(map(as_url, names)) if isinstance(names, (set, frozenset)) else map(as_url, names)
    )


def reading_plan(
    filenames: Paths,
    file_format: FileFormat,
    num_parallel_reads: int | None,
    options: StorageOptions,
) -> Node:
    """The plan of a reader such as TFRecordDataset."""
    reads = check_count("num_parallel_reads", num_parallel_reads, also=(None, AUTOTUNE))
    names: Node
    if isinstance(filenames, Planned):
        names = ExpandPatterns(filenames._plan, 1, 1, options)
    else:
        urls = as_urls(filenames)
        if len(urls) == 1 and not is_pattern(urls[0]):
            return ReadFile(urls[0], file_format, options)
        names = ListFiles(urls, False, options)
    return ReadFiles(names, 1 if reads in (None, AUTOTUNE) else reads, 1, file_format, options)
