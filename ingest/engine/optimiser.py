"""Rewriting a plan into a faster one with the same results and the same saved state."""

from __future__ import annotations

from ingest.engine.node import Node

_MAX_REWRITES = 100


def optimise(plan: Node) -> Node:
    """Apply each node's `simplify`, inputs first, until none has more to do."""
    for _ in range(_MAX_REWRITES):
        plan = plan.map_inputs(optimise)
        simpler = plan.simplify()
        if simpler is None:
            return plan
        plan = simpler
    raise RuntimeError(f"the rewrites of {type(plan).__name__} do not settle")
