"""From starting a process, with warm caches, to holding its first batch."""

from __future__ import annotations

import functools
import os
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from tools.benchmark import corpora
from tools.benchmark.workloads import Workload

FEATURES = f"""
features = {{name: io.FixedLenFeature([], "int64") for name in {corpora.INT_NAMES}}}
features |= {{name: io.FixedLenFeature([], "float32") for name in {corpora.FLOAT_NAMES}}}
"""
OURS = f"""
import ingest as io
{FEATURES}
batches = io.TFRecordDataset(sys.argv[1:]).parse(features).batch(1024)
"""
PEER = f"""
import tensorflow as tf
io = tf.io
{FEATURES}
batches = tf.data.TFRecordDataset(sys.argv[1:]).batch(1024)
batches = batches.map(lambda x: io.parse_example(x, features))
"""
REPORT = 'print(next(batches.as_numpy_iterator())["int_0"].sum(), flush=True); os._exit(0)'


def first_batch(program: str, folder: Path) -> Iterable[str]:
    command = [sys.executable, "-c", f"import os, sys{program}{REPORT}", *corpora.files(folder)]
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}  # installed code is byte-compiled
    return [subprocess.check_output(command, text=True, env=environment)]


WORKLOADS = [
    Workload(
        "first-batch",
        corpora.numeric,
        functools.partial(first_batch, OURS),
        {"tf.data": functools.partial(first_batch, PEER)},
        5,
        check=lambda printed: (1, printed),
    )
]
