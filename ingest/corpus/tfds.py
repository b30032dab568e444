"""The plan that reads a directory prepared by TensorFlow Datasets."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from ingest.corpus.selection import choose_columns, choose_ranges
from ingest.corpus.shards import ReadShards, ShardRange
from ingest.engine.node import Node
from ingest.errors import DataLossError, InvalidArgumentError, NotFoundError, OpError
from ingest.formats.manifest import Shard
from ingest.formats.tfds_features import read_features
from ingest.formats.tfds_parser import ImageDecoder, TfdsParser
from ingest.ops.parse import Parse
from ingest.storage.folders import Folder, is_plain_name
from ingest.storage.urls import redact

_INFO, _FEATURES = "dataset_info.json", "features.json"
_USUAL_TEMPLATE = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"


@contextlib.contextmanager
def _understanding(folder: Folder, name: str) -> Iterator[None]:
    try:
        yield
    except OpError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        cause = f"this is not what TensorFlow Datasets writes ({type(error).__name__}: {error})"
        raise DataLossError(cause, redact(folder.url_of(name))) from None


def load_info(folder: Folder) -> Any:
    """The content of dataset_info.json, or None if there is no such file."""
    with contextlib.suppress(NotFoundError), _understanding(folder, _INFO):
        return json.loads(folder.read(_INFO))
    return None


def reading_plan(
    folder: Folder,
    info: Any,
    split: str | None,
    columns: Iterable[str] | None,
    decode_image: ImageDecoder | None,
) -> Node:
    shown = redact(folder.url)
    with _understanding(folder, _INFO):
        if (file_format := info.get("fileFormat", "tfrecord")) != "tfrecord":
            raise InvalidArgumentError(
                f"{shown} was prepared as {file_format}; prepare it with file_format='tfrecord'"
            )
        splits = {part["name"]: _ranges(folder, info["name"], part) for part in info["splits"]}
    with _understanding(folder, _FEATURES):
        features = read_features(json.loads(folder.read(_FEATURES)))

    def ranges_of(name: str) -> list[ShardRange]:
        if name == "all" or (not name and len(splits) == 1):
            return [part for ranges in splits.values() for part in ranges]
        if name not in splits:
            problem = f"has no split {name!r}" if name else "has several splits"
            raise InvalidArgumentError(f"{shown} {problem}; pass one of {list(splits)} as split")
        return splits[name]

    records = ReadShards.of(choose_ranges(split or "", ranges_of))
    return Parse(records, TfdsParser(choose_columns(features, columns), decode_image))


def _ranges(folder: Folder, dataset: str, split: Any) -> list[ShardRange]:
    counts = [int(count) for count in split.get("shardLengths", ())]
    if min(counts, default=0) < 0 or (not counts and int(split.get("numBytes", 0))):
        raise ValueError(f"the split {split['name']!r} lacks the lengths of its shards")
    digits = max(5, len(str(len(counts))))
    ranges = []
    for index, count in enumerate(counts):
        number, total = f"{index:0{digits}}", f"{len(counts):0{digits}}"
        words = {
            "DATASET": dataset,
            "SPLIT": split["name"],
            "FILEFORMAT": "tfrecord",
            "SHARD_INDEX": number,
            "NUM_SHARDS": total,
            "SHARD_X_OF_Y": f"{number}-of-{total}",
        }
        pieces = re.split(r"\{(\w+)\}", split.get("filepathTemplate") or _USUAL_TEMPLATE)
        pieces[1::2] = [words[word] for word in pieces[1::2]]
        *folders, name = "".join(pieces).split("/")
        if not all(map(is_plain_name, [*folders, name])):
            raise ValueError(f"{''.join(pieces)!r} is not a file within the directory")
        home = folder.child("/".join(folders)) if folders else folder
        ranges.append(ShardRange(home, Shard(name, count, 0, 0), 0, count))
    return ranges
