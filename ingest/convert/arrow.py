"""Chunks to and from Arrow, a whole column at a time."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa

from ingest.convert.schemas import any_lengths, conformed, is_list, is_text, offsets_of, plain_type
from ingest.errors import InvalidArgumentError
from ingest.values.columns import Column, Dense, Lists, Objects, Struct, unstack
from ingest.values.composite import RaggedTensor, splits_of
from ingest.values.dtypes import Array
from ingest.values.logical import Nullable, Text
from ingest.values.spans import Spans


def to_batch(chunk: Column, nat_is_null: bool = True) -> Any:
    """A RecordBatch for a chunk of dicts or tuples. Other elements become the column "value"."""
    array = to_arrow(chunk, nat_is_null)
    if pa.types.is_struct(array.type):
        return pa.RecordBatch.from_struct_array(array)
    return pa.RecordBatch.from_arrays([array], ["value"])


def from_batch(batch: Any) -> Struct:
    """A chunk of dicts for a RecordBatch or a Table."""
    columns = []
    for name, array in zip(batch.schema.names, batch.columns, strict=True):
        whole = array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
        try:
            columns.append(from_arrow(conformed(whole, plain_type(whole.type))))
        except InvalidArgumentError as error:
            raise InvalidArgumentError(f"column {name!r}: {error}") from None
    return Struct(dict.fromkeys(batch.schema.names), columns, len(batch))


def to_arrow(column: Column, nat_is_null: bool = True) -> Any:
    """NumPy's NaT is the time -2**63, which is a value like any other if it came from Arrow."""
    if isinstance(column, Dense):
        return from_numpy(column.array, nat_is_null)
    if isinstance(column, Text):
        return to_arrow(column.spans).view(pa.string())
    if isinstance(column, Spans):
        buffers = [None, _offsets(splits_of(column.lengths)).buffers()[1]]
        data = pa.py_buffer(column.packed()[0])
        return pa.Array.from_buffers(pa.binary(), len(column), [*buffers, data])
    if isinstance(column, Nullable):
        values = to_arrow(column.values, nat_is_null)
        if len(values) == len(column):
            return values
        return values.take(pa.array(np.cumsum(column.valid) - 1, mask=~column.valid))
    if isinstance(column, Lists):
        return pa.ListArray.from_arrays(
            _offsets(column.splits), to_arrow(column.values, nat_is_null)
        )
    if isinstance(column, Struct):
        like = column.like
        names = like if isinstance(like, dict) else getattr(like, "_fields", range(len(like)))
        if not names:
            return pa.repeat(pa.scalar({}, pa.struct([])), len(column))
        members = [to_arrow(member, nat_is_null) for member in column.columns]
        return pa.StructArray.from_arrays(members, map(str, names))
    return _from_objects(column.rows(), nat_is_null)


def _from_objects(items: list[Any], nat_is_null: bool) -> Any:
    """For elements that no column holds, such as arrays whose shapes differ in several axes."""
    if items and all(isinstance(item, (np.ndarray, RaggedTensor)) for item in items):
        parts = [to_arrow(unstack(item), nat_is_null) for item in items]
        kind = any_lengths(parts[0].type)
        values = pa.concat_arrays([conformed(part, kind) for part in parts])
        return pa.ListArray.from_arrays(_offsets(splits_of(list(map(len, parts)))), values)
    stacked = Objects(items).stackable()
    if not isinstance(stacked, Objects):
        return to_arrow(stacked, nat_is_null)
    if any(item is not None for item in items):
        raise InvalidArgumentError("a table cannot hold a SparseTensor")
    return pa.nulls(len(items))


def _offsets(splits: Array) -> Any:
    if splits[-1] >= 2**31:
        raise InvalidArgumentError("a column of one chunk is over Arrow's limit of 2 GiB")
    return pa.array(splits.astype(np.int32))


def from_numpy(array: Array, nat_is_null: bool = True) -> Any:
    """The rows of `array`. Each further axis becomes a list of fixed size."""
    # Arrow would cut NumPy's own strings at their first NUL.
    wanted = object if array.dtype.kind in "SU" else array.dtype.newbyteorder("=")
    flat = array.astype(wanted, copy=False).ravel()
    if flat.dtype.kind in "iuf":  # `pa.array` would give up the GIL for each column
        kind = pa.from_numpy_dtype(flat.dtype)
        values = pa.Array.from_buffers(kind, len(flat), [None, pa.py_buffer(flat)])
    else:
        values = pa.array(flat)
    if array.dtype.kind in "mM" and not nat_is_null:
        values = pa.Array.from_buffers(values.type, len(values), [None, values.buffers()[1]])
    for axis in reversed(range(1, array.ndim)):
        kind, count = pa.list_(values.type, array.shape[axis]), int(np.prod(array.shape[:axis]))
        values = pa.Array.from_buffers(kind, count, [None], children=[values])
    return values


def from_arrow(array: Any) -> Column:
    """The column for an array of a `plain_type`. It borrows the array's memory."""
    kind = array.type
    if pa.types.is_null(kind):
        return Nullable(Objects([]), np.zeros(len(array), bool))
    if array.null_count:
        valid = array.is_valid()
        return Nullable(from_arrow(array.filter(valid)), valid.to_numpy(zero_copy_only=False))
    if is_text(kind) or pa.types.is_decimal(kind):
        return Text(spans_of(array.cast(pa.string())))
    if pa.types.is_binary(kind):
        return spans_of(array)
    if pa.types.is_struct(kind):
        names = dict.fromkeys(field.name for field in kind)
        return Struct(names, list(map(from_arrow, array.flatten())), len(array))
    if is_list(kind):
        return _from_lists(array)
    if pa.types.is_time(kind):
        array = array.cast(f"int{kind.bit_width}").cast(pa.int64()).cast(pa.duration(kind.unit))
    if not pa.types.is_primitive(kind) or pa.types.is_interval(kind):
        raise InvalidArgumentError(f"an Example cannot hold {kind}; --columns leaves it out")
    return Dense(array.to_numpy(zero_copy_only=False))


def _from_lists(array: Any) -> Column:
    flat = array.flatten()
    if pa.types.is_null(flat.type):
        flat = flat.cast(pa.int64())  # lists without a value still need a kind
    values = from_arrow(flat)
    is_fixed = pa.types.is_fixed_size_list(array.type)
    if is_fixed and isinstance(values, Dense):
        rows = values.array
        return Dense(rows.reshape(len(array), array.type.list_size, *rows.shape[1:]))
    return Lists(values, offsets_of(array).to_numpy().astype(np.int64), "ragged")


def string_parts(strings: Any) -> tuple[Array, Array]:
    """The bytes of a string or binary array end to end, and where each value starts in them."""
    _, offsets, data = strings.buffers()
    if not len(strings):
        return np.empty(0, np.uint8), np.zeros(1, np.int64)
    bounds = np.frombuffer(offsets, np.int32, len(strings) + 1, 4 * strings.offset)
    content = np.frombuffer(data or b"", np.uint8)[bounds[0] : bounds[-1]]
    return content, (bounds - bounds[0]).astype(np.int64)


def spans_of(strings: Any) -> Spans:
    data, splits = string_parts(strings)
    return Spans.of_packed(data, np.diff(splits))
