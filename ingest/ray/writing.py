"""A Ray datasink that writes a corpus."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import ray.data

from ingest.convert.arrow import from_batch
from ingest.convert.examples import (
    holds_feature_lists,
    raw_records,
    schema_metadata,
    sequence_records,
)
from ingest.convert.schemas import any_lengths, conformed_batch, merged, plain_schema
from ingest.convert.source import rows_per_batch
from ingest.corpus.staging import Destination, StagedShard, commit, write_shard
from ingest.corpus.writing import DEFAULT_SHARD_BYTES
from ingest.engine.node import check_count
from ingest.errors import AlreadyExistsError, InvalidArgumentError
from ingest.formats.floats import Float64Option
from ingest.formats.manifest import Manifest
from ingest.ray.tensors import without_tensors
from ingest.storage.urls import PathLike, StorageOptions, absolute_url
from ingest.values.columns import Column


def write_tfrecords(
    dataset: Any,
    directory: PathLike,
    *,
    shard_size: int = DEFAULT_SHARD_BYTES,
    compression: str | None = None,
    float64: Float64Option = "error",
    raw: bool = False,
    overwrite: bool = False,
    prefix: str = "data",
    storage_options: StorageOptions = None,
    **write_args: Any,
) -> Manifest:
    """Write a `ray.data.Dataset` as a corpus, as `Dataset.write` does, and return its manifest.

    A shard takes whole blocks until it has `shard_size` bytes of them. With `raw`, the one column
    holds the records themselves. `write_args`, such as `concurrency`, go to `write_datasink`.
    """
    check_count("shard_size", shard_size)
    destination = Destination(
        absolute_url(directory), prefix, compression, float64, overwrite, storage_options
    )
    destination.check()
    sink = TFRecordDatasink(destination, shard_size, raw)
    try:
        dataset.write_datasink(sink, **write_args)
    except BaseException:
        destination.abandon()
        raise
    try:
        schemas = [schema for _, own in sink.written for schema in own]
        metadata = None if raw or not schemas else schema_metadata(merged(schemas, "the blocks"))
        return commit(destination, [shard for shard, _ in sink.written], metadata)
    except (AlreadyExistsError, InvalidArgumentError):
        destination.abandon()  # after any other error, the staged shards may be the only copy
        raise


class TFRecordDatasink(ray.data.Datasink):  # type: ignore[misc]
    """Each attempt at a task stages a file of its own. `written` has those that Ray accepted."""

    def __init__(self, destination: Destination, shard_size: int, is_raw: bool) -> None:
        self._destination, self._shard_size, self._is_raw = destination, shard_size, is_raw
        self.written: list[tuple[StagedShard, list[Any]]] = []

    @property
    def min_bytes_per_write(self) -> int:
        return self._shard_size

    def write(self, blocks: Iterable[Any], ctx: Any) -> tuple[StagedShard, list[Any]] | None:
        schemas: dict[Any, None] = {}
        chunks = self._chunks(blocks, schemas)
        if (first := next(chunks, None)) is None:
            return None
        shard = write_shard(self._destination, ctx.task_idx, itertools.chain([first], chunks))
        return shard, list(schemas)

    def _chunks(self, blocks: Iterable[Any], schemas: dict[Any, None]) -> Iterator[Column]:
        for table in map(without_tensors, filter(len, blocks)):
            schema = plain_schema(table.schema)
            schemas[plain_schema(it.with_type(any_lengths(it.type)) for it in schema)] = None
            for batch in filter(len, table.to_batches(rows_per_batch(table.nbytes / len(table)))):
                yield self._chunk(conformed_batch(batch, schema))

    def _chunk(self, batch: Any) -> Column:
        if self._is_raw:
            return raw_records(batch, "raw=True")
        if holds_feature_lists(batch.schema):
            return sequence_records(batch, self._destination.float64)
        return from_batch(batch)

    def on_write_complete(self, write_result: Any) -> None:
        self.written = list(filter(None, write_result.write_returns))
