"""What the user asks of a conversion."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ingest.errors import InvalidArgumentError
from ingest.storage.urls import StorageOptions


@dataclass(frozen=True)
class Options:
    """The keywords of `convert`. Each is described by its flag in `ingest convert --help`."""

    source_format: str | None = None
    destination_format: str | None = None
    columns: Sequence[str] | None = None
    types: Mapping[str, str] = field(default_factory=dict)
    shards: int | None = None
    shard_size: int | None = None
    compression: str | None = None
    float64: str = "error"
    shuffle: bool = False
    seed: int = 0
    check: bool = False
    overwrite: bool = False
    resume: bool = False
    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    header_row: int | None = None
    skip_rows: int | None = None
    skip_footer: int | None = None
    nulls: Sequence[str] = ()
    quotes: bool = True
    verbatim: bool = False
    storage_options: StorageOptions = field(default=None, repr=False)

    def __post_init__(self) -> None:
        least = {"shards": 1, "shard_size": 1}
        for name in (*least, "seed", "header_row", "skip_rows", "skip_footer"):
            value = getattr(self, name)
            if value is not None and value < least.get(name, 0):
                flag = name.replace("_", "-")
                raise InvalidArgumentError(f"--{flag} must be at least {least.get(name, 0)}")
        if self.shards and self.shard_size:
            raise InvalidArgumentError("give --shards or --shard-size, not both")
        if isinstance(self.columns, str) or isinstance(self.nulls, str):
            raise InvalidArgumentError("columns and nulls are lists of strings")
        if self.decimal not in (None, ".", ","):
            raise InvalidArgumentError("--decimal must be '.' or ','")
        if self.delimiter is not None and (
            len(self.delimiter.encode()) != 1 or self.delimiter in '"\r\n'
        ):
            raise InvalidArgumentError("--delimiter must be one ASCII character, such as ';'")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise InvalidArgumentError(f"--encoding {self.encoding} is unknown") from None

    def wants(self, column: str) -> bool:
        return not self.columns or column in self.columns
