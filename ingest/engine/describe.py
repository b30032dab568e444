"""Plans as text, for `explain()` and for the fingerprint in a saved state."""

from __future__ import annotations

import dataclasses
import functools
import hashlib
from typing import Any

import numpy as np

from ingest.engine.node import Node
from ingest.storage.urls import redact
from ingest.values.columns import Column
from ingest.values.specs import spec_of

_SHOWN_CHARACTERS = 200


def explain(plan: Node) -> str:
    """A line for each node, above its inputs."""
    return "\n".join(_lines(plan, for_people=True))


def fingerprint(plan: Node) -> str:
    """Equal for the same program in any process. Functions count by name, data by shape."""
    text = "\n".join(_lines(plan, for_people=False))
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:32]


def _lines(node: Node, for_people: bool) -> list[str]:
    shown = []
    for name, value in node.parameters(tuning=for_people).items():
        # Leaving None out lets a node gain an optional field and keep its fingerprint.
        if value is not None:
            text = describe(value)
            is_long = for_people and len(text) > _SHOWN_CHARACTERS
            shown.append(f"{name}={text[:_SHOWN_CHARACTERS] + '...' if is_long else text}")
    below = ["  " + line for child in node.inputs for line in _lines(child, for_people)]
    return [f"{type(node).__name__}({', '.join(shown)})", *below]


def describe(value: Any) -> str:
    """A parameter as text that holds no address and no credential."""
    if isinstance(value, str):
        return repr(redact(value))
    if isinstance(value, (np.ndarray, np.generic)):
        return describe(value.tolist()) if value.size <= 64 else str(spec_of(value))
    if isinstance(value, Column):
        first = spec_of(value.slice(0, 1).rows()[0]) if len(value) else None
        return f"{len(value)} of {describe(first)}"
    if isinstance(value, (tuple, list)):
        return f"[{', '.join(map(describe, value))}]"
    if isinstance(value, dict):
        return (
            "{"
            + ", ".join(sorted(f"{key!r}: {describe(item)}" for key, item in value.items()))
            + "}"
        )
    if isinstance(value, functools.partial):
        return describe(value.func)
    if callable(value):
        return str(getattr(value, "__name__", type(value).__name__))
    kind: Any = type(value)
    if kind.__str__ is not object.__str__:
        return str(value)
    if dataclasses.is_dataclass(value) and value.__dataclass_params__.repr:  # type: ignore[union-attr]
        given = [(field.name, getattr(value, field.name)) for field in dataclasses.fields(value)]
        shown = [f"{name}={describe(item)}" for name, item in given if item is not None]
        return f"{type(value).__name__}({', '.join(shown)})"
    return str(kind.__name__) if kind.__repr__ is object.__repr__ else repr(value)
