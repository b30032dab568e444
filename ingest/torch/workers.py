"""Worker processes for a pipeline's map functions. All else stays in the loader's process."""

from __future__ import annotations

import functools
import multiprocessing
import os
import random
import signal
import threading
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import cloudpickle
import numpy as np
import torch

from ingest.engine.context import Context
from ingest.engine.node import HIDDEN, Node, Reader
from ingest.engine.processes import WorkerError
from ingest.engine.transform import Outcome
from ingest.errors import FailedPreconditionError
from ingest.ops import functions, process_map
from ingest.values.columns import Column

_Work = Callable[[Column], Outcome]
_work_here: list[_Work] = []


@dataclass
class _Setup:
    """A forked worker inherits this. For a spawned one it is pickled, lambdas included."""

    work: list[_Work]
    on_start: Callable[[int], object] | None

    def __reduce__(self) -> tuple[Any, ...]:
        return _load_setup, (cloudpickle.dumps((self.work, self.on_start)),)


def _load_setup(pickled: bytes) -> _Setup:
    return _Setup(*cloudpickle.loads(pickled))


def _begin(setup: _Setup, started: Any, entropy: list[int]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to act on
    threading.Thread(target=_end_with_parent, daemon=True).start()
    with started.get_lock():
        number = started.value
        started.value += 1
    seed = int(np.random.SeedSequence([*entropy, number]).generate_state(1)[0])
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)
    torch.set_num_threads(1)
    _work_here[:] = setup.work
    if setup.on_start:
        setup.on_start(number)


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _run(number: int, elements: bytes) -> bytes:
    outcome = process_map.in_worker(_work_here[number], cloudpickle.loads(elements))
    return bytes(cloudpickle.dumps(outcome))


class Workers:
    """`count` processes, which all the maps of one plan share."""

    def __init__(self, count: int, context: Any, on_start: Callable[[int], object] | None) -> None:
        self.count, self._setup = count, _Setup([], on_start)
        is_named = context is None or isinstance(context, str)
        self._context = multiprocessing.get_context(context) if is_named else context
        self._pool: ProcessPoolExecutor | None = None

    def adopt(self, plan: Node) -> Node:
        """`plan` with its maps run by these workers, but for those that only parse."""
        plan = plan.map_inputs(self.adopt)
        if type(plan) is not functions.Map or plan.simplify() is not None:
            return plan
        self._setup.work.append(functools.partial(functions.map_chunk, plan.function))
        return Map(plan.input, plan.function, workers=self, number=len(self._setup.work) - 1)

    def start(self, entropy: list[int]) -> None:
        """Call this before the pipeline starts threads, which a fork must not cut off."""
        if self._pool is None and self._setup.work:
            arguments = self._setup, self._context.Value("i", 0), entropy
            self._pool = ProcessPoolExecutor(self.count, self._context, _begin, arguments)
            for _ in range(self.count):
                self._pool.submit(int)

    def call(self, number: int, chunk: Column) -> Outcome:
        if (pool := self._pool) is None:
            raise FailedPreconditionError("the loader's workers have been stopped")
        try:
            reply = pool.submit(_run, number, cloudpickle.dumps(chunk.rows())).result()
        except BrokenExecutor as error:
            self.stop()
            raise WorkerError(
                "a worker process of the DataLoader died: it ran out of memory, crashed, or failed "
                'to start. Spawned workers need the script\'s `if __name__ == "__main__"` guard'
            ) from error
        return Outcome(*cloudpickle.loads(reply))

    def stop(self) -> None:
        pool, self._pool = self._pool, None
        if pool is not None:
            pool.shutdown(wait=False, cancel_futures=True)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Map(functions.Map):
    """It keeps its base's name, so that a saved state fits any number of workers."""

    workers: Workers = field(metadata=HIDDEN)
    number: int = field(metadata=HIDDEN)

    def open(self, context: Context, state: Any) -> Reader:
        if context.probing:
            return super().open(context, state)
        return _WorkerTransform(self, context, state)


class _WorkerTransform(process_map.ProcessTransform):
    def __init__(self, node: Map, context: Context, state: Any) -> None:
        self._call = functools.partial(node.workers.call, node.number)
        # Two chunks for each worker, so that none waits for the next to be pickled.
        super().__init__(node.input, context, state, self._call, 2 * node.workers.count)

    def _send(self, chunk: Column) -> Outcome:
        return self._call(chunk)
