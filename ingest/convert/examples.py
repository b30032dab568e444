"""Examples and SequenceExamples as tables."""

from __future__ import annotations

import base64
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from ingest.convert.arrow import (
    from_arrow,
    from_batch,
    from_numpy,
    spans_of,
    to_arrow,
    to_batch,
)
from ingest.convert.features import FEATURE_LISTS, ExampleDecoder, Key, binary_features, wire_type
from ingest.convert.options import Options
from ingest.convert.records import RecordSink, counted, read_records, records_of
from ingest.convert.schemas import (
    conformed_batch,
    is_list,
    offsets_of,
    plain_schema,
    with_leaves,
)
from ingest.convert.source import Batch, Part, Source
from ingest.convert.tables import TableSource
from ingest.corpus.chunks import encode_chunk
from ingest.errors import InvalidArgumentError
from ingest.formats import logical
from ingest.formats.assembly import Assembler
from ingest.formats.encoding import WireFeature, WireFeatureList, encode_examples
from ingest.formats.floats import Float64Option
from ingest.formats.schema import Schema
from ingest.formats.shredding import shred
from ingest.formats.survey import Survey
from ingest.storage.urls import redact
from ingest.values.columns import Dense
from ingest.values.spans import Spans

_ARROW_SCHEMA = "arrow_schema"


def _logical_type(schema: logical.Schema) -> Any:
    if isinstance(schema, logical.Group):
        return pa.struct(
            zip(map(str, schema.keys), map(_logical_type, schema.children), strict=True)
        )
    if schema.indexed or str(schema.dtype).startswith("complex"):
        raise InvalidArgumentError(f"a table cannot hold {schema}; --columns leaves it out")
    named = {None: pa.null(), logical.STR: pa.string(), logical.BYTES: pa.binary()}
    kind = (
        named[schema.dtype] if schema.dtype in named else from_numpy(np.empty(0, schema.dtype)).type
    )
    for _ in schema.shape:
        kind = pa.list_(kind)
    return kind


def _assembling(
    schema: logical.Schema, options: Options, is_from_arrow: bool
) -> Callable[[Spans], Any]:
    """A function from records to a batch of the elements that `ds.write` stored in them."""
    wanted = schema
    if isinstance(schema, logical.Group):
        children = zip(schema.keys, schema.children, strict=True)
        kept = {key: child for key, child in children if options.wants(str(key))}
        wanted = logical.Group("dict", tuple(kept), tuple(kept.values()))
    assembler = Assembler(wanted, schema)

    def assemble(records: Spans) -> Any:
        chunk, error = assembler.parse(records)
        if error:
            raise error
        return to_batch(chunk, nat_is_null=not is_from_arrow)

    return assemble


class ExampleSource(TableSource):
    """A corpus has the columns that its manifest says. Other files are surveyed in full."""

    @property
    def _logical(self) -> logical.Schema | None:
        return self.manifest.schema if self.manifest else None

    @property
    def _arrow_schema(self) -> str | None:
        metadata = self.manifest and self.manifest.metadata
        return metadata.get(_ARROW_SCHEMA) if isinstance(metadata, dict) else None

    def survey(self, url: str) -> tuple[list[Part], Any]:
        if self._logical:
            return counted(self, url), None
        schema, binary, size = self.examine(read_records(url, self.options))
        return [Part(redact(url), schema.records, size, url)], (schema, binary)

    def examine(self, chunks: Iterable[Spans]) -> tuple[Schema, set[Key], int]:
        """The schema of some records, their features that are not text, and their size."""
        survey, size = Survey(), 0
        binary: set[Key] = set()
        for records in chunks:
            survey.add(records)
            _require_examples(schema := survey.schema())
            binary |= binary_features(records, schema, binary, self.options)
            size += int(records.lengths.sum())
        return survey.schema(), binary, size

    def settle(self, findings: list[Any]) -> None:
        if self._logical:
            self.choose_columns(self._corpus_columns(self._logical))
            return
        schema = self._surveyed = sum((found for found, _ in findings), Schema())
        binary = {key for _, keys in findings for key in keys}
        columns = [
            (
                name,
                wire_type(name, it, (False, name) in binary)
                if self.options.wants(name)
                else pa.null(),
            )
            for name, it in schema.features.items()
        ]
        if schema.feature_lists:
            lists = schema.feature_lists if self.options.wants(FEATURE_LISTS) else {}
            types = [
                (name, wire_type(name, it, (True, name) in binary)) for name, it in lists.items()
            ]
            columns.append((FEATURE_LISTS, pa.struct(types)))
        self.choose_columns(pa.schema(columns))

    def _corpus_columns(self, schema: logical.Schema) -> Any:
        if self._arrow_schema:
            stored = pa.py_buffer(base64.b64decode(self._arrow_schema))
            return plain_schema(pa.ipc.read_schema(stored))
        if isinstance(schema, logical.Field):
            return pa.schema([("value", _logical_type(schema))])
        children = zip(map(str, schema.keys), schema.children, strict=True)
        return pa.schema(
            (name, _logical_type(it) if self.options.wants(name) else pa.null())
            for name, it in children
        )

    def decoder(self) -> Callable[[Spans], Any]:
        if self._logical:
            return _assembling(self._logical, self.options, bool(self._arrow_schema))
        return ExampleDecoder(self._surveyed, self.options).decode

    def tables(self, part: Part) -> Iterator[Any]:
        return map(self.decoder(), records_of(self, part))


def _require_examples(schema: Schema) -> None:
    try:
        schema.require_examples()
    except InvalidArgumentError as error:
        raise InvalidArgumentError(f"{error}; --from raw takes each record as bytes") from None


def holds_feature_lists(schema: Any) -> bool:
    kind = schema.field(FEATURE_LISTS).type if FEATURE_LISTS in schema.names else pa.null()
    return bool(pa.types.is_struct(kind)) and all(
        is_list(field.type) and (is_list(steps := field.type.value_type) or steps == pa.null())
        for field in kind
    )


def sequence_records(batch: Batch, float64: Float64Option) -> Spans:
    """A SequenceExample for each row of a batch that `holds_feature_lists`."""
    context = batch.select([name for name in batch.schema.names if name != FEATURE_LISTS])
    schema, features = shred(from_batch(context), float64)
    _require_plain(schema, float64)
    lists = {}
    column = batch.column(FEATURE_LISTS)
    for field, array in zip(column.type, column.flatten(), strict=True):
        steps = WireFeature(Dense(np.empty(0, np.int64)), 0)
        if len(flat := array.flatten()):
            schema, own = shred(from_arrow(flat.fill_null([])), float64, (field.name,))
            _require_plain(schema, float64)
            steps = own[field.name]
        present = array.is_valid().to_numpy(zero_copy_only=False)
        lists[field.name] = WireFeatureList(steps, offsets_of(array).to_numpy(), present)
    return encode_examples(len(batch), features, lists)


def schema_metadata(schema: Any) -> dict[str, str]:
    """What a manifest keeps so that the columns come back with their Arrow types."""
    return {_ARROW_SCHEMA: base64.b64encode(schema.serialize()).decode()}


class ExampleSink(RecordSink):
    def __init__(self, source: Source, options: Options) -> None:
        super().__init__(source, options)
        self._is_sequence = holds_feature_lists(self.schema)
        self.metadata = schema_metadata(self.schema)

    def records(self, batch: Batch) -> tuple[Spans, logical.Schema | None]:
        float64 = self.options.float64
        if not self._is_sequence:
            return encode_chunk(from_batch(batch), float64)
        return sequence_records(batch, float64), None

    def expected(self, batch: Batch) -> Batch:
        if self.options.float64 != "narrow" and not self._is_sequence:
            return batch
        narrow = lambda leaf: pa.float32() if leaf == pa.float64() else leaf  # noqa: E731
        return conformed_batch(
            batch, pa.schema((it.name, with_leaves(it.type, narrow)) for it in self.schema)
        )

    def read_back(self, url: str, logical_schema: Any) -> Iterator[Batch]:
        if logical_schema is not None:
            assemble = _assembling(logical_schema, self.options, is_from_arrow=True)
            batches: Iterator[Any] = map(assemble, read_records(url, self.options))
        else:
            source = ExampleSource([url], self.reading_options())
            (part,), findings = source.survey(url)
            source.settle([findings])
            batches = source.tables(part)
        return (self.expected(conformed_batch(batch, self.schema)) for batch in batches)


def _require_plain(schema: logical.Schema, float64: Float64Option) -> None:
    """SequenceExamples have no logical schema that could restore other values."""
    logical.check_precision(schema, float64)
    for name, field in logical.leaves(schema):
        if (
            field.float64 == "raw"
            or field.wrapped
            or field.null_items
            or field.ragged_rank
            or len(field.shape) > 1
        ):
            raise InvalidArgumentError(
                f"column {name!r}: a SequenceExample holds only lists of int64, float32 and bytes"
            )


class RawSource(TableSource):
    """Each record as the bytes in a column "record"."""

    def survey(self, url: str) -> tuple[list[Part], Any]:
        return counted(self, url), pa.schema([("record", pa.binary())])

    def tables(self, part: Part) -> Iterator[Any]:
        for records in records_of(self, part):
            yield pa.record_batch({"record": to_arrow(records)})


def raw_records(batch: Batch, asked_by: str) -> Spans:
    (column, *others) = batch.columns
    if others or column.null_count or column.type not in (pa.string(), pa.binary()):
        raise InvalidArgumentError(f"{asked_by} takes a column of text or bytes with no nulls")
    return spans_of(column)


class RawSink(RecordSink):
    """The text or bytes of one column, each value as a record."""

    def __init__(self, source: Source, options: Options) -> None:
        super().__init__(source, options)
        self.require_one_column("--to raw")
        self.metadata = None

    def expected(self, batch: Batch) -> Spans:
        return raw_records(batch, "--to raw")

    def records(self, batch: Batch) -> tuple[Spans, None]:
        return self.expected(batch), None
