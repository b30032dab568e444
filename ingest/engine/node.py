"""Plans: immutable trees of nodes, and the readers that nodes open."""

from __future__ import annotations

import functools
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Self, TypeAlias

from ingest.engine.context import Context
from ingest.errors import InvalidArgumentError
from ingest.values.abstract import Abstract
from ingest.values.columns import Column

INFINITE, UNKNOWN = -1, -2
# The demand of a consumer that reads to the end.
UNLIMITED = 1 << 62
# Field metadata. A tuning field changes no result; a hidden one is never shown or stored.
TUNING = {"role": "tuning"}
HIDDEN = {"role": "hidden"}

# Finds the spec of a node's elements by reading one.
Learn: TypeAlias = Callable[["Node"], Any]


def is_unlimited(demand: int) -> bool:
    """Operators subtract what they hold from a demand, so UNLIMITED arrives a little smaller."""
    return demand > UNLIMITED // 2


def expanding_demand(demand: int) -> int:
    """The demand on an input of which one element may meet any demand that has a limit."""
    return UNLIMITED if is_unlimited(demand) else 1


class Reader(ABC):
    """One traversal of a node. Only a Cursor calls it."""

    @abstractmethod
    def read(self, demand: int) -> Column | None:
        """The next chunk, which may be empty, or None at the end.

        The consumer may stop after `demand` more rows, so user code runs for no more than that.
        An error stands in the stream like an element: the next call goes on after it.
        """

    def start(self) -> None:  # noqa: B027
        """Begin in the background, if this reader can, before anything is asked for."""

    def is_ready_for_next(self) -> bool:
        """Whether the reader that is to follow this one would gain from a `start` now."""
        return False

    @abstractmethod
    def state(self) -> Any:
        """Plain data and columns from which `open` goes on. Cheap, and never changed later."""

    @abstractmethod
    def close(self) -> None: ...


@functools.cache
def _field_names(kind: Any) -> list[str]:
    return [field.name for field in fields(kind)]


@dataclass(frozen=True, eq=False, repr=False)
class Node(Abstract):
    """An operator with its parameters. Fields that hold a node or a tuple of nodes are inputs."""

    # Whether the order of the elements is fixed from here on, whatever the inputs do.
    freezes_order: ClassVar[bool] = False

    @abstractmethod
    def open(self, context: Context, state: Any) -> Reader:
        """Start a traversal, or go on from a reader's `state()`."""

    def spec(self, learn: Learn) -> Any:
        return learn(self)

    def cardinality(self) -> int:
        return UNKNOWN

    def simplify(self) -> Node | None:
        """A faster node with the same results and the same saved state, if there is one."""
        return None

    def recall(self, context: Context, notes: Any) -> None:
        """Called as an iterator starts, with the `notes` of a saved state or None."""

    def notes(self, context: Context) -> Any:
        """Plain data that a saved state keeps for this node, whether or not that is open."""
        return None

    def spend_epochs(self, context: Context) -> None:
        """Use up the epochs that opening this node would."""
        for node in self.inputs:
            node.spend_epochs(context)

    @functools.cached_property
    def _input_fields(self) -> dict[str, Any]:
        found = {}
        for name in _field_names(type(self)):
            value = getattr(self, name)
            if isinstance(value[0] if type(value) is tuple and value else value, Node):
                found[name] = value
        return found

    @property
    def inputs(self) -> list[Node]:
        groups = self._input_fields.values()
        return [node for group in groups for node in (group if type(group) is tuple else [group])]

    def parameters(self, *, tuning: bool) -> dict[str, Any]:
        """The fields that are neither inputs nor hidden."""
        roles = (None, "tuning") if tuning else (None,)
        return {
            field.name: getattr(self, field.name)
            for field in fields(self)
            if field.name not in self._input_fields and field.metadata.get("role") in roles
        }

    def map_inputs(self, change: Callable[[Node], Node]) -> Self:
        """This node over changed inputs, or itself if none changed."""
        changes: dict[str, Any] = {}
        for name, old in self._input_fields.items():
            new = tuple(map(change, old)) if type(old) is tuple else change(old)
            if new != old:
                changes[name] = new
        return replace(self, **changes) if changes else self

    def walk(self) -> Iterator[Node]:
        """Every node of the plan, inputs first."""
        for node in self.inputs:
            yield from node.walk()
        yield self


@dataclass(frozen=True, eq=False, repr=False)
class Unary(Node):
    """A node with one input, whose spec it has unless it says otherwise."""

    input: Node

    def spec(self, learn: Learn) -> Any:
        return self.input.spec(learn)


class Planned:
    """What the engine knows of a Dataset."""

    _plan: Node


def plan_of(dataset: Any, what: str) -> Node:
    if not isinstance(dataset, Planned):
        raise TypeError(f"{what} must be a Dataset, not {type(dataset).__name__}")
    return dataset._plan


def check_count(name: str, value: Any, least: int | None = 1, also: tuple[Any, ...] = ()) -> Any:
    """`value` as an int of at least `least`, unless it is one of `also`."""
    for other in also:
        if value is other or (other is not None and value == other):
            return value if value is None else int(value)
    try:
        count = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r}") from None
    if least is not None and count < least:
        raise InvalidArgumentError(f"{name} must be at least {least}, not {count}")
    return count
