"""Learning a spec that only user code knows."""

from __future__ import annotations

from typing import Any
from weakref import WeakKeyDictionary

from ingest.engine.context import Context
from ingest.engine.node import Node
from ingest.engine.traversal import Traversal
from ingest.errors import FailedPreconditionError
from ingest.values.specs import spec_of, without_sizes

_learned: WeakKeyDictionary[Node, Any] = WeakKeyDictionary()


def first_element(plan: Node) -> Any:
    """The first element of `plan`, read without using up an epoch or filling a cache."""
    traversal = Traversal(plan, Context(probing=True), None)
    try:
        chunk = traversal.cursor.read(1, at_most=1)
    finally:
        traversal.close()
    if chunk is None:
        raise FailedPreconditionError(
            "the element spec is learned from an element, but there is none"
        )
    return chunk.rows()[0]


def learn_spec(plan: Node) -> Any:
    """The structure, dtypes and ranks of the first element. Other elements' sizes may differ."""
    if plan not in _learned:
        _learned[plan] = without_sizes(spec_of(first_element(plan), learn_spec))
    return _learned[plan]


class _NotKnown(Exception):
    pass


def known_spec(plan: Node, *, learned: bool = False) -> Any:
    """The spec if no element has to be read for it, or else None.

    With `learned`, what earlier probes found counts too. A node whose `spec` reads storage says so
    with a true `spec_reads`.
    """
    if any(getattr(node, "spec_reads", False) for node in plan.walk()):
        return None

    def recall(node: Node) -> Any:
        if not learned or node not in _learned:
            raise _NotKnown
        return _learned[node]

    try:
        return plan.spec(recall)
    except _NotKnown:
        return None
