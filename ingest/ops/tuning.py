"""Calling a function on threads only while it is slow enough to gain from them."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

from ingest.engine.context import Context
from ingest.engine.node import Node
from ingest.engine.transform import CHUNK_SECONDS, Outcome, Transform
from ingest.values.columns import Column

# NumPy lets go of the GIL all the time. Below this, handing it over costs more than threads gain.
_QUICK_SECONDS = 100e-6
# Waiting for the GIL makes a call on a thread look up to this much slower, for each thread.
_CONTENTION = 4
# How far calls may fall behind the quick pace, so that one pause does not bring the threads back.
_SLACK_SECONDS = 4 * CHUNK_SECONDS


class TunedMap(Transform):
    """`map` with AUTOTUNE. A call is judged by its time when no other runs beside it."""

    def __init__(
        self, node: Node, context: Context, state: Any, work: Callable[[Column], Outcome]
    ) -> None:
        threads = max(context.settings.cores, 2)
        super().__init__(node, context, state, work, threads=threads, user_code=True)
        self._slack = 0.0  # while there is some, calls are made on the consumer's thread
        self._chunks, self._next_trial = 0, 2

    def _deliver(self, task: Any) -> Column:
        start = time.perf_counter()
        output = super()._deliver(task)
        self._chunks += 1
        quick = len(output) * _QUICK_SECONDS
        if task.future is None:
            self._slack = min(self._slack + quick - (time.perf_counter() - start), _SLACK_SECONDS)
        elif self._chunks >= self._next_trial:
            _, seconds = task.future.result()
            if seconds < quick * _CONTENTION * self._threads:
                self._slack, self._next_trial = _SLACK_SECONDS, 4 * self._chunks
        if self._slack > 0:
            self._window = 1
        return output
