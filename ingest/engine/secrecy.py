"""Keeping signed URLs out of a saved state, whose slots and buffers may hold file names.

Each credential that the plan spells out is stored as its number, and a restoring plan supplies
its own, so a state outlives a signature.
"""

from __future__ import annotations

import copy
import functools
import os
import re
import weakref
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from ingest.engine.node import Node
from ingest.errors import FailedPreconditionError
from ingest.storage.credentials import origin, secrets_in
from ingest.values.columns import Column
from ingest.values.dtypes import object_array
from ingest.values.spans import Spans
from ingest.values.structure import children, is_nested, rebuild

_MARK = "\0credential of the plan "
_REFERENCE = re.compile(f"{_MARK}([0-9]+)\0")
_secrets_by_plan: weakref.WeakKeyDictionary[Node, dict[str, int]] = weakref.WeakKeyDictionary()


def conceal(state: Any, plan: Node, private_origins: Collection[str]) -> Any:
    """`state` without the plan's credentials. Other URLs are data, unless files came from there."""
    numbers = secrets_of(plan)

    def without_secrets(url: str) -> str:
        concealed = url
        for secret in secrets_in(url):
            if secret in numbers:
                concealed = concealed.replace(secret, f"{_MARK}{numbers[secret]}\0")
            elif origin(url) in private_origins:
                raise FailedPreconditionError(
                    f"this state would hold signed URLs of {origin(url)}; pass them to the "
                    "dataset as a list, or sign each name inside interleave's function"
                )
        return concealed

    return _rewritten(state, without_secrets)


def reveal(state: Any, plan: Node) -> Any:
    secrets = list(secrets_of(plan))

    def secret(reference: re.Match[str]) -> str:
        if int(reference[1]) >= len(secrets):
            raise FailedPreconditionError(
                "this state was saved from a pipeline with signed URLs; build it with such URLs"
            )
        return secrets[int(reference[1])]

    return _rewritten(state, functools.partial(_REFERENCE.sub, secret))


def secrets_of(plan: Node) -> dict[str, int]:
    """The credentials in the plan's URLs, numbered in their order."""
    if plan not in _secrets_by_plan:
        numbers: dict[str, int] = {}

        def note(url: str) -> str:
            for secret in secrets_in(url):
                numbers.setdefault(secret, len(numbers))
            return url

        for node in plan.walk():
            _rewritten(node.parameters(tuning=False), note)
        _secrets_by_plan[plan] = numbers
    return _secrets_by_plan[plan]


def _rewritten(value: Any, change: Callable[[str], str]) -> Any:
    """A copy of some plain data and columns, with each string that holds "://" changed."""
    inner = functools.partial(_rewritten, change=change)
    if isinstance(value, str):
        return change(value) if "://" in value else value
    if isinstance(value, bytes):
        return os.fsencode(change(os.fsdecode(value))) if b"://" in value else value
    if isinstance(value, Spans):
        rows = value.rows()
        return value if (new := inner(rows)) == rows else Spans.of_bytes(new)
    if isinstance(value, Column):
        column = copy.copy(value)
        names: tuple[str, ...] = value.__slots__
        for name in names:
            setattr(column, name, inner(getattr(value, name)))
        return column
    if isinstance(value, np.ndarray) and value.dtype.kind in "OSU":
        items = inner(value.ravel().tolist())
        array = object_array(items) if value.dtype == object else np.array(items, value.dtype.kind)
        return array.reshape(value.shape)
    if isinstance(value, list):
        return list(map(inner, value))
    return rebuild(value, map(inner, children(value))) if is_nested(value) else value
