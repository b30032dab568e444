"""What the inputs with columns share."""

from __future__ import annotations

import contextlib
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from ingest.convert.schemas import conformed_batch, merged, named_type, with_leaves
from ingest.convert.source import FileSource, Part
from ingest.errors import DataLossError, InvalidArgumentError
from ingest.storage.urls import redact


class TableSource(FileSource):
    """Applies `columns` and `types` to the tables that a subclass reads."""

    def settle(self, findings: list[Any]) -> None:
        self.choose_columns(merged(findings))

    def choose_columns(self, found: Any) -> None:
        refuse_repeats(found.names, "the input")
        wanted = list(dict.fromkeys(self.options.columns or found.names))
        known = set(found.names)
        for name in (*wanted, *self.options.types):
            if name not in known:
                shown = ", ".join(map(repr, found.names[:20])) + ", ..." * (len(found) > 20)
                raise InvalidArgumentError(f"there is no column {name!r}; there are {shown}")
        self.schema = pa.schema([(name, self._type_of(found.field(name))) for name in wanted])

    def _type_of(self, field: Any) -> Any:
        asked = self.options.types.get(field.name)
        return with_leaves(field.type, lambda _: named_type(asked)) if asked else field.type

    @abstractmethod
    def tables(self, part: Part) -> Iterator[Any]:
        """RecordBatches, whose columns may be other than the schema's."""

    def batches(self, part: Part) -> Iterator[Any]:
        return (conformed_batch(batch, self.schema) for batch in self.tables(part))


def refuse_repeats(names: list[str], where: str, advice: str = "rename one") -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise InvalidArgumentError(f"{where} has {count} columns named {name!r}; {advice}")


@contextlib.contextmanager
def reading_as(format_name: str, url: str, *failures: type[Exception]) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, *failures) as error:
        raise DataLossError(f"cannot be read as {format_name}: {error}", redact(url)) from None
