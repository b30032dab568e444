"""The method that writes a corpus."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING, Any

from ingest.dataset.base import DatasetBase
from ingest.engine.node import INFINITE
from ingest.errors import InvalidArgumentError
from ingest.storage.urls import PathLike, StorageOptions, as_url

if TYPE_CHECKING:
    from ingest.formats.floats import Float64Option
    from ingest.formats.manifest import Manifest


class Writing(DatasetBase):
    def write(
        self,
        directory: PathLike,
        *,
        num_shards: int | None = None,
        shard_size: int | None = None,
        compression: str | None = None,
        float64: Float64Option = "error",
        overwrite: bool = False,
        prefix: str = "data",
        metadata: Any = None,
        storage_options: StorageOptions = None,
    ) -> Manifest:
        """Write the elements as TFRecord shards with a manifest, for `ingest.read` to give back.

        Each element becomes an Example, or a record as it stands if it is `bytes`. There are
        `num_shards` shards of even length, or shards of up to `shard_size` bytes before
        compression (256 MiB by default). A float64 column that float32 cannot restore is an error,
        unless `float64` is "narrow" or "exact", or a dict of those by column. An existing corpus
        is replaced only with `overwrite`. `metadata` is any JSON, and is kept in the manifest.
        """
        from ingest.corpus.chunks import chunks_of
        from ingest.corpus.staging import Destination
        from ingest.corpus.writing import write_corpus

        destination = Destination(
            as_url(directory), prefix, compression, float64, overwrite, storage_options
        )
        count = self._plan.cardinality()
        if count == INFINITE:
            raise InvalidArgumentError("cannot write an endless dataset; end it with take(n)")
        with contextlib.closing(chunks_of(self._plan)) as chunks:
            return write_corpus(
                chunks,
                destination,
                num_shards=num_shards,
                shard_size=shard_size,
                count=count if count >= 0 else None,
                metadata=metadata,
            )
