"""Writing a file that appears whole or not at all."""

from __future__ import annotations

import contextlib
import os
import secrets
from typing import Any, Self

from ingest.storage.urls import StorageOptions, filesystem, is_local, naming_errors


class AtomicFile:
    """`commit` puts the file under its name. A `with` block commits unless it raises."""

    def __init__(self, url: str, options: StorageOptions = None) -> None:
        self.url = url
        with naming_errors(url):
            if is_local(url):
                folder, name = os.path.split(os.path.abspath(url))
                os.makedirs(folder, exist_ok=True)
                self._temporary = os.path.join(folder, f".{name}.{secrets.token_hex(8)}.tmp")
                self._file: Any = open(self._temporary, "xb")  # noqa: SIM115
            else:
                fs, path = filesystem(url, {**(options or {}), "skip_instance_cache": True})
                self._file = fs.open(path, "wb", autocommit=False)

    def write(self, data: Any) -> None:
        with naming_errors(self.url):
            self._file.write(data)

    def commit(self) -> None:
        try:
            with naming_errors(self.url):
                if is_local(self.url):
                    self._file.flush()
                    os.fsync(self._file.fileno())
                    self._file.close()
                    os.replace(self._temporary, self.url)
                else:
                    self._file.close()
                    self._file.commit()
        except BaseException:
            self.discard()
            raise

    def discard(self) -> None:
        with contextlib.suppress(OSError):
            self._file.close()
        with contextlib.suppress(OSError):
            os.remove(self._temporary) if is_local(self.url) else self._file.discard()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        self.commit() if kind is None else self.discard()
