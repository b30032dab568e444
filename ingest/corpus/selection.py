"""What `split` and `columns` choose."""

from __future__ import annotations

import difflib
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from ingest.corpus.shards import ShardRange
from ingest.errors import InvalidArgumentError
from ingest.formats.logical import Group, Path, feature_name

_SPLIT = re.compile(r"(?P<name>[^][\s]*)\s*(?P<slices>(\[[^][]*\])*)")
_BOUND = re.compile(r"(?P<number>-?\d[\d_]*(\.\d+)?)\s*(?P<unit>%|shard)?")


def choose_ranges(split: str, ranges_of: Callable[[str], list[ShardRange]]) -> list[ShardRange]:
    """The records that a split such as "train[:90%]+test" stands for."""
    chosen = []
    for term in terms_of(split):
        match = _SPLIT.fullmatch(term.strip())
        if not match:
            raise _bad_split(split)
        ranges = ranges_of(match["name"])
        for text in re.findall(r"\[([^]]*)\]", match["slices"]):
            ranges = _cut(ranges, *_bounds(text, ranges, split))
        chosen += ranges
    return chosen


def terms_of(split: str) -> list[str]:
    if not isinstance(split, str):
        raise TypeError(f"split must be one string, not {split!r}; call read once for each split")
    return split.split("+")


def _bad_split(split: str) -> InvalidArgumentError:
    return InvalidArgumentError(
        f"cannot make sense of the split {split!r}; examples are 'train', 'train[:90%]', "
        "'train[100:200]', 'train[:4shard]' and 'train+test'"
    )


def _bounds(text: str, ranges: list[ShardRange], split: str) -> tuple[int, int]:
    counts = [part.stop - part.start for part in ranges]
    total = sum(counts)
    if single := re.fullmatch(r"\s*(\d+)shard\s*", text):
        text = f"{single[1]}shard:{int(single[1]) + 1}shard"
    if text.count(":") != 1:
        raise _bad_split(split)
    ends: list[int | None] = []
    for bound in map(str.strip, text.split(":")):
        match = _BOUND.fullmatch(bound)
        if not bound:
            ends.append(None)
        elif not match or ("." in bound and match["unit"] != "%"):
            raise _bad_split(split)
        elif match["unit"] == "%":
            percent = float(match["number"])
            if abs(percent) > 100:
                raise _bad_split(split)
            ends.append(round(percent * total / 100) + total * (percent < 0))
        else:
            number = int(match["number"])
            if match["unit"] and abs(number) > len(counts):
                raise InvalidArgumentError(
                    f"the split {split!r} reaches past its {len(counts):,} shards"
                )
            ends.append(sum(counts[:number]) if match["unit"] else number)
    if any(abs(end or 0) > total for end in ends):
        raise InvalidArgumentError(f"the split {split!r} reaches past its {total:,} records")
    start, stop, _ = slice(*ends).indices(total)
    return start, stop


def _cut(ranges: list[ShardRange], start: int, stop: int) -> list[ShardRange]:
    kept, before = [], 0
    for part in ranges:
        count = part.stop - part.start
        first, last = max(start - before, 0), min(stop - before, count)
        if first < last:
            kept.append(part._replace(start=part.start + first, stop=part.start + last))
        before += count
    return kept


def choose_columns(schema: Any, columns: Iterable[str] | str | None) -> Any:
    """The Group with only these leaves and groups, named as in "steps/action"."""
    if columns is None:
        return schema
    wanted = [columns] if isinstance(columns, str) else list(columns)
    if not isinstance(schema, Group):
        raise InvalidArgumentError("these elements have no columns to choose from")
    if not wanted:
        raise InvalidArgumentError("columns must name at least one column")
    names = _names(schema, ())
    for column in wanted:
        if not any(_selects(column, name) for name in names):
            near = difflib.get_close_matches(str(column), names, 20, 0)
            raise InvalidArgumentError(f"there is no column {column!r}; the nearest are {near}")
    return _pruned(schema, wanted, ())


def _selects(column: str, name: str) -> bool:
    return f"{name}/".startswith(f"{column}/")


def _names(group: Group, path: Path) -> list[str]:
    names = []
    for key, child in zip(group.keys, group.children, strict=True):
        names.append(feature_name((*path, key)))
        names += _names(child, (*path, key)) if isinstance(child, Group) else []
    return names


def _pruned(group: Group, wanted: list[str], path: Path) -> Group:
    kept: dict[Any, Any] = {}
    for key, child in zip(group.keys, group.children, strict=True):
        if any(_selects(column, feature_name((*path, key))) for column in wanted):
            kept[key] = child
        elif isinstance(child, Group) and (part := _pruned(child, wanted, (*path, key))).keys:
            kept[key] = part
    return replace(group, keys=tuple(kept), children=tuple(kept.values()))
