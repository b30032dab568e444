"""What the readers of one pipeline have in common."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ingest.storage.budget import Budget
from ingest.storage.credentials import origin, secrets_in
from ingest.storage.ledger import Ledger
from ingest.storage.urls import StorageOptions

if TYPE_CHECKING:
    from ingest.storage.remote import RemoteStream


class Transfers:
    """The memory budget, the versions read, and downloads that began before their turn."""

    def __init__(self, ledger: Ledger | None = None) -> None:
        self.budget, self.ledger = Budget(), ledger or Ledger()
        # The servers that were read with a credential in the URL.
        self.private_origins: set[str] = set()
        # For each URL that somebody watches, the options that it has been opened with.
        self.watched: dict[str, list[StorageOptions]] = {}
        self._early: dict[str, RemoteStream] = {}

    @staticmethod
    def of(shared: dict[str, Any]) -> Transfers:
        """The one in a context's `shared`."""
        transfers: Transfers = shared.get("transfers") or shared.setdefault(
            "transfers", Transfers()
        )
        return transfers

    def start_early(self, url: str, options: StorageOptions) -> None:
        from ingest.storage.remote import RemoteStream

        if url not in self._early:
            stream = RemoteStream(url, options, 0, self.budget)
            if self._early.setdefault(url, stream) is not stream:
                stream.close()

    def drop_early(self, url: str) -> None:
        if stream := self._early.pop(url, None):
            stream.close()

    def stream(self, url: str, options: StorageOptions, offset: int) -> RemoteStream:
        from ingest.storage.remote import RemoteStream

        if secrets_in(url):
            self.private_origins.add(origin(url))
        self.watched.get(url, []).append(options)
        if not offset and (stream := self._early.pop(url, None)):
            if stream.download.options == options:
                return stream
            stream.close()
        return RemoteStream(url, options, offset, self.budget)
