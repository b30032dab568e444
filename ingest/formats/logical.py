"""The logical schema: what elements were before they became Examples."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from ingest.errors import InvalidArgumentError
from ingest.formats.floats import Float64Option, Misfits, mode_of
from ingest.values.columns import Layout

# Lists of objects that are all empty, or hold only None, are UNTYPED.
STR, BYTES, UNTYPED = "str", "bytes", "object"
# What an Example cannot say about a column is in features named after it.
SHAPE, LENGTHS, NULLS, INDICES, PRESENT = "#shape", "#lengths", "#nulls", "#indices", "#present"
_LAYOUTS = ("dense", "ragged", "ragged32", "sparse")


@dataclass(frozen=True)
class Field:
    """One leaf of an element.

    `dtype` is "str", "bytes", a NumPy name, or None if there were only Nones. `shape` has None
    where sizes differ. A RaggedTensor has a `ragged_rank`. `layout` says what a batch is, and
    is "sparse" for a SparseTensor, which is `indexed` if it is more than a list. `float64` says
    how such values were stored: "binary", "decimal", "narrowed" or "raw". `wrapped` marks uint64
    values of 2**63 or more, whose bits are stored as a negative int64.
    """

    dtype: str | None = None
    shape: tuple[int | None, ...] = ()
    ragged_rank: int = 0
    layout: Layout = "dense"
    indexed: bool = False
    nullable: bool = False
    null_items: bool = False
    float64: str | None = None
    wrapped: bool = False
    # These two matter only while writing. An empty list has a dtype, but did not choose it.
    misfits: Misfits = Misfits()  # noqa: RUF009
    empty: bool = False

    def __str__(self) -> str:
        kind = "sparse " if self.layout == "sparse" else "ragged " * bool(self.ragged_rank)
        return f"{kind}{self.dtype} of shape {self.shape}" if self.shape else f"{self.dtype}"


@dataclass(frozen=True)
class Group:
    """A "dict", "tuple" or "namedtuple". A namedtuple's `name` is its module and class."""

    container: str
    keys: tuple[str | int, ...]
    children: tuple[Schema, ...]
    name: tuple[str, ...] = ()
    nullable: bool = False

    def __str__(self) -> str:
        return f"a {self.container} with the keys {list(self.keys)}"

    @property
    def fields(self) -> dict[str, Field]:
        """The leaves, by the names of their features."""
        return dict(leaves(self))


Schema: TypeAlias = Field | Group
Path: TypeAlias = tuple[str | int, ...]


@functools.lru_cache(4096)
def feature_name(path: Path) -> str:
    return "/".join(map(str, path)) if path else "value"


def leaves(schema: Schema, path: Path = ()) -> Iterator[tuple[str, Field]]:
    if isinstance(schema, Field):
        yield feature_name(path), schema
    else:
        for key, child in zip(schema.keys, schema.children, strict=True):
            yield from leaves(child, (*path, key))


def merge(first: Schema, second: Schema, path: Path = ()) -> Schema:
    """The schema that covers both. Raises if their elements cannot share a corpus."""
    if first == second:
        return first
    for known, other in (first, second), (second, first):
        if isinstance(other, Field) and other.dtype is None and (path or isinstance(known, Field)):
            return replace(known, nullable=True)
    merged: Schema | None = None
    if isinstance(first, Field) and isinstance(second, Field):
        merged = _merge_fields(first, second)
    elif isinstance(first, Group) and isinstance(second, Group):
        merged = _merge_groups(first, second, path)
    if merged is None:
        raise mismatch(path, str(first), str(second))
    return replace(merged, nullable=first.nullable or second.nullable)


def mismatch(path: Path, first: str, second: str) -> InvalidArgumentError:
    what = f"column {feature_name(path)!r} is" if path else "the elements are"
    return InvalidArgumentError(
        f"{what} first {first} and then {second}; give every element the same keys, dtypes and "
        "ranks, with None for a missing value"
    )


def _merge_groups(first: Group, second: Group, path: Path) -> Group | None:
    if first.container != second.container or set(first.keys) != set(second.keys):
        return None
    theirs = dict(zip(second.keys, second.children, strict=True))
    pairs = zip(first.keys, first.children, strict=True)
    return replace(
        first, children=tuple(merge(child, theirs[key], (*path, key)) for key, child in pairs)
    )


def _merge_fields(first: Field, second: Field) -> Field | None:
    forms = {(len(it.shape), it.ragged_rank, it.layout == "sparse") for it in (first, second)}
    typed, other = (second, first) if _is_kindless(first) else (first, second)
    if len(forms) > 1 or (typed.dtype != other.dtype and not _is_kindless(other)):
        return None
    misfits = first.misfits.merged(second.misfits)
    return replace(
        typed,
        shape=tuple(a if a == b else None for a, b in zip(first.shape, second.shape, strict=True)),
        layout=second.layout if first.layout == "dense" else first.layout,
        indexed=first.indexed or second.indexed,
        null_items=first.null_items or second.null_items,
        float64=typed.float64 if typed.float64 in (None, "raw") else misfits.restoration,
        wrapped=first.wrapped or second.wrapped,
        misfits=misfits,
        empty=first.empty and second.empty,
    )


def _is_kindless(field: Field) -> bool:
    """Whether all its lists are stored with no kind, and so suit every dtype."""
    return field.empty and field.dtype in ("float64", UNTYPED)


def check_plain_integers(name: str, field: Field) -> None:
    """Raise if only a manifest could tell what the column's integers mean."""
    if field.wrapped:
        raise InvalidArgumentError(
            f"column {name!r} holds uint64 values of 2**63 or more, which an Example's int64 would "
            "turn negative; write a directory, whose manifest restores them, or cast the column"
        )


def check_precision(schema: Schema, float64: Float64Option) -> None:
    for name, field in leaves(schema):
        if field.float64 == "narrowed" and mode_of(float64, name) == "error":
            field.misfits.require_none(name)


def to_json(schema: Schema, *, mergeable: bool = False) -> dict[str, Any]:
    """Plain data, without defaults. Only a `mergeable` form holds values from the data."""
    if isinstance(schema, Group):
        children = [
            {"key": key, **to_json(child, mergeable=mergeable)}
            for key, child in zip(schema.keys, schema.children, strict=True)
        ]
        extras = {"name": list(schema.name), "nullable": schema.nullable}
        return {schema.container: children, **{key: it for key, it in extras.items() if it}}
    shown = schema if mergeable else replace(schema, misfits=Misfits(), empty=False)
    given = {name: it for name, it in vars(shown).items() if it != getattr(Field, name)}
    return {"dtype": schema.dtype, **given, "shape": list(schema.shape)}


def from_json(data: dict[str, Any]) -> Schema:
    """Raises ValueError, TypeError or LookupError if `data` is not a schema."""
    for container in "dict", "tuple", "namedtuple":
        if container in data:
            keys = tuple(child["key"] for child in data[container])
            if len(set(keys)) < len(keys):
                raise ValueError("a key is repeated")
            children = tuple(map(from_json, data[container]))
            name = tuple(data.get("name", ()))
            return Group(container, keys, children, name, bool(data.get("nullable")))
    given = {name: value for name, value in data.items() if name != "key"}
    given |= {"shape": tuple(data["shape"]), "misfits": Misfits(*data.get("misfits", ()))}
    field = Field(**given)
    is_sound = (
        (field.dtype in (None, STR, BYTES, UNTYPED) or np.dtype(field.dtype).kind in "biufcmM")
        and all(size is None or (type(size) is int and size >= 0) for size in field.shape)
        and 0 <= field.ragged_rank < max(len(field.shape), 1)
        and field.layout in _LAYOUTS
        and field.float64 in (None, "binary", "decimal", "narrowed", "raw")
    )
    if not is_sound:
        raise ValueError(f"not a field: {data}")
    return field
