"""The plan that reads a corpus back."""

from __future__ import annotations

import functools
from collections.abc import Iterable

from ingest.corpus import tfds
from ingest.corpus.chunks import RECORDS
from ingest.corpus.selection import choose_columns, choose_ranges, terms_of
from ingest.corpus.shards import ReadShards, ShardRange, whole_shards
from ingest.engine.node import Node
from ingest.errors import InvalidArgumentError, NotFoundError
from ingest.formats import logical
from ingest.formats.assembly import Assembler
from ingest.formats.manifest import MANIFEST_NAME, Manifest, load_manifest
from ingest.formats.tfds_parser import ImageDecoder
from ingest.ops.combining import Concatenate
from ingest.ops.parse import Parse
from ingest.storage.folders import Folder, is_plain_name
from ingest.storage.urls import redact


def reading_plan(
    folder: Folder,
    split: str | None,
    columns: Iterable[str] | None,
    decode_image: ImageDecoder | None,
) -> Node:
    """The plan for a corpus of ours, or else for a directory of TensorFlow Datasets."""
    try:
        return _corpus_plan(folder, split, columns)
    except NotFoundError:
        info = tfds.load_info(folder)
        if info is None:
            raise
    return tfds.reading_plan(folder, info, split, columns, decode_image)


def _corpus_plan(folder: Folder, split: str | None, columns: Iterable[str] | None) -> Node:
    """A split's name is that of a folder within `folder`. With no name, it is `folder` itself."""
    manifests: list[Manifest] = []
    columns = columns if columns is None or isinstance(columns, str) else list(columns)

    def ranges_of(name: str) -> list[ShardRange]:
        if name and not is_plain_name(name):
            raise InvalidArgumentError(f"{name!r} is not the name of a split")
        home = folder.child(name) if name else folder
        manifest = load_manifest(home.url, home.options)
        if manifest is None:
            raise _no_corpus(folder, name)
        manifests.append(manifest)
        return whole_shards(home, manifest)

    records = ReadShards.of(choose_ranges(split or "", ranges_of))
    schemas = [manifest.schema for manifest in manifests if manifest.records]
    if any(schema != schemas[0] for schema in schemas):
        # Sizes, Nones and the way that float64 is stored follow the values, and may differ.
        merged = _merged([choose_columns(schema, columns) for schema in schemas], split)
        terms = zip(terms_of(split or ""), manifests, strict=True)
        parts = tuple(_corpus_plan(folder, it, columns) for it, m in terms if m.records)
        return Concatenate(parts, Assembler(merged).spec())
    whole: logical.Schema | None = schemas[0] if schemas else None
    chosen = choose_columns(whole, columns) if schemas else None
    return records if chosen is None else Parse(records, Assembler(chosen, whole))


def _merged(schemas: list[logical.Schema | None], split: str | None) -> logical.Schema:
    try:
        return functools.reduce(logical.merge, [RECORDS if it is None else it for it in schemas])
    except InvalidArgumentError as error:
        cause = str(error).partition(";")[0]
        raise InvalidArgumentError(f"the parts of {split!r} do not match: {cause}") from None


def _no_corpus(folder: Folder, name: str) -> NotFoundError:
    if name and load_manifest(folder.url, folder.options):
        return NotFoundError(
            f"the corpus in {redact(folder.url)} has no split {name!r}; leave the name out, as "
            "in split='[:90%]'"
        )
    folder = folder.child(name) if name else folder
    return NotFoundError(
        f"{redact(folder.url)} holds no {MANIFEST_NAME} from Dataset.write, which writes it last, "
        "and no dataset_info.json, which TensorFlow Datasets puts in a version's folder; read "
        "other TFRecord files with TFRecordDataset(pattern).parse()"
    )
