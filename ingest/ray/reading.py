"""A Ray datasource of TFRecord files."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
import warnings
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import pyarrow as pa
import ray.data
from ray.data.block import BlockMetadata

from ingest.convert.examples import ExampleSource
from ingest.convert.formats import Inputs, find_inputs
from ingest.convert.options import Options
from ingest.convert.source import groups_of
from ingest.corpus.pieces import Piece, split
from ingest.dataset.files import Paths, as_urls
from ingest.engine.node import check_count
from ingest.errors import InvalidArgumentError
from ingest.formats.encoding import frame_records
from ingest.formats.manifest import Manifest
from ingest.formats.survey import survey
from ingest.formats.tfrecord import TFRecordFormat
from ingest.ops.inference import SAMPLE_BYTES, SAMPLE_RECORDS
from ingest.ray.cluster import cluster_cores, run_on_cluster
from ingest.ray.decoding import Converted, Decoding, Parsed, Raw, require_columns
from ingest.storage.compression import PLAIN
from ingest.storage.files import StoredFile, for_each_url
from ingest.storage.urls import StorageOptions, absolute_url, redact
from ingest.values.spans import Spans

_LEAST_SPLIT_BYTES = 128 << 20
# Ray would go down to 1 MiB, but takes as long to start a task as we take to fill 20 MiB.
# It still cuts a task's output into blocks of its own target size.
_TASK_OUTPUT_BYTES = 256 << 20
_SAMPLED_FILES = 8


def read_tfrecords(
    paths: Paths,
    features: Any = None,
    *,
    columns: Sequence[str] | None = None,
    raw: bool = False,
    full_survey: bool = False,
    on_corrupt: Literal["raise", "skip"] = "raise",
    split_size: int | None = None,
    storage_options: StorageOptions = None,
    **read_args: Any,
) -> Any:
    """A `ray.data.Dataset` of the records in files, patterns or folders, with checksums verified.

    `features` is a features dict, or a pair of them for SequenceExamples. Without it the columns
    come from a corpus's manifest, or from a sample, or with `full_survey` from every record.
    `raw` gives each record as bytes. Plain files of over `split_size` bytes become several tasks.
    `read_args`, such as `concurrency`, go to `ray.data.read_datasource`.
    """
    if (features is not None) + raw + full_survey > 1:
        raise InvalidArgumentError("give at most one of features, raw and full_survey")
    if columns is not None and (isinstance(columns, str) or not len(columns)):
        raise InvalidArgumentError("columns must be a list of at least one name")
    check_count("split_size", split_size, also=(None,))
    columns = None if columns is None else list(dict.fromkeys(columns))
    options = Options("tfrecord", columns=columns, storage_options=storage_options)
    job = _Job(Raw(), columns, storage_options, TFRecordFormat(None, on_corrupt).skips_damage())
    files, manifests = _find_files(paths, options)
    if not raw:
        decoding = (
            _stated(features)
            if features is not None
            else _discovered(files, manifests, job, options, full_survey)
        )
        job = dataclasses.replace(job, decoding=decoding)
    require_columns(columns or (), job.decoding.names)
    job.decoding.decoder(columns)  # bad features fail here, and not in a task
    # Finding where to cut takes a pass, so by default only files that would idle cores are cut.
    cores = cluster_cores()
    share = sum(file.size for file in files) // cores
    size = split_size or max(share, _LEAST_SPLIT_BYTES) + 1
    source = TFRecordDatasource(split(files, size, storage_options, run_on_cluster), job)
    blocks = max(2 * cores, source.estimate_inmemory_data_size() // _TASK_OUTPUT_BYTES)
    if blocks < ray.data.DataContext.get_current().read_op_min_num_blocks:
        read_args.setdefault("override_num_blocks", blocks)
    return ray.data.read_datasource(source, **read_args)


@dataclass(frozen=True)
class _Job:
    """What all the tasks of a read share."""

    decoding: Decoding
    columns: Sequence[str] | None
    options: StorageOptions = field(repr=False)
    skips_damage: bool

    @property
    def names(self) -> Sequence[str]:
        return self.columns or self.decoding.names

    def records(self, piece: Piece) -> Iterator[Spans]:
        return piece.read(self.options, self.skips_damage)

    def tables(self, pieces: Sequence[Piece]) -> Iterator[Any]:
        # Ray resumes a lost task by dropping the blocks that it has, so each run gives the same.
        decode = self.decoding.decoder(self.columns)
        for piece in pieces:
            yield from map(decode, self.records(piece))


def _find_files(paths: Paths, options: Options) -> tuple[list[Piece], list[Manifest | None]]:
    """Each file as one piece, and the manifest, or None, of each path that has records."""
    names, storage = list(map(absolute_url, as_urls(paths))), options.storage_options
    if not names:
        raise InvalidArgumentError("read_tfrecords needs at least one path")
    found: list[Inputs] = for_each_url(lambda name: find_inputs([name], options), names)
    unlisted = [url for inputs in found if not inputs.manifest for url in inputs.urls]
    sizes = iter(for_each_url(lambda url: StoredFile(url, storage).size, unlisted))
    files = []
    for name, (_, urls, manifest, notes, listed) in zip(names, found, strict=True):
        for note in notes:
            warnings.warn(f"{redact(name)}: {note}", stacklevel=3)
        if manifest is None:
            files += [Piece(url, next(sizes)) for url in urls]
            continue
        files += [Piece(part.url, part.shard.size, part) for part in listed if part.stop]
    return files, [it.manifest for it in found if not it.manifest or it.manifest.records]


def _stated(features: Any) -> Parsed:
    context, lists = features if isinstance(features, tuple) else (features, None)
    if not all(isinstance(part, dict | None) for part in (context, lists)):
        raise InvalidArgumentError(f"features must be a dict, not {type(features).__name__}")
    return Parsed(context or {}, lists or {})


def _discovered(
    files: list[Piece],
    manifests: list[Manifest | None],
    job: _Job,
    options: Options,
    full_survey: bool,
) -> Decoding:
    typed = [dataclasses.replace(it, shards=()) for it in manifests if it and it.schema]
    if typed:
        corpora = [Converted(manifest, [], options) for manifest in typed]
        kinds = [(it.schema, corpus.schema) for it, corpus in zip(typed, corpora, strict=True)]
        if kinds.count(kinds[0]) < len(manifests):
            raise InvalidArgumentError(
                "the paths differ in their schemas; read each, and union them"
            )
        return corpora[0]
    filled = [file for file in files if file.size]
    if full_survey and filled:
        surveys = run_on_cluster(ExampleSource([], options).survey, [file.url for file in filled])
        schemas, binary = zip(*(findings for _, findings in surveys), strict=True)
        return Converted(None, [(sum(schemas[1:], schemas[0]), set().union(*binary))], options)
    spread = filled[:: -(-len(filled) // _SAMPLED_FILES) or 1]
    sample = survey(chunk for file in spread for chunk in _sample(job, file, len(spread)))
    if not sample.records:  # a compressed file can be empty too
        sample = survey(itertools.islice(itertools.chain(*map(job.records, filled)), 1))
    return Parsed.inferred(sample, job.columns) if sample.records else Raw()


def _sample(job: _Job, file: Piece, files: int) -> Iterator[Spans]:
    rows = size = 0
    for chunk in job.records(file):
        yield chunk
        rows, size = rows + len(chunk), size + int(chunk.lengths.sum())
        if rows * files >= SAMPLE_RECORDS or size * files >= SAMPLE_BYTES:
            return


def _estimate(pieces: list[Piece], job: _Job) -> tuple[Any, dict[str, float]]:
    """The schema, and each column's bytes in memory for a stored byte, by the first records."""
    for piece in pieces:
        for records in job.records(piece):
            try:
                table = job.decoding.decoder(job.columns)(records)
            except InvalidArgumentError:  # a task raises it, if the column is still wanted then
                return None, dict.fromkeys(job.names, 1 / len(job.names))
            stored = frame_records(records).data.data
            with contextlib.closing(piece.open(job.options)) as decoder:
                size = len(stored if decoder.compression == PLAIN else zlib.compress(stored))
            return table.schema, {name: table[name].nbytes / size for name in table.column_names}
    return None, dict.fromkeys(job.names, 0)


class TFRecordDatasource(ray.data.Datasource):  # type: ignore[misc]
    def __init__(self, pieces: list[Piece], job: _Job) -> None:
        super().__init__()
        self._pieces, self._job = pieces, job
        self._size = sum(piece.size for piece in pieces)
        self._schema, self._growth = _estimate(pieces, job)
        self._projection_map: dict[str, str] | None = None

    def supports_projection_pushdown(self) -> bool:
        return True

    def _projected(self) -> _Job:
        """The job with only the columns that `select_columns` has left."""
        chosen = list(self._projection_map or ())
        require_columns(chosen, self._job.names)
        return dataclasses.replace(self._job, columns=chosen) if chosen else self._job

    def estimate_inmemory_data_size(self) -> int:
        return int(self._size * sum(self._growth[name] for name in self._projected().names))

    def get_read_tasks(
        self, parallelism: int, per_task_row_limit: int | None = None, data_context: Any = None
    ) -> list[Any]:
        job, tasks = self._projected(), []
        schema = self._schema and pa.schema(map(self._schema.field, job.names))
        growth = self.estimate_inmemory_data_size() / max(self._size, 1)
        # Half a share, since a group may grow to twice the size at which it ends.
        groups = groups_of(self._pieces, lambda piece: piece.size, self._size // parallelism // 2)
        for group in list(groups) or [[]]:
            counts = [piece.records for piece in group]
            is_counted = None not in counts and not job.skips_damage and not per_task_row_limit
            metadata = BlockMetadata(
                num_rows=sum(filter(None, counts)) if is_counted else None,
                size_bytes=int(growth * sum(piece.size for piece in group)),
                input_files=list(dict.fromkeys(redact(piece.url) for piece in group)),
                exec_stats=None,
            )
            read = functools.update_wrapper(functools.partial(job.tables, group), _Job.tables)
            tasks.append(ray.data.ReadTask(read, metadata, schema, per_task_row_limit))
        return tasks
