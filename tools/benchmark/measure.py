"""Measure one side of one workload in this process, and print the result as JSON."""

from __future__ import annotations

import json
import statistics
import sys
import time
from collections import deque
from pathlib import Path

from tools.benchmark.workloads import Spelling, all_workloads

OURS, PEER = "ingest", "peer"
_LEAST_RUNS, _LEAST_SECONDS, _ENOUGH_SECONDS = 3, 1.0, 6.0
# Beside a pass this long, warming up and checking do not show, so it is not run again.
_VERY_LONG_SECONDS = 30


def peak_megabytes() -> float:
    """Linux's high-water mark. Unlike getrusage's, it does not carry over from the parent."""
    status = Path("/proc/self/status").read_text("ascii")
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def one_pass(run: Spelling, folder: Path) -> float:
    start = time.perf_counter()
    deque(run(folder), maxlen=0)
    return time.perf_counter() - start


def fastest(spellings: dict[str, Spelling], folder: Path) -> str:
    if len(spellings) == 1:
        return next(iter(spellings))
    for run in spellings.values():
        next(iter(run(folder)), None)  # imports and tracing
    return min(spellings, key=lambda name: one_pass(spellings[name], folder))


def main(name: str, side: str, folder: Path) -> None:
    workload = all_workloads()[name]
    spellings = {OURS: workload.ours} if side == OURS else workload.peers
    spelling = fastest(spellings, folder)
    start = time.perf_counter()
    count, digest = workload.check(spellings[spelling](folder))  # this also warms up
    checking = time.perf_counter() - start
    times = [checking] if checking > _VERY_LONG_SECONDS else []
    while sum(times) < (_LEAST_SECONDS if len(times) >= _LEAST_RUNS else _ENOUGH_SECONDS):
        times.append(one_pass(spellings[spelling], folder))
    result = {"spelling": spelling, "count": count, "digest": digest}
    # The scheduler can leave all of a pass's threads on one core. That must not weaken the peer.
    seconds = statistics.median(times) if side == OURS else min(times)
    print(json.dumps(result | {"seconds": seconds, "megabytes": peak_megabytes()}))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
