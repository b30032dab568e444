"""Run workloads beside their peers, each library in its own process, and print the ratios."""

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

from tools.benchmark.measure import OURS, PEER
from tools.benchmark.workloads import Workload, all_workloads

# Several of our spellings may share one peer.
_peer_results: dict[tuple[Any, ...], dict[str, Any]] = {}


class Failure(Exception):
    """A workload gave no figure. The others still run."""


def measure(python: str, name: str, side: str, folder: Path) -> dict[str, Any]:
    command = [python, "-m", "tools.benchmark.measure", name, side, str(folder)]
    environment = os.environ | {"TF_CPP_MIN_LOG_LEVEL": "2"}
    done = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
    if done.returncode:
        raise Failure(f"{name} ({side}) failed:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])


def compare(name: str, workload: Workload, options: argparse.Namespace) -> dict[str, Any]:
    folder = workload.data(options.data)
    ours = measure(sys.executable, name, OURS, folder)
    row = {"name": name, "rate": ours["count"] / ours["seconds"], "megabytes": ours["megabytes"]}
    if options.ours_only or not workload.peers:
        return row
    job = folder, *workload.peers.values()
    if job not in _peer_results:
        _peer_results[job] = measure(options.peer_python, name, PEER, folder)
    peer = _peer_results[job]
    if (peer["count"], peer["digest"]) != (ours["count"], ours["digest"]):
        raise Failure(f"{name}: {peer['spelling']} gave other data than ingest")
    ratio = peer["seconds"] / ours["seconds"]
    return row | {"peer": peer["spelling"], "ratio": ratio, "target": workload.target}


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
    parser.add_argument("--chart", type=Path, help="draw the reading group here; needs matplotlib")
    options = parser.parse_args()
    print("| Workload | Items/s | Peer items/s | Ratio | Target | Peak MB | Fastest peer |")
    print("|---|--:|--:|--:|--:|--:|---|")
    workloads, rows, failures = all_workloads(), [], []
    chosen = [name for pattern in options.patterns for name in fnmatch.filter(workloads, pattern)]
    for name in dict.fromkeys(chosen):
        try:
            rows.append(compare(name, workloads[name], options))
        except Failure as failure:
            failures.append(str(failure))
            continue
        print(table_row(rows[-1]), flush=True)
        if options.json:
            options.json.write_text(json.dumps(rows, indent=1), encoding="utf-8")
    if options.chart:
        from tools.benchmark.chart import draw

        draw(rows, options.chart)
    sys.exit("\n".join(failures) or None)


if __name__ == "__main__":
    main()
