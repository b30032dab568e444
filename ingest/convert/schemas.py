"""Arrow types: naming, simplifying and merging them, and making data fit them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ingest.errors import InvalidArgumentError

_ALIASES = {"bytes": "binary", "text": "string", "date": "date32", "int": "int64"}
_PLAIN = {
    "large_string": pa.string(),
    "string_view": pa.string(),
    "large_binary": pa.binary(),
    "binary_view": pa.binary(),
}


def named_type(name: str) -> Any:
    try:
        return pa.type_for_alias(_ALIASES.get(name, name))
    except ValueError:
        raise InvalidArgumentError(
            f"--type does not know {name!r}; use one such as int64, uint8, float32, float64, bool, "
            "string, bytes, date or timestamp[s]"
        ) from None


def is_list(kind: Any) -> bool:
    return type(kind) in (pa.ListType, pa.LargeListType, pa.FixedSizeListType)


def is_text(kind: Any) -> bool:
    return bool(kind == pa.string())


def with_leaves(kind: Any, change: Callable[[Any], Any]) -> Any:
    """`kind` with `change` applied to each type in it that is no list or struct."""
    if pa.types.is_struct(kind):
        return pa.struct([(field.name, with_leaves(field.type, change)) for field in kind])
    if is_list(kind):
        return pa.list_(with_leaves(kind.value_type, change), getattr(kind, "list_size", -1))
    return change(kind)


def _leaf_types(kind: Any) -> list[Any]:
    children = [kind.field(index).type for index in range(kind.num_fields)]
    return [leaf for child in children for leaf in _leaf_types(child)] if children else [kind]


def plain_type(kind: Any) -> Any:
    """The type for these values without dictionaries, views, extensions, maps or wide offsets."""

    def plain(leaf: Any) -> Any:
        if pa.types.is_dictionary(leaf):
            return plain_type(leaf.value_type)
        if isinstance(leaf, pa.BaseExtensionType):
            return plain_type(leaf.storage_type)
        if pa.types.is_map(leaf):
            return plain_type(pa.list_(pa.struct([leaf.key_field, leaf.item_field])))
        if pa.types.is_fixed_size_binary(leaf):
            return pa.binary()
        return _PLAIN.get(str(leaf), leaf)

    # pyarrow miscounts nulls when it casts lists of them to a fixed size.
    has_nulls = pa.null() in _leaf_types(kind)
    return with_leaves(any_lengths(kind) if has_nulls else kind, plain)


def plain_schema(fields: Iterable[Any]) -> Any:
    return pa.schema([(field.name, plain_type(field.type)) for field in fields])


def merged(schemas: Iterable[Any], where: str = "the files") -> Any:
    """The schema that holds the columns of all `schemas`."""
    try:
        return pa.unify_schemas(list(schemas), promote_options="permissive")
    except pa.ArrowException as error:
        raise InvalidArgumentError(
            f"the columns of {where} do not agree: {error}; --columns leaves a column out"
        ) from None


def offsets_of(lists: Any) -> Any:
    """Where each list starts in `lists.flatten()`, and where the last one ends."""
    lengths = pc.list_value_length(lists).fill_null(0).cast(pa.int32())
    return pa.concat_arrays([pa.array([0], pa.int32()), pc.cumulative_sum_checked(lengths)])


def null_mask(array: Any) -> Any:
    return array.is_null() if array.null_count else None


def leaves(array: Any) -> Iterator[Any]:
    """The flat arrays of values in `array`."""
    if pa.types.is_struct(array.type):
        for child in array.flatten():
            yield from leaves(child)
    elif is_list(array.type):
        yield from leaves(array.flatten())
    else:
        yield array


def refuse_overflow(values: Any, were_infinite: Any) -> Any:
    """`values`, unless one of them has only become infinite by being made to fit."""
    if pc.and_not(pc.is_inf(values), were_infinite).true_count:
        raise pa.ArrowInvalid("a number is too large for it")
    return values


def checked_cast(array: Any, kind: Any) -> Any:
    """`array.cast(kind)`, with the checks and the conversions of times that Arrow lacks."""
    if is_text(array.type) and pa.types.is_duration(kind):
        return array.cast(pa.int64()).cast(kind)
    if is_text(array.type) and pa.types.is_time(kind):
        moments = pc.binary_join_element_wise("1970-01-01", array, " ")
        return moments.cast(pa.timestamp(kind.unit)).cast(kind)
    if pa.types.is_duration(array.type) and pa.types.is_time(kind):
        return array.cast(pa.int64()).cast(f"int{kind.bit_width}").view(kind)
    result = array.cast(kind)
    if pa.types.is_floating(array.type) and pa.types.is_floating(kind):
        return refuse_overflow(result, pc.is_inf(array))
    is_number = pa.types.is_integer(array.type) or pa.types.is_floating(array.type)
    if is_number and pa.types.is_boolean(kind) and not result.cast(array.type).equals(array):
        raise pa.ArrowInvalid("a number is neither 0 nor 1")
    return result


def _zipped(array: Any) -> Any:
    """Lists of structs for a struct of lists, which is how Examples hold them."""
    lists = [_zipped(it) if pa.types.is_struct(it.type) else it for it in array.flatten()]
    if not lists or not all(is_list(it.type) for it in lists):
        raise pa.ArrowInvalid(f"{array.type} is not a list")
    items = pa.StructArray.from_arrays(
        [it.flatten() for it in lists], [it.name for it in array.type]
    )
    return pa.ListArray.from_arrays(offsets_of(lists[0]), items, mask=null_mask(lists[0]))


def conformed(array: Any, kind: Any, cast: Callable[[Any, Any], Any] = checked_cast) -> Any:
    """`array` as `kind`. Missing fields are null, and `cast` converts the leaves."""
    if isinstance(array, pa.ExtensionArray):
        array = array.storage
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if pa.types.is_map(array.type):
        array = array.view(pa.list_(pa.struct([array.type.key_field, array.type.item_field])))
    if array.type == kind and cast is checked_cast:
        return array
    if array.null_count == len(array):
        return pa.nulls(len(array), kind)
    if pa.types.is_struct(kind) and pa.types.is_struct(array.type) and kind.num_fields:
        found = {
            field.name: child for field, child in zip(array.type, array.flatten(), strict=True)
        }
        absent = pa.nulls(len(array))
        children = [conformed(found.get(field.name, absent), field.type, cast) for field in kind]
        return pa.StructArray.from_arrays(children, fields=list(kind), mask=null_mask(array))
    if is_list(kind) and pa.types.is_struct(array.type):
        array = _zipped(array)
    if is_list(kind) and is_list(array.type):
        values = conformed(array.flatten(), kind.value_type, cast)
        lists = pa.ListArray.from_arrays(offsets_of(array), values, mask=null_mask(array))
        return lists.cast(kind) if pa.types.is_fixed_size_list(kind) else lists
    return cast(array, kind)


def conformed_batch(batch: Any, schema: Any, cast: Callable[[Any, Any], Any] = checked_cast) -> Any:
    """The columns of `schema` from `batch`, or an error that names the one that does not fit."""
    if batch.schema == schema and cast is checked_cast:
        return batch
    found = dict(zip(batch.schema.names, batch.columns, strict=True))
    absent = pa.nulls(len(batch))
    columns = []
    for field in schema:
        try:
            columns.append(conformed(found.get(field.name, absent), field.type, cast))
        except pa.ArrowException as error:
            raise InvalidArgumentError(
                f"column {field.name!r} does not fit {field.type}: {error}"
            ) from None
    return pa.RecordBatch.from_arrays(columns, schema=schema)


def are_equal(first: Any, second: Any) -> bool:
    """Like `equals`, but NaN is NaN, and -0.0 is not 0.0."""
    kind = first.type
    if kind != second.type or not first.is_valid().equals(second.is_valid()):
        return False
    if pa.types.is_struct(kind):
        return all(map(are_equal, first.flatten(), second.flatten()))
    if is_list(kind):
        same_lengths = offsets_of(first).equals(offsets_of(second))
        return bool(same_lengths) and are_equal(first.flatten(), second.flatten())
    if pa.types.is_floating(kind):
        ours, theirs = (array.drop_null().to_numpy() for array in (first, second))
        same = (ours == theirs) & (np.signbit(ours) == np.signbit(theirs))
        return bool((same | (np.isnan(ours) & np.isnan(theirs))).all())
    return bool(first.equals(second))


def any_lengths(kind: Any) -> Any:
    """`kind` without fixed sizes for its lists."""
    if pa.types.is_struct(kind):
        return pa.struct([(field.name, any_lengths(field.type)) for field in kind])
    return pa.list_(any_lengths(kind.value_type)) if is_list(kind) else kind
