"""Ray's tensor columns, which its batches give as one array, to and from plain Arrow lists."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import pyarrow as pa
from ray.data.block import BlockAccessor
from ray.data.extensions import ArrowTensorArray

from ingest.convert.arrow import from_numpy, to_arrow
from ingest.convert.schemas import leaves, with_leaves
from ingest.errors import InvalidArgumentError
from ingest.values.columns import Objects


def with_tensors(batch: Any, shapes: Mapping[str, tuple[int, ...]]) -> Any:
    """A table of `batch`, in which the lists of numbers that have `shapes` are tensors."""
    table = pa.Table.from_batches([batch])
    for index, name in enumerate(table.column_names if shapes else ()):
        if name in shapes:
            (values,) = leaves(batch.column(index))
            rows = values.to_numpy(zero_copy_only=False).reshape(len(batch), *shapes[name])
            table = table.set_column(index, name, ArrowTensorArray.from_numpy(rows))
    return table


def without_tensors(block: Any) -> Any:
    """A table of `block` with no column whose storage alone would lose shapes or be a pickle."""
    table = BlockAccessor.for_block(block).to_arrow()
    for index, field in enumerate(table.schema):
        if not _is_opaque(field.type):
            with_leaves(field.type, lambda leaf, name=field.name: _plain_leaf(name, leaf))  # type: ignore[misc]
            continue
        if table.column(index).null_count:
            raise InvalidArgumentError(f"column {field.name!r} has null tensors; fill them in")
        rows = BlockAccessor.for_block(table).to_numpy(field.name)
        try:
            lists = to_arrow(Objects(list(rows))) if rows.dtype == object else from_numpy(rows)
        except (ValueError, TypeError, pa.ArrowException):
            raise InvalidArgumentError(
                f"column {field.name!r} holds Python objects, which an Example cannot; turn them "
                "into numbers, text or bytes"
            ) from None
        table = table.set_column(index, field.name, lists)
    return table


def _is_opaque(kind: Any) -> bool:
    name = getattr(kind, "extension_name", "")
    return name.startswith("ray.") or name.endswith("_tensor")


def _plain_leaf(column: str, kind: Any) -> Any:
    if _is_opaque(kind):
        raise InvalidArgumentError(
            f"column {column!r} has tensors or Python objects inside it; give each its own column"
        )
    return kind
