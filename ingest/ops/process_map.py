"""`map` on worker processes."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from ingest.engine.context import Context
from ingest.engine.node import Node
from ingest.engine.processes import Processes, WorkerError, portable
from ingest.engine.transform import Outcome, Transform
from ingest.values.columns import Column, Objects


class ProcessTransform(Transform):
    """Each thread hands its chunk to a process.

    A worker's death names no element, so it is final, and the saved state stays in front of it.
    """

    def __init__(
        self,
        node: Node,
        context: Context,
        state: Any,
        work: Callable[[Column], Outcome],
        processes: int,
    ) -> None:
        self._processes = Processes(functools.partial(in_worker, work))
        self._failure: str | None = None
        super().__init__(node, context, state, self._send, threads=processes, user_code=True)

    def _send(self, chunk: Column) -> Outcome:
        return Outcome(*self._processes.call(chunk.rows()))

    def read(self, demand: int) -> Column | None:
        if self._failure is not None:
            raise WorkerError(self._failure)
        try:
            return super().read(demand)
        except WorkerError as error:
            self._failure = str(error)
            self._processes.close()
            raise

    def close(self) -> None:
        self._processes.close()
        super().close()


def in_worker(work: Callable[[Column], Outcome], elements: list[Any]) -> Outcome:
    output, used, error = work(Objects(elements))
    return Outcome(output, used, error and portable(error))
