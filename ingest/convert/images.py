"""A folder of images, with a folder for each label. The images are copied, never decoded."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from ingest.convert.formats import is_image
from ingest.convert.source import BATCH_BYTES, Part, SeekableFile, groups_of
from ingest.convert.tables import TableSource
from ingest.errors import InvalidArgumentError
from ingest.storage.urls import filesystem, naming_errors, redact

_SPLITS = {"train", "training", "test", "testing", "val", "valid", "validation", "eval"}
_COLUMNS = [("image", "binary"), ("label", "int64"), ("label_name", "string"), ("path", "string")]


def _label(path: str) -> str | None:
    return path.partition("/")[0] if "/" in path else None


def _links_to_folder(entry: dict[str, Any]) -> bool:
    path = entry["name"]
    if not entry.get("islink") or not os.path.isdir(path):
        return False
    if any(map(Path(path).samefile, Path(path).parents)):
        raise InvalidArgumentError(f"{path} links to a folder that holds it; remove the link")
    return True


class ImageSource(TableSource):
    reads_folders = True

    def _walk(self, folder: str, prefix: str = "") -> Iterator[tuple[str, int]]:
        """Each visible file's path within `folder`, and its size."""
        fs, root = filesystem(folder, self.options.storage_options)
        here = posixpath.join(root, prefix).rstrip("/")
        for entry in sorted(fs.ls(here, detail=True), key=lambda entry: entry["name"]):
            name = posixpath.basename(entry["name"].rstrip("/"))
            if name.startswith(".") or name == "__MACOSX" or entry["name"].rstrip("/") == here:
                continue
            if entry["type"] == "directory" or _links_to_folder(entry):
                yield from self._walk(folder, f"{prefix}{name}/")
            else:
                yield prefix + name, entry["size"]

    def survey(self, url: str) -> tuple[list[Part], Any]:
        with naming_errors(url):
            files = dict(self._walk(url))
        paths = list(filter(is_image, files))
        if not paths:
            raise InvalidArgumentError(
                f"{redact(url)} holds no images; name the format with --from"
            )
        labels = set(filter(None, map(_label, paths)))
        if labels <= _SPLITS and any(path.count("/") > 1 for path in paths):
            raise InvalidArgumentError(
                f"the folders in {redact(url)} are splits, not labels; convert each by itself, "
                f"such as {posixpath.join(redact(url), min(labels))}"
            )
        parts = [
            Part(redact(url), len(group), sum(files[path] for path in group), (url, group))
            for group in groups_of(paths, files.__getitem__, BATCH_BYTES)
        ]
        return parts, (labels, sorted(files.keys() - set(paths)))

    def settle(self, findings: list[Any]) -> None:
        labels = sorted({label for found, _ in findings for label in found})
        self._numbers = {label: number for number, label in enumerate(labels)}
        if others := [path for _, paths in findings for path in paths]:
            self.notes.append(
                f"left out files that are not images: {others[0]!r} ({len(others):,} in all)"
            )
        self.choose_columns(
            pa.schema([pair for pair in _COLUMNS if labels or "label" not in pair[0]])
        )

    def tables(self, part: Part) -> Iterator[Any]:
        folder, paths = part.place
        labels = list(map(_label, paths))
        columns: dict[str, list[Any]] = {
            "label": [self._numbers.get(label) for label in labels],
            "label_name": labels,
            "path": paths,
        }
        if self.options.wants("image"):
            columns["image"] = [self._content(posixpath.join(folder, path)) for path in paths]
        try:
            yield pa.record_batch(columns)
        except UnicodeEncodeError as error:
            raise InvalidArgumentError(
                f"the name {error.object!r} is not UTF-8; rename it"
            ) from None

    def _content(self, url: str) -> bytes:
        with SeekableFile(url, self.options) as file:
            return bytes(file.read())
