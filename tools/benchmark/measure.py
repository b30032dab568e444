"""Measure one spelling of one workload in this process, and print the result as JSON."""

from __future__ import annotations

import json
import sys
import time
from collections import deque
from pathlib import Path

from tools.benchmark.workloads import all_workloads

OURS = "ingest"
_LEAST_RUNS, _LEAST_SECONDS, _ENOUGH_SECONDS = 2, 1.0, 3.0


def peak_megabytes() -> float:
    """Linux's high-water mark. Unlike getrusage's, it does not carry over from the parent."""
    status = Path("/proc/self/status").read_text("ascii")
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def main(name: str, spelling: str, folder: Path) -> None:
    workload = all_workloads()[name]
    run = workload.ours if spelling == OURS else workload.peers[spelling]
    count, digest = workload.check(run(folder))  # this also warms up
    times: list[float] = []
    while sum(times) < (_LEAST_SECONDS if len(times) >= _LEAST_RUNS else _ENOUGH_SECONDS):
        start = time.perf_counter()
        deque(run(folder), maxlen=0)
        times.append(time.perf_counter() - start)
    median = sorted(times)[(len(times) - 1) // 2]
    print(
        json.dumps(
            {"count": count, "digest": digest, "seconds": median, "megabytes": peak_megabytes()}
        )
    )


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
