"""Each module here has a list `WORKLOADS`, and is a group of that name."""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tools.benchmark.digest import digest_batches

# Builds a job on the data's folder. The time covers building it and iterating to its end.
Spelling = Callable[[Path], Iterable[Any]]


@dataclass(frozen=True)
class Workload:
    """One job, in our plain spelling and in each of the peer's that may be its fastest.

    `check` reduces a spelling's output to a count of items and a digest; all must agree.
    """

    name: str
    data: Callable[[Path], Path]
    ours: Spelling
    peers: dict[str, Spelling]
    target: float
    check: Callable[[Iterable[Any]], tuple[int, Any]] = digest_batches


def all_workloads() -> dict[str, Workload]:
    """Every workload, as "group/name"."""
    return {
        f"{module.name}/{workload.name}": workload
        for module in pkgutil.iter_modules(__path__)
        for workload in importlib.import_module(f"{__name__}.{module.name}").WORKLOADS
    }
