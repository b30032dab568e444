"""Running units of work as Ray tasks. Ray places them, and runs them again if a worker is lost."""

from __future__ import annotations

import contextlib
import os
import socket
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import ray

from ingest.errors import OpError, UnavailableError
from ingest.storage.urls import redact

_TASKS_AT_ONCE = 10_000
_RETRIES = 8
_CONNECT_SECONDS = _STOP_SECONDS = 10


@contextlib.contextmanager
def connected(address: str) -> Iterator[None]:
    """Be a driver of the cluster at `address`, which is anything that `ray.init` takes."""
    host, _, port = address.rpartition(":")
    try:
        if port.isdecimal() and "://" not in host:  # Ray itself would keep trying for minutes
            socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()
        ray.init(address, logging_level="error", log_to_driver=False)
    except (OSError, ValueError, OverflowError, ray.exceptions.RayError) as error:
        raise UnavailableError(f"no Ray cluster answers at {redact(address)}: {error}") from None
    try:
        yield
    finally:
        ray.shutdown()


def cluster_cores() -> int:
    if not ray.is_initialized():
        ray.init()  # as Ray Data's own readers do
    return max(int(ray.cluster_resources().get("CPU", 0)), 1)


def _call(function: Callable[[Any], Any], unit: Any, directory: str) -> Any:
    # Relative paths then mean, and are reported as, what they are in the driver.
    with contextlib.chdir(directory if os.path.isdir(directory) else os.getcwd()):
        return function(unit)


_task = ray.remote(max_retries=_RETRIES, retry_exceptions=[UnavailableError])(_call)


def run_on_cluster(
    function: Callable[[Any], Any], units: Sequence[Any], at_once: int | None = None
) -> Iterator[Any]:
    """`map` with a task for each unit. The first failure cancels the rest."""
    shared, directory = ray.put(function), os.getcwd()
    pending: deque[Any] = deque()
    try:
        for unit in units:
            if len(pending) >= (at_once or _TASKS_AT_ONCE):
                yield _result(pending.popleft())
            pending.append(_task.remote(shared, unit, directory))
        while pending:
            yield _result(pending.popleft())
    finally:
        if pending and ray.is_initialized():
            for task in pending:
                ray.cancel(task)
            # So that none writes while the caller tidies up.
            ray.wait(list(pending), num_returns=len(pending), timeout=_STOP_SECONDS)


def _result(task: Any) -> Any:
    try:
        return ray.get(task)
    except ray.exceptions.RayTaskError as error:
        if isinstance(error.cause, OpError | OSError | ImportError):
            raise error.cause from None
        raise
    except ray.exceptions.RayError as error:
        raise UnavailableError(f"Ray could not finish a task: {error}") from error
