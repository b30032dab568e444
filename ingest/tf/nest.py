"""`tf.nest`. Unlike in an element, any sequence is a structure, and dicts go in order of key."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, MappingView, Sequence
from typing import Any

from ingest.tf.missing import missing_names
from ingest.values.structure import rebuild

__all__ = ["assert_same_structure", "flatten", "is_nested", "map_structure", "pack_sequence_as"]


def is_nested(seq: Any) -> bool:
    is_text = isinstance(seq, (str, bytes, bytearray, memoryview))
    return not is_text and isinstance(seq, (Sequence, Mapping, MappingView))


def flatten(structure: Any) -> list[Any]:
    """The leaves of `structure`. Ragged and sparse values are leaves."""
    if not is_nested(structure):
        return [structure]
    return [leaf for child in _children(structure) for leaf in flatten(child)]


def pack_sequence_as(structure: Any, flat_sequence: Sequence[Any]) -> Any:
    """`structure` with the items of `flat_sequence` for its leaves."""
    count = len(flatten(structure))
    if count != len(flat_sequence):
        raise ValueError(f"the structure has {count} leaves, but {len(flat_sequence)} were given")
    return _packed(structure, iter(flat_sequence))


def map_structure(func: Callable[..., Any], *structure: Any, check_types: bool = True) -> Any:
    """The first structure, with `func` of the leaves at each place of all of them."""
    if not structure:
        raise ValueError("map_structure needs at least one structure")
    for other in structure[1:]:
        assert_same_structure(structure[0], other, check_types)
    return _packed(structure[0], iter(list(map(func, *map(flatten, structure)))))


def assert_same_structure(nest1: Any, nest2: Any, check_types: bool = True) -> None:
    """Raise ValueError if the nesting differs, or TypeError if the kinds of container do."""
    if not is_nested(nest1) and not is_nested(nest2):
        return
    error: type[Exception] | None = None
    if is_nested(nest1) != is_nested(nest2):
        error = ValueError
    elif check_types and _kind(nest1) != _kind(nest2):
        error = TypeError
    elif len(nest1) != len(nest2) or (
        check_types and isinstance(nest1, Mapping) and nest1.keys() != nest2.keys()
    ):
        error = ValueError
    if error:
        raise error(f"the structures differ: {nest1!r:.200} and {nest2!r:.200}")
    for first, second in zip(_children(nest1), _children(nest2), strict=True):
        assert_same_structure(first, second, check_types)


def _kind(container: Any) -> Any:
    if hasattr(container, "_fields"):
        return type(container).__name__, container._fields
    return Mapping if isinstance(container, Mapping) else type(container)


def _children(container: Any) -> Iterable[Any]:
    is_mapping = isinstance(container, Mapping)
    return [container[key] for key in sorted(container)] if is_mapping else container


def _packed(like: Any, leaves: Iterator[Any]) -> Any:
    if not is_nested(like):
        return next(leaves)
    items = [_packed(child, leaves) for child in _children(like)]
    kind: Any = type(like)
    if isinstance(like, tuple):
        return rebuild(like, items)
    if not isinstance(like, Mapping):
        return items if isinstance(like, (range, MappingView)) else kind(items)
    by_key = dict(zip(sorted(like), items, strict=True))
    factory = [like.default_factory] if isinstance(like, defaultdict) else []
    return kind(*factory, {key: by_key[key] for key in like})


__getattr__ = missing_names(__name__)
