"""`global_shuffle` against our own sequential reading of the same files, once they are indexed."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import ingest
from tools.benchmark import corpora
from tools.benchmark.workloads import Workload
from tools.benchmark.workloads.reading import IMAGES, NUMERIC, Shapes, features


def shuffled(name: str, data: Any, shapes: Shapes, batch: int, target: float) -> Workload:
    def parsed(folder: Path) -> ingest.Dataset:
        return ingest.TFRecordDataset(folder / "part-*").parse(features(shapes))

    def ours(folder: Path) -> Iterable[Any]:
        return parsed(folder).global_shuffle(0).batch(batch)

    peers = {"ingest, in order": lambda folder: parsed(folder).batch(batch)}
    return Workload(name, data, ours, peers, target)


WORKLOADS = [
    shuffled("numeric", corpora.numeric, NUMERIC, 1024, 0.34),
    shuffled("images", corpora.images, IMAGES, 64, 0.67),
]
