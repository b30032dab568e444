"""Columns: many elements held together. A chunk is one column, and is never changed."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Sequence
from itertools import chain, pairwise
from typing import Any, Literal, Self

import numpy as np

from ingest import kernels
from ingest.errors import InvalidArgumentError
from ingest.values import structure
from ingest.values.abstract import Abstract
from ingest.values.composite import RaggedTensor, SparseTensor, splits_of
from ingest.values.dtypes import STRING, Array, dtype_name, object_array
from ingest.values.elements import copy_element, element_bytes, with_own_cells

_ARRAY_OBJECT_BYTES = 100


def address_of(array: Array) -> int:
    return int(array.ctypes.data)


class Column(Abstract):
    """Operators move elements with these methods and the functions below, and nothing else."""

    __slots__ = ()

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    @abstractmethod
    def nbytes(self) -> int:
        """About how much memory the elements take."""

    @abstractmethod
    def slice(self, start: int, stop: int) -> Column: ...

    @abstractmethod
    def take(self, indices: Array) -> Column: ...

    @abstractmethod
    def join(self, parts: Sequence[Self]) -> Column | None:
        """Concatenate `parts`, this column among them, or None if their layouts differ."""

    @abstractmethod
    def detach(self) -> Column:
        """The same elements, keeping no larger buffer alive."""

    @abstractmethod
    def shared(self) -> Column:
        """The same elements, to be handed out more than once: each time gives new arrays."""

    @abstractmethod
    def rows(self) -> list[Any]:
        """The elements, as user code gets them."""

    @abstractmethod
    def batches(self, splits: Array) -> list[Any]:
        """The rows between each two `splits` as one element. The column must be `stackable`."""

    def take_ranges(self, starts: Array, lengths: Array) -> Column:
        splits = splits_of(lengths)
        return self.take(np.repeat(starts - splits[:-1], lengths) + np.arange(splits[-1]))

    def stackable(self) -> Column:
        """The same elements in a column that `batches` works on. Raises if there is none."""
        return self

    def handout_bytes(self, pieces: int) -> int:
        """About how much is allocated to hand the column out as this many elements."""
        return pieces * _ARRAY_OBJECT_BYTES

    def stack(self) -> Any:
        """All the rows as one batch."""
        return self.stackable().batches(np.array([0, len(self)]))[0]


def cut(array: Array, splits: Array) -> list[Any]:
    """Views of `array` between each two of `splits`."""
    if len(splits) == 2:
        return [array]
    bounds = splits.tolist()
    size = bounds[1] if len(bounds) > 8 else 0
    if size and bounds == list(range(0, len(array) + 1, size)):
        return list(array.reshape(len(bounds) - 1, size, *array.shape[1:]))
    return [array[start:stop] for start, stop in pairwise(bounds)]


class Dense(Column):
    """Elements of one shape and dtype, along the first axis. A read-only array is shared."""

    __slots__ = ("array",)

    def __init__(self, array: Array) -> None:
        self.array = array

    def __len__(self) -> int:
        return len(self.array)

    @property
    def nbytes(self) -> int:
        return element_bytes(self.array) if self.array.dtype.hasobject else self.array.nbytes

    def slice(self, start: int, stop: int) -> Dense:
        return Dense(self.array[start:stop])

    def take(self, indices: Array) -> Dense:
        return Dense(self.array.take(indices, 0))

    def take_ranges(self, starts: Array, lengths: Array) -> Column:
        array = self.array
        if array.dtype.hasobject or not array.flags.c_contiguous or not array.size:
            return super().take_ranges(starts, lengths)
        row_bytes = array.nbytes // len(array)
        table = np.column_stack([address_of(array) + starts * row_bytes, lengths * row_bytes])
        taken = np.empty((lengths.sum(), *array.shape[1:]), array.dtype)
        kernels.spans.pack(table, address_of(taken))
        return Dense(taken)

    def join(self, parts: Sequence[Dense]) -> Dense | None:
        arrays = [part.array for part in parts]
        try:
            return Dense(np.concatenate(arrays, casting="no"))
        except (TypeError, ValueError):
            return None

    def detach(self) -> Dense:
        # What is shared is kept alive by its source anyway.
        is_view = self.array.base is not None and self.array.flags.writeable
        return Dense(self.array.copy()) if is_view else self

    def shared(self) -> Dense:
        view = self.array.view()
        view.flags.writeable = False
        return Dense(view)

    def rows(self) -> list[Any]:
        array = with_own_cells(self.array)
        if array.ndim > 1:
            # Copies, or one element that the user keeps would keep its whole chunk.
            return [row.copy() for row in array]
        return array.tolist() if array.dtype == STRING else list(array)

    def batches(self, splits: Array) -> list[Any]:
        return cut(with_own_cells(self._writable()), splits)

    def handout_bytes(self, pieces: int) -> int:
        copied = 0 if self.array.flags.writeable else self.array.nbytes
        return copied + pieces * _ARRAY_OBJECT_BYTES

    def _writable(self) -> Array:
        return self.array if self.array.flags.writeable else self.array.copy()


class Struct(Column):
    """Tuples, namedtuples or dicts, as a column for each child. `like` gives keys and type."""

    __slots__ = ("columns", "length", "like")

    def __init__(self, like: Any, columns: Sequence[Column], length: int) -> None:
        self.like, self.columns, self.length = like, columns, length

    @classmethod
    def of(cls, columns: Any, length: int) -> Column:
        """The column for a nested structure of columns."""
        if not structure.is_nested(columns):
            return columns  # type: ignore[no-any-return]
        parts = [cls.of(child, length) for child in structure.children(columns)]
        return cls(structure.rebuild(columns, [None] * len(parts)), parts, length)

    def __len__(self) -> int:
        return self.length

    @property
    def nbytes(self) -> int:
        return sum([column.nbytes for column in self.columns])

    def slice(self, start: int, stop: int) -> Struct:
        return self._each(lambda column: column.slice(start, stop), stop - start)

    def take(self, indices: Array) -> Struct:
        return self._each(lambda column: column.take(indices), len(indices))

    def take_ranges(self, starts: Array, lengths: Array) -> Struct:
        return self._each(lambda column: column.take_ranges(starts, lengths), int(lengths.sum()))

    def join(self, parts: Sequence[Struct]) -> Struct | None:
        like = self.like
        for part in parts:
            if part.like is not like and not (
                structure.same_container(like, part.like) and list(like) == list(part.like)
            ):
                return None
        groups = zip(*[part.columns for part in parts], strict=True)
        return Struct(like, [concat(group) for group in groups], sum(map(len, parts)))

    def detach(self) -> Struct:
        return self._each(lambda column: column.detach(), self.length)

    def shared(self) -> Struct:
        return self._each(lambda column: column.shared(), self.length)

    def stackable(self) -> Struct:
        return self._each(lambda column: column.stackable(), self.length)

    def rows(self) -> list[Any]:
        return self._zip([column.rows() for column in self.columns], self.length)

    def batches(self, splits: Array) -> list[Any]:
        return self._zip([column.batches(splits) for column in self.columns], len(splits) - 1)

    def handout_bytes(self, pieces: int) -> int:
        return sum([column.handout_bytes(pieces) for column in self.columns])

    def _each(self, change: Callable[[Column], Column], length: int) -> Struct:
        return Struct(self.like, [change(column) for column in self.columns], length)

    def _zip(self, lists: list[list[Any]], count: int) -> list[Any]:
        if not lists:
            return [structure.rebuild(self.like, ()) for _ in range(count)]
        return structure.rebuild_rows(self.like, lists)


Layout = Literal["dense", "ragged", "ragged32", "sparse"]


class Lists(Column):
    """Element `i` is the batch of `values` from `splits[i]` to `splits[i + 1]`.

    `values` is stackable, and `splits` runs from 0 to its length. `layout` says what a batch of
    these elements is: an array, a RaggedTensor (with int64 or int32 splits) or a SparseTensor.
    """

    __slots__ = ("layout", "splits", "values")

    def __init__(self, values: Column, splits: Array, layout: Layout = "dense") -> None:
        self.values, self.splits, self.layout = values, splits, layout

    def __len__(self) -> int:
        return len(self.splits) - 1

    @property
    def nbytes(self) -> int:
        return self.values.nbytes + self.splits.nbytes

    def slice(self, start: int, stop: int) -> Lists:
        splits = self.splits[start : stop + 1]
        first, last = int(splits[0]), int(splits[-1])
        return Lists(self.values.slice(first, last), splits - first, self.layout)

    def take(self, indices: Array) -> Lists:
        starts = self.splits.take(indices)
        lengths = self.splits[1:].take(indices) - starts
        return Lists(self.values.take_ranges(starts, lengths), splits_of(lengths), self.layout)

    def join(self, parts: Sequence[Lists]) -> Lists | None:
        if any(part.layout != self.layout for part in parts):
            return None
        if not all(_same_layout(self.values, part.values) for part in parts):
            return None
        lengths = np.concatenate([part.lengths() for part in parts])
        return Lists(concat([part.values for part in parts]), splits_of(lengths), self.layout)

    def lengths(self) -> Array:
        return self.splits[1:] - self.splits[:-1]

    def detach(self) -> Lists:
        return Lists(self.values.detach(), self.splits, self.layout)

    def shared(self) -> Lists:
        return Lists(self.values.shared(), self.splits, self.layout)

    def stackable(self) -> Lists:
        if self.layout == "dense" and len(self):
            lengths = self.lengths()
            if (lengths != lengths[0]).any():
                other = lengths[lengths != lengths[0]][0]
                raise _unequal(f"lengths {lengths[0]} and {other}")
        return self

    def rows(self) -> list[Any]:
        rows = self.values.batches(self.splits)
        if self.layout == "sparse":
            return [SparseTensor(np.arange(len(row)), row, [len(row)]) for row in rows]
        return rows

    def batches(self, splits: Array) -> list[Any]:
        flats = self.values.batches(self.splits[splits])
        batches = []
        for flat, (start, stop) in zip(flats, pairwise(splits.tolist()), strict=True):
            inner = self.splits[start : stop + 1] - self.splits[start]
            batches.append(structure.map_structure(self._grouper(inner), flat))
        return batches

    def handout_bytes(self, pieces: int) -> int:
        return self.values.handout_bytes(pieces)

    def _grouper(self, splits: Array) -> Callable[[Any], Any]:
        count = len(splits) - 1

        def group(flat: Any) -> Any:
            if flat is None:
                return None
            if isinstance(flat, SparseTensor) or self.layout == "sparse":
                return SparseTensor.of_rows(flat, splits)
            if self.layout == "dense" and isinstance(flat, np.ndarray):
                return flat.reshape(count, len(flat) // max(count, 1), *flat.shape[1:])
            inner = flat.row_splits.dtype if isinstance(flat, RaggedTensor) else np.int64
            return RaggedTensor(
                flat, splits.astype("int32" if self.layout == "ragged32" else inner)
            )

        return group


def _same_layout(first: Column, second: Column) -> bool:
    """Whether two stackable columns concatenate to a stackable one."""
    if isinstance(first, Dense) and isinstance(second, Dense):
        ours, theirs = first.array, second.array
        return ours.dtype == theirs.dtype and ours.shape[1:] == theirs.shape[1:]
    if isinstance(first, Struct) and isinstance(second, Struct):
        return (
            structure.same_container(first.like, second.like)
            and list(first.like) == list(second.like)
            and all(map(_same_layout, first.columns, second.columns))
        )
    if isinstance(first, Lists) and isinstance(second, Lists):
        same_size = first.layout != "dense" or np.array_equal(first.splits[:2], second.splits[:2])
        same_kind = first.layout == second.layout
        return same_kind and same_size and _same_layout(first.values, second.values)
    return type(first) is type(second)


class Objects(Column):
    """Elements as a plain list, which is what a user's function produces."""

    __slots__ = ("is_shared", "items")

    def __init__(self, items: list[Any], is_shared: bool = False) -> None:
        self.items, self.is_shared = items, is_shared

    def __len__(self) -> int:
        return len(self.items)

    @property
    def nbytes(self) -> int:
        sample = self.items[:: max(1, len(self.items) // 3)]
        return len(self.items) * sum(map(element_bytes, sample)) // max(1, len(sample))

    def slice(self, start: int, stop: int) -> Objects:
        return Objects(self.items[start:stop], self.is_shared)

    def take(self, indices: Array) -> Objects:
        return Objects([self.items[index] for index in indices.tolist()], self.is_shared)

    def join(self, parts: Sequence[Objects]) -> Objects:
        items = list(chain.from_iterable(part.items for part in parts))
        return Objects(items, any(part.is_shared for part in parts))

    def detach(self) -> Objects:
        return self

    def shared(self) -> Objects:
        return Objects(self.items, is_shared=True)

    def stackable(self) -> Column:
        return _columnar(self.items)

    def rows(self) -> list[Any]:
        return list(map(copy_element, self.items)) if self.is_shared else self.items

    def batches(self, splits: Array) -> list[Any]:
        # `stackable` leaves only None and sparse values in a plain list.
        groups = [self.items[start:stop] for start, stop in pairwise(splits.tolist())]
        return [SparseTensor.stack(group) if group and group[0] else None for group in groups]

    def handout_bytes(self, pieces: int) -> int:
        return self.nbytes if self.is_shared else pieces * _ARRAY_OBJECT_BYTES


def _unequal(what: str) -> InvalidArgumentError:
    return InvalidArgumentError(
        f"cannot batch elements with {what}; padded_batch and ragged_batch take uneven shapes"
    )


def _mixed(types: list[str]) -> InvalidArgumentError:
    return InvalidArgumentError(f"cannot batch elements of different types: {' and '.join(types)}")


def _columnar(items: Sequence[Any]) -> Column:
    if not items:
        return Objects([])
    first = items[0]
    if structure.is_nested(first):
        columns = [_columnar(group) for group in structure.transpose(items)]
        return Struct(structure.rebuild(first, [None] * len(columns)), columns, len(items))
    kinds = set(map(type, items))
    if len(kinds) > 1 and not all(
        isinstance(item, np.generic) and item.dtype == getattr(first, "dtype", None)
        for item in items
    ):
        raise _mixed(sorted(kind.__name__ for kind in kinds))
    if isinstance(first, np.ndarray):
        for item in items:
            if item.shape != first.shape:
                raise _unequal(f"shapes {first.shape} and {item.shape}")
            if item.dtype != first.dtype:
                raise _mixed([dtype_name(first.dtype), dtype_name(item.dtype)])
        return Dense(np.array(items, first.dtype))
    if isinstance(first, (np.datetime64, np.timedelta64, np.void)):
        if len(dtypes := {str(item.dtype) for item in items}) > 1:
            raise _mixed(sorted(dtypes))
        return Dense(np.array(items))
    if isinstance(first, np.generic):
        return Dense(np.fromiter(items, first.dtype, len(items)))
    if isinstance(first, RaggedTensor):
        own = items if len(items) > 1 else [first.copy()]  # `concat` does not copy a lone part
        values = concat([unstack(item) for item in own]).stackable()
        return Lists(values, splits_of(list(map(len, items))), _ragged_layout(first))
    if isinstance(first, SparseTensor):
        SparseTensor.stack(items)  # raises now if it would later
        return Objects(list(items), is_shared=True)
    return Objects(list(items)) if first is None else Dense(object_array(items))


def _ragged_layout(value: RaggedTensor) -> Layout:
    return "ragged32" if value.row_splits.dtype == np.int32 else "ragged"


def unstack(value: Any) -> Column:
    """The slices of an element along its first axis."""

    def leaf_column(leaf: Any) -> Column | None:
        if isinstance(leaf, RaggedTensor):
            splits = leaf.row_splits.astype(np.int64)
            return Lists(unstack(leaf.values), splits, _ragged_layout(leaf))
        if isinstance(leaf, SparseTensor):
            return Objects(leaf.unstack())
        if leaf is not None and not (isinstance(leaf, np.ndarray) and leaf.ndim):
            raise InvalidArgumentError(f"cannot slice a scalar: {leaf!r:.60}")
        return None if leaf is None else Dense(leaf)

    columns = structure.map_structure(leaf_column, value)
    lengths = {len(column) for column in structure.flatten(columns) if column is not None}
    if len(lengths) != 1:
        raise InvalidArgumentError(
            f"slicing needs arrays with equal first dimensions, but found {sorted(lengths)}"
        )
    length = lengths.pop()
    nones = Objects([None] * length) if None in structure.flatten(columns) else None
    return Struct.of(
        structure.map_structure(lambda part: nones if part is None else part, columns), length
    )


def concat(parts: Sequence[Column]) -> Column:
    """The rows of all `parts`, of any kinds, in order."""
    first = parts[0]
    if len(parts) == 1:
        return first
    kinds = set(map(type, parts))
    is_one_kind = len(kinds) == 1 or all(issubclass(kind, Struct) for kind in kinds)
    joined = first.join(parts) if is_one_kind else None
    if joined is None:
        return Objects(list(chain.from_iterable(part.rows() for part in parts)))
    return joined


def gather(parts: Sequence[Column], indices: Array) -> Column:
    """`concat(parts).take(indices)`, at a cost that follows the indices and not the parts."""
    if len(parts) == 1 or not len(indices):
        return parts[0].take(indices)
    ends = np.zeros(len(parts), np.int64)
    grouped, places = np.empty((2, len(indices)), np.int64)
    bounds = splits_of([len(part) for part in parts])
    kernels.shuffling.group_by_part(indices, bounds, ends, grouped, places)
    runs = zip(parts, pairwise([0, *ends.tolist()]), strict=True)
    taken = [part.take(grouped[start:stop]) for part, (start, stop) in runs if stop > start]
    return concat(taken).take(places)
