"""The files directly in one folder. No name is ever taken as a pattern."""

from __future__ import annotations

import contextlib
import os
import posixpath
from dataclasses import dataclass, field
from typing import Any

from ingest.storage.files import StoredFile
from ingest.storage.urls import StorageOptions, filesystem, is_local, naming_errors


def is_plain_name(name: str) -> bool:
    """Whether `name`, joined to a folder, is a file in that folder."""
    return name not in ("", ".", "..") and not any(mark in name for mark in ("/", "\\", "\0", "::"))


@dataclass(frozen=True)
class Folder:
    url: str
    options: StorageOptions = field(default=None, repr=False)

    def url_of(self, name: str) -> str:
        inner, chain, outer = (self.url, "", "") if is_local(self.url) else self.url.partition("::")
        return posixpath.join(inner, name) + chain + outer

    def child(self, name: str) -> Folder:
        return Folder(self.url_of(name), self.options)

    @property
    def can_be_listed(self) -> bool:
        return not self.url.startswith(("http://", "https://"))

    def sizes(self) -> dict[str, int | None]:
        """Each file's size, if the store tells it. A folder that does not exist is empty."""
        with naming_errors(self.url, self.options), contextlib.suppress(FileNotFoundError):
            if is_local(self.url):
                with os.scandir(self.url or ".") as entries:
                    return {item.name: item.stat().st_size for item in entries if item.is_file()}
            fs, path = self._locate("")
            files = [item for item in fs.ls(path, detail=True) if item["type"] == "file"]
            return {posixpath.basename(item["name"]): item["size"] for item in files}
        return {}

    def read(self, name: str) -> bytes:
        """The whole of a small file."""
        url, content, block = self.url_of(name), bytearray(), memoryview(bytearray(1 << 16))
        with (
            naming_errors(url, self.options),
            contextlib.closing(StoredFile(url, self.options).open()) as file,
        ):
            while count := file.readinto(block):
                content += block[:count]
        return bytes(content)

    def read_range(self, name: str, start: int, stop: int) -> bytes:
        (data,) = StoredFile(self.url_of(name), self.options).read_ranges([(start, stop)])
        return data.tobytes()

    def move(self, name: str, target: Folder, new_name: str) -> None:
        """Move a file to another folder of the same store, replacing what is there."""
        with naming_errors(self.url_of(name), self.options):
            if is_local(self.url):
                os.replace(self.url_of(name), target.url_of(new_name))
                return
            fs, path = self._locate(name)
            fs.cp_file(path, target._locate(new_name)[1])
            fs.rm_file(path)

    def remove(self, name: str) -> None:
        with naming_errors(self.url_of(name), self.options), contextlib.suppress(FileNotFoundError):
            if is_local(self.url):
                os.remove(self.url_of(name))
            else:
                fs, path = self._locate(name)
                fs.rm_file(path)

    def remove_if_empty(self) -> None:
        # An object store has no folders to remove, and fsspec would take one for a bucket.
        if is_local(self.url):
            with contextlib.suppress(OSError):
                os.rmdir(self.url)

    def _locate(self, name: str) -> tuple[Any, str]:
        return filesystem(self.url_of(name), self.options)
