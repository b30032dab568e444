"""One pass over a whole plan, with its epochs drawn and its rewrites made."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ingest.engine.context import Context
from ingest.engine.cursor import Cursor
from ingest.engine.node import Node, Reader
from ingest.engine.optimiser import optimise
from ingest.engine.randomness import bind_epochs, draw_epochs
from ingest.values.columns import Column


class Traversal(Reader):
    """Reads the user's dataset, or one that a user's function returned."""

    draws: list[Any]

    def __init__(self, plan: Node, context: Context, state: Any) -> None:
        self.draws, position = state or (draw_epochs(plan), None)
        plan = self.plan = bind_epochs(plan, self.draws, context)
        if context.settings.optimise:
            plan = optimise(plan)
        if context.pass_index:
            context = replace(context, pass_index=0)
        self.cursor = Cursor(plan, context, position)

    def read(self, demand: int) -> Column | None:
        return self.cursor.read(demand)

    def start(self) -> None:
        self.cursor.start()

    def is_ready_for_next(self) -> bool:
        return self.cursor.is_ready_for_next()

    def state(self) -> Any:
        return self.draws, self.cursor.position()

    def close(self) -> None:
        self.cursor.close()
