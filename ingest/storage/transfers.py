"""What the readers of one pipeline have in common."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ingest.storage.budget import Budget
from ingest.storage.credentials import origin, secrets_in
from ingest.storage.ledger import Ledger
from ingest.storage.urls import ARCHIVES, StorageOptions

if TYPE_CHECKING:
    from ingest.storage.remote import RemoteStream

_EARLY_ROOM = 1 << 20
_OPEN_ARCHIVES = 32


class Transfers:
    """The memory budget, the versions read, and downloads that began before their turn."""

    def __init__(self, ledger: Ledger | None = None, budget: Budget | None = None) -> None:
        self.budget, self.ledger = budget or Budget(), ledger or Ledger()
        # The servers that were read with a credential in the URL.
        self.private_origins: set[str] = set()
        # For each URL that somebody watches, the options that it has been opened with.
        self.watched: dict[str, list[StorageOptions]] = {}
        self._early: dict[str, RemoteStream] = {}
        self._archives: dict[str, Any] = {}

    @staticmethod
    def of(shared: dict[str, Any]) -> Transfers:
        """The one in a context's `shared`."""
        transfers: Transfers = shared.get("transfers") or shared.setdefault(
            "transfers", Transfers()
        )
        return transfers

    def start_early(self, url: str, options: StorageOptions) -> bool:
        """Begin a download that `stream` will probably be asked for. False if there is no room."""
        has_room = self.budget.has_free(_EARLY_ROOM)
        if has_room and url not in self._early:
            stream = self._start(url, options, 0)
            if self._early.setdefault(url, stream) is not stream:
                stream.close()
        return has_room

    def drop_early(self, url: str) -> None:
        if stream := self._early.pop(url, None):
            stream.close()

    def early_stamp(self, url: str) -> str | None:
        """What `StoredFile.stamp` would give, if a download under way tells it for nothing."""
        stream = self._early.get(url)
        version = stream.first_version() if stream else None
        return str(version) if version and version.size is not None else None

    def stream(self, url: str, options: StorageOptions, offset: int) -> RemoteStream:
        if secrets_in(url):
            self.private_origins.add(origin(url))
        self.watched.get(url, []).append(options)
        if not offset and (stream := self._early.pop(url, None)):
            if stream.download.options == options:
                return stream
            stream.close()
        return self._start(url, options, offset)

    def _start(self, url: str, options: StorageOptions, offset: int) -> RemoteStream:
        from ingest.storage.download import Download
        from ingest.storage.remote import RemoteStream

        return RemoteStream(Download(url, options, self._locate), offset, self.budget)

    def _locate(self, url: str, options: StorageOptions) -> tuple[Any, str]:
        """fsspec would read an archive's whole directory again for each of its members."""
        from ingest.storage.chains import locate

        member, _, archive = url.partition("::")
        if not member.startswith(ARCHIVES):
            return locate(url, options)
        fs = self._archives.pop(archive, None) or locate(url, options)[0]
        self._archives = dict([*self._archives.items(), (archive, fs)][-_OPEN_ARCHIVES:])
        return fs, fs._strip_protocol(member)
