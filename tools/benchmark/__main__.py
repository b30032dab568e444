"""Run workloads beside their peers, each spelling in its own process, and print the ratios."""

from __future__ import annotations

import argparse
import fnmatch
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from tools.benchmark.measure import OURS
from tools.benchmark.workloads import Workload, all_workloads


def measure(python: str, name: str, spelling: str, folder: Path) -> dict[str, Any]:
    command = [python, "-m", "tools.benchmark.measure", name, spelling, str(folder)]
    environment = os.environ | {"TF_CPP_MIN_LOG_LEVEL": "2"}
    done = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
    if done.returncode:
        sys.exit(f"{name} ({spelling}) failed:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])


def compare(name: str, workload: Workload, options: argparse.Namespace) -> dict[str, Any]:
    folder = workload.data(options.data)
    ours = measure(sys.executable, name, OURS, folder)
    row = {"name": name, "rate": ours["count"] / ours["seconds"], "megabytes": ours["megabytes"]}
    if options.ours_only or not workload.peers:
        return row
    peers = {peer: measure(options.peer_python, name, peer, folder) for peer in workload.peers}
    for peer, result in peers.items():
        if (result["count"], result["digest"]) != (ours["count"], ours["digest"]):
            sys.exit(f"{name}: {peer} gave other data than ingest")
    best = min(peers, key=lambda peer: peers[peer]["seconds"])
    ratio = peers[best]["seconds"] / ours["seconds"]
    return row | {"peer": best, "ratio": ratio, "target": workload.target}


def _rate(per_second: float) -> str:
    return f"{per_second:,.{0 if per_second >= 100 else 2}f}"


def table_row(row: dict[str, Any]) -> str:
    cells = [row["name"], _rate(row["rate"]), "", "", "", f"{row['megabytes']:.0f}", ""]
    if "ratio" in row:
        ratio = row["ratio"]
        cells[2:5] = _rate(row["rate"] / ratio), f"{ratio:.1f}x", f"{row['target']:g}x"
        cells[6] = row["peer"]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.benchmark", description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="such as 'reading/*'")
    parser.add_argument("--peer-python", default=sys.executable, help="a Python with the peers")
    parser.add_argument(
        "--data", type=Path, default=Path(tempfile.gettempdir(), "ingest-benchmark")
    )
    parser.add_argument("--ours-only", action="store_true", help="leave the peers out")
    parser.add_argument("--json", type=Path, help="also write the results to this file")
    options = parser.parse_args()
    print("| Workload | Items/s | Peer items/s | Ratio | Target | Peak MB | Fastest peer |")
    print("|---|--:|--:|--:|--:|--:|---|")
    rows = []
    for name, workload in all_workloads().items():
        if any(fnmatch.fnmatchcase(name, pattern) for pattern in options.patterns):
            rows.append(compare(name, workload, options))
            print(table_row(rows[-1]), flush=True)
            if options.json:
                options.json.write_text(json.dumps(rows, indent=1), encoding="utf-8")


if __name__ == "__main__":
    main()
