"""The reading group's ratios as a bar chart."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure


def draw(rows: list[dict[str, Any]], path: Path) -> None:
    shown = [row for row in rows if row["name"].startswith("reading/") and "ratio" in row]
    shown.sort(key=lambda row: row["ratio"])
    figure = Figure(figsize=(7, 0.9 + 0.3 * len(shown)), layout="constrained")
    axes = figure.subplots()
    names = [row["name"].removeprefix("reading/") for row in shown]
    bars = axes.barh(names, [row["ratio"] for row in shown], color="#3572a5")
    axes.bar_label(bars, fmt="%.1fx", padding=3)
    axes.axvline(1, color="black", linewidth=1)
    axes.set_xlabel("Records a second, as a multiple of tf.data's fastest spelling")
    axes.spines[["top", "right"]].set_visible(False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "ingest"}):
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
