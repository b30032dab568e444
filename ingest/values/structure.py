"""Nested tuples, namedtuples and dicts. Anything else is a leaf, lists and None included."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from itertools import chain, repeat
from operator import countOf
from typing import Any

from ingest.errors import InvalidArgumentError


def is_nested(value: Any) -> bool:
    return isinstance(value, (tuple, dict))


def children(value: Any) -> Iterable[Any]:
    return value.values() if isinstance(value, dict) else value


def rebuild(like: Any, items: Iterable[Any]) -> Any:
    """A container like `like` that holds `items`."""
    if isinstance(like, dict):
        return dict(zip(like, items, strict=True))
    return like._make(items) if hasattr(like, "_fields") else tuple(items)


def rebuild_rows(like: Any, columns: Sequence[Sequence[Any]]) -> list[Any]:
    """One container like `like` for each position in the equally long `columns`."""
    if isinstance(like, dict) and len(columns[0]) == 1:
        return [rebuild(like, chain.from_iterable(columns))]
    if isinstance(like, dict):
        # A copy has its keys in place, so filling it is quicker than building a dict.
        dicts = list(map(dict.copy, repeat(dict.fromkeys(like), len(columns[0]))))
        for key, column in zip(like, columns, strict=True):
            for row, value in zip(dicts, column, strict=True):
                row[key] = value
        return dicts
    rows = zip(*columns, strict=True)
    return list(map(like._make, rows)) if hasattr(like, "_fields") else list(rows)


def same_container(first: Any, second: Any) -> bool:
    """Whether two values have the same keys, fields or length, one level deep."""
    if isinstance(first, dict):
        return isinstance(second, dict) and first.keys() == second.keys()
    return (
        isinstance(second, tuple)
        and len(first) == len(second)
        and getattr(first, "_fields", None) == getattr(second, "_fields", None)
    )


def transpose(containers: Sequence[Any]) -> list[Sequence[Any]]:
    """For each child of the first container, that child of every container."""
    first = containers[0]
    is_dict = isinstance(first, dict)
    # Containers are nearly always alike, which shows without a Python call for each.
    layout: Callable[[Any], Any] = list if is_dict else len
    if countOf(map(type, containers), type(first)) < len(containers) or countOf(
        map(layout, containers), layout(first)
    ) < len(containers):
        for other in containers:
            if not same_container(first, other):
                raise InvalidArgumentError(
                    f"structures differ: {outline(first)} and {outline(other)}"
                )
        if is_dict:
            containers = [{key: other[key] for key in first} for other in containers]
    return list(zip(*(map(dict.values, containers) if is_dict else containers), strict=True))


def map_structure(function: Callable[..., Any], first: Any, *others: Any) -> Any:
    """Apply `function` to each leaf of `first`, with the matching parts of `others`."""
    if not is_nested(first):
        return function(first, *others)
    groups = transpose([first, *others]) if others else zip(children(first))
    return rebuild(first, [map_structure(function, *group) for group in groups])


def flatten(value: Any) -> list[Any]:
    """The leaves, with dicts in their own order."""
    if not is_nested(value):
        return [value]
    return [leaf for child in children(value) for leaf in flatten(child)]


def outline(value: Any) -> str:
    """The structure of `value`, for a message."""
    return repr(map_structure(lambda _: ..., value)).replace("Ellipsis", "_")


def call_with(function: Callable[..., Any], element: Any) -> Any:
    """Call a user's function as tf.data does: a plain tuple is unpacked, one level."""
    return function(*element) if type(element) is tuple else function(element)
