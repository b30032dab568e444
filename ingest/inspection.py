"""Finding out what files hold."""

from __future__ import annotations

import contextlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from dataclasses import replace
from typing import Any, cast

from ingest.corpus.chunks import chunks_of
from ingest.dataset.files import Paths
from ingest.engine.context import usable_cores
from ingest.engine.node import check_count
from ingest.engine.threads import Workers
from ingest.formats.schema import Schema
from ingest.formats.survey import Survey
from ingest.readers import TFRecordDataset
from ingest.storage.urls import StorageOptions
from ingest.values.spans import Spans

__all__ = ["infer_schema"]


def infer_schema(
    files: Paths, *, max_records: int | None = None, storage_options: StorageOptions = None
) -> Any:
    """The features dict that parses every record of the TFRecord `files` and loses no value.

    A feature that has the same number of values in every record is a FixedLenFeature, and any
    other a RaggedFeature. SequenceExamples give the pair (context features, sequence features).
    All records are read, unless `max_records` is given.
    """
    check_count("max_records", max_records, also=(None,))
    features, lists = survey_files(files, storage_options, max_records).specs()
    return (features, lists) if lists else features


def record_chunks(
    files: Paths, storage_options: StorageOptions = None, max_records: int | None = None
) -> Iterator[Spans]:
    """The verified records of `files` in order, a chunk at a time."""
    records = TFRecordDataset(files, storage_options=storage_options)
    plan = (records if max_records is None else records.take(max_records))._plan
    return cast(Iterator[Spans], chunks_of(plan))


def survey_files(
    files: Paths, storage_options: StorageOptions = None, max_records: int | None = None
) -> Schema:
    return survey_chunks(record_chunks(files, storage_options, max_records), lambda count: None)


def survey_chunks(chunks: Iterable[Spans], on_records: Callable[[int], None]) -> Schema:
    """The schema of `chunks`, found on all cores. `on_records` is told of progress."""
    idle = [Survey() for _ in range(usable_cores())]
    busy: deque[tuple[Survey, Future[None]]] = deque()
    foreign_place = None

    def finish_oldest() -> None:
        nonlocal foreign_place
        survey, future = busy.popleft()
        future.result()
        foreign_place = foreign_place or survey.foreign_place
        idle.append(survey)

    with contextlib.closing(Workers(len(idle))) as workers:
        for chunk in chunks:
            if not idle:
                finish_oldest()
            survey = idle.pop()
            busy.append((survey, workers.submit(survey.add, chunk)))
            on_records(len(chunk))
        while busy:
            finish_oldest()
    return replace(sum((survey.schema() for survey in idle), Schema()), foreign_place=foreign_place)
