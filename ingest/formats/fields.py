"""Reading the lists of values that Examples and SequenceExamples store, as columns."""

from __future__ import annotations

import functools
import itertools
import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ingest import kernels
from ingest.formats.gathering import NO_GATHERING, Gathering
from ingest.values.columns import Column, Dense, Lists, address_of, cut
from ingest.values.composite import splits_of
from ingest.values.dtypes import STRING, Array, dtype_name
from ingest.values.spans import Spans, owned_by

# By the field numbers of Feature's lists.
KINDS = {STRING: 1, np.dtype(np.float32): 2, np.dtype(np.int64): 3}
_DTYPES = {kind: dtype for dtype, kind in KINDS.items()}
_ANY_COUNT = -1
_LEAST_BUNDLED = 4
_NOTE_BYTES = 24
_OTHER_FEATURES = "pass features yourself; infer_schema can learn them from every record"


@dataclass(frozen=True, eq=False)
class Field:
    """The values under one key: an array of `shape`, or any number if that is None.

    In a feature list, that is each step. `default` stands in for an absent feature of fixed shape,
    and `required` makes an absent feature list an error.
    """

    key: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...] | None = None
    default: Array | Spans | None = None
    required: bool = False

    @property
    def width(self) -> int:
        return _ANY_COUNT if self.shape is None else math.prod(self.shape)


class Decoded(NamedTuple):
    """A column for each field, over the first `rows` records, and why the next one does not fit.

    From a complete reader, `present[key]` tells which records hold that key with a kind.
    The fields of a reader's `bundles` are left out, and a column for each bundle follows.
    """

    columns: list[Column]
    rows: int
    cause: str | None
    present: dict[str, Array]


def shaped(values: Column, shape: tuple[int, ...]) -> Column:
    """Consecutive `values` gathered into elements of `shape`."""
    if not shape:
        return values
    array = values.stack()
    return Dense(array.reshape(len(array) // math.prod(shape), *shape, *array.shape[1:]))


class FieldReader(ABC):
    """Fields laid out for a kernel. If `complete`, a record may hold no other key.

    If `bundling`, scalar fields of one dtype are read as vectors. `bundles` has their indices.
    """

    noun: ClassVar[str]
    _message: ClassVar[str]
    _map_tag: ClassVar[int]

    def __init__(
        self, fields: Sequence[Field], complete: bool = False, bundling: bool = False
    ) -> None:
        self.fields, self._complete = fields, complete
        self._keys = {key: number for number, key in enumerate({field.key for field in fields})}
        # The kernel's tables point at these names, and its output at these defaults.
        self._names = [key.encode() for key in self._keys]
        defaults = [field.default for field in fields if isinstance(field.default, Spans)]
        self._defaults = [default for default in defaults if default.lengths.any()]
        # Fields of one dtype and shape are allocated together.
        self._groups: dict[Any, list[int]] = defaultdict(list)
        for index, field in enumerate(fields):
            self._groups[field.dtype, field.shape].append(index)
        self.bundles = [
            self._groups.pop((dtype, shape))
            for (dtype, shape), members in list(self._groups.items())
            if bundling and shape == () and len(members) >= _LEAST_BUNDLED
        ]
        self._unbundled = sorted(index for members in self._groups.values() for index in members)
        allocated = [index for group in (*self._groups.values(), *self.bundles) for index in group]
        self._target_places = sorted(range(len(fields)), key=allocated.__getitem__)

    @abstractmethod
    def _absent(self, field: Field) -> int:
        """What the kernel needs to know about an absent field."""

    @abstractmethod
    def _allocate(self, dtype: np.dtype[Any], shape: Any, count: int, rows: int) -> Array:
        """The kernel's targets for `count` fields of one kind."""

    @abstractmethod
    def _run(
        self, records: Array, first: int, targets: Array, found: Array, gathering: Array
    ) -> tuple[int, ...]: ...

    @abstractmethod
    def _columns(self, field: Field, block: Array, owners: Array) -> Sequence[Column]:
        """The columns for a block of targets, whose fields have the dtype and shape of `field`."""

    @abstractmethod
    def _explain_absence(self, field: Field) -> tuple[str, str]:
        """The problem, and the way out."""

    @functools.cached_property
    def _tables(self) -> tuple[Array, Array]:
        """The kernel's hash table and outputs."""
        names = Spans.of_bytes(self._names)
        keys = np.full((1 << (8 * len(names)).bit_length(), 5), -1, np.int64)
        kernels.example.index_keys(names.table, np.arange(len(names)), keys)
        outputs = np.zeros((len(self.fields), 5), np.int64)
        for output, field in zip(outputs, self.fields, strict=True):
            size = _NOTE_BYTES if field.shape is None else field.width * _value_bytes(field.dtype)
            kind, absent = KINDS[field.dtype], self._absent(field)
            output[:] = self._keys[field.key], kind, field.width, absent, size
        for members in self.bundles:
            outputs[members, 4] *= len(members)
        return keys, outputs

    def read(self, records: Spans) -> Decoded:
        rows = len(records)
        blocks, vectors = [], []
        targets: list[int] = []
        for (dtype, shape), members in self._groups.items():
            blocks.append(block := self._allocate(dtype, shape, len(members), rows))
            targets += _addresses(block, block.strides[0], len(members))
        for members in self.bundles:
            dtype = self.fields[members[0]].dtype
            vectors.append(block := _empty(dtype, rows, len(members)))
            targets += _addresses(block, _value_bytes(dtype), len(members))
        addresses = np.array([targets[place] for place in self._target_places], np.int64)
        gathering = next((Gathering(block, records) for block in vectors if block.ndim == 3), None)
        state = gathering.state if gathering else NO_GATHERING
        records, cause = self._decode(records, addresses, state)
        present: dict[str, Array] = {}
        if self._complete:
            records, stray, present = self._survey(records)
            cause = stray or cause
        rows, owners = len(records), records.owners
        owners = owned_by((owners, self._defaults), rows) if self._defaults else owners
        made: dict[int, Column] = {}
        for members, block in zip(self._groups.values(), blocks, strict=True):
            group = self._columns(self.fields[members[0]], block[:, :rows], owners)
            made.update(zip(members, group, strict=True))
        columns = [made[index] for index in self._unbundled]
        for block in vectors:
            columns.append(
                gathering.column(owners) if gathering and block.ndim == 3 else Dense(block[:rows])
            )
        return Decoded(columns, rows, cause, present)

    def _decode(
        self, records: Spans, addresses: Array, gathering: Array
    ) -> tuple[Spans, str | None]:
        """Run the kernel. Returns the records that it decoded, rewritten where they had to be."""
        found = np.empty((len(self._keys), 3), np.int64)
        row, rewritten = 0, -1
        while True:
            row, status, *fault = self._run(records.table, row, addresses, found, gathering)
            if status == kernels.example.DONE:
                return records, None
            if status != kernels.example.UNUSUAL:
                return records.slice(0, row), self._explain(status, *fault)
            usual = self._rewrite(records.slice(row, row + 1)) if row != rewritten else None
            if usual is None:
                return records.slice(0, row), f"the record is not a valid {self._message}"
            if rewritten < 0:
                records = Spans(records.table.copy(), records.owners.copy())
            records.table[row, :2], records.owners[row] = usual.table[0], usual.owners[0]
            rewritten = row

    def _rewrite(self, record: Spans) -> Spans | None:
        """A record in the usual encoding, as protobuf reads it. None if protobuf refuses it."""
        from google.protobuf.message import DecodeError

        from ingest.formats.protos import example_pb2

        try:
            message = getattr(example_pb2, f"{self._message}Entries").FromString(record.rows()[0])
        except DecodeError:
            return None
        message.DiscardUnknownFields()
        for _, entries in message.ListFields():
            for entry in entries.entry:
                entry.key = entry.key
                entry.value.SetInParent()
        return Spans.of_bytes([message.SerializeToString()])

    def _survey(self, records: Spans) -> tuple[Spans, str | None, dict[str, Array]]:
        """The records before one with an unknown key, that key's error, and who holds each key."""
        marks = np.zeros((len(self._keys), len(records)), bool)
        keys = self._tables[0]
        row, start, stop = kernels.sequence.mark_keys(records.table, self._map_tag, keys, marks)
        present = dict(zip(self._keys, marks[:, :row], strict=True))
        if row == len(records):
            return records, None, present
        key = records.slice(row, row + 1).rows()[0][start:stop].decode(errors="backslashreplace")
        cause = f"{self.noun} {key!r} is not in the inferred schema; {_OTHER_FEATURES}"
        return records.slice(0, row), cause, present

    def _explain(self, status: int, index: int, detail: int, step: int | None = None) -> str:
        field = self.fields[index]
        where = f"{self.noun} {field.key!r}"
        if status == kernels.example.MISSING:
            problem, advice = self._explain_absence(field)
        else:
            where += "" if step is None else f", step {step}"
            if status == kernels.example.WRONG_KIND:
                found = f"a list of {dtype_name(_DTYPES[detail])}"
                return f"{where}: expected {dtype_name(field.dtype)} values, but found {found}"
            problem = f"expected {_counted(field)}, but found {detail}"
            advice = "RaggedFeature takes any number"
        return f"{where}: {problem}; {_OTHER_FEATURES if self._complete else advice}"


class FeatureReader(FieldReader):
    """Reads an Example's features, which are also a SequenceExample's context.

    A field of any count gives `Lists(values, splits, "ragged")`.
    """

    noun, _message, _map_tag = "feature", "Example", 0x0A

    def _absent(self, field: Field) -> int:
        default = field.default.table if isinstance(field.default, Spans) else field.default
        return 0 if default is None else address_of(default)

    def _allocate(self, dtype: np.dtype[Any], shape: Any, count: int, rows: int) -> Array:
        if shape is None:
            return np.empty((count, rows, 3), np.int64)
        # The spare rows keep columns of 2**k rows from sharing cache sets.
        return _empty(dtype, count, rows + 16 * (math.prod(shape) == 1), *shape)

    def _run(
        self, records: Array, first: int, targets: Array, found: Array, gathering: Array
    ) -> tuple[int, ...]:
        return kernels.example.parse(records, first, *self._tables, targets, found, gathering)

    def _columns(self, field: Field, block: Array, owners: Array) -> Sequence[Column]:
        if field.shape is None:
            return _decode_lists(np.ascontiguousarray(block), field.dtype, owners)
        if field.dtype != STRING:
            return list(map(Dense, block))
        owners = owners.repeat(field.width) if field.shape else owners
        return [shaped(Spans(target.reshape(-1, 2), owners), field.shape) for target in block]

    def _explain_absence(self, field: Field) -> tuple[str, str]:
        found = "no such feature, or one with no kind"
        return f"expected {_counted(field)}, but found {found}", "give it a default_value"


class FeatureListReader(FieldReader):
    """Reads a SequenceExample's feature lists, each as `Lists(steps, splits, "ragged")`."""

    noun, _message, _map_tag = "feature list", "SequenceExample", 0x12

    def _absent(self, field: Field) -> int:
        return not field.required

    def _allocate(self, dtype: np.dtype[Any], shape: Any, count: int, rows: int) -> Array:
        return np.empty((count, rows, 3), np.int64)

    def _run(
        self, records: Array, first: int, targets: Array, found: Array, gathering: Array
    ) -> tuple[int, ...]:
        return kernels.sequence.check_lists(records, first, *self._tables, targets, found)

    def _columns(self, field: Field, block: Array, owners: Array) -> Sequence[Column]:
        return [self._column(field, target, owners) for target in block]

    def _column(self, field: Field, target: Array, owners: Array) -> Column:
        splits = splits_of(target[:, 2])
        notes = np.empty((splits[-1], 3), np.int64)
        kernels.sequence.note_steps(target, notes)
        if field.dtype == STRING:
            owners = owners.repeat(target[:, 2])
        [steps] = _decode_lists(notes[np.newaxis], field.dtype, owners)
        values = steps if field.shape is None else shaped(steps.values, field.shape)
        return Lists(values, splits, "ragged")

    def _explain_absence(self, field: Field) -> tuple[str, str]:
        problem = f"expected steps of {_counted(field)}, but found no such list"
        return problem, "pass allow_missing=True"


def _counted(field: Field) -> str:
    return f"{field.width} {dtype_name(field.dtype)} value{'s' * (field.width != 1)}"


def _value_bytes(dtype: np.dtype[Any]) -> int:
    return 16 if dtype == STRING else dtype.itemsize


def _addresses(block: Array, step: int, count: int) -> Iterable[int]:
    return itertools.islice(itertools.count(address_of(block), step), count)


def _empty(dtype: np.dtype[Any], *shape: int) -> Array:
    return np.empty((*shape, 2), np.int64) if dtype == STRING else np.empty(shape, dtype)


def _decode_lists(notes: Array, dtype: np.dtype[Any], owners: Array) -> list[Lists]:
    """For each field, the lists that `notes[field, row]` place. One call decodes them all."""
    counts = notes[:, :, 2]
    splits = np.zeros((len(notes), notes.shape[1] + 1), np.int64)
    np.cumsum(counts, axis=1, out=splits[:, 1:])
    bounds = splits_of(splits[:, -1])
    values = _empty(dtype, int(bounds[-1]))
    kernels.example.decode_lists(notes.reshape(-1, 3), KINDS[dtype], address_of(values))
    return [
        Lists(
            Spans(part, owners.repeat(lengths)) if dtype == STRING else Dense(part), own, "ragged"
        )
        for part, lengths, own in zip(cut(values, bounds), counts, splits, strict=True)
    ]
