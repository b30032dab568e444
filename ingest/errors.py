"""The exceptions that a pipeline raises, under TensorFlow's names."""

from __future__ import annotations

from typing import Any


class OpError(Exception):
    """The base of every error that comes from data or storage."""

    def __init__(
        self, *args: object, message: str | None = None, node_def: Any = None, op: Any = None
    ) -> None:
        # TensorFlow's arguments are (node_def, op, message). PyTorch passes `message` by name.
        if message is not None:
            args = (message,)
        elif len(args) == 3 and args[0] is None:
            args = args[2:]
        super().__init__(*args)

    @property
    def message(self) -> str:
        return str(self)


class InvalidArgumentError(OpError, ValueError):
    """An argument or an element does not fit what was asked of it."""


class DataLossError(OpError):
    """Stored data is damaged, or is not in the format that it was read as.

    `record` counts from 0. In a compressed file, `offset` counts inflated bytes.
    """

    def __init__(
        self,
        cause: str | None = "",
        path: str | None = None,
        record: int | None = None,
        offset: int | None = None,
        *,
        message: str | None = None,
        node_def: Any = None,
        op: Any = None,
    ) -> None:
        if cause is None:  # TensorFlow's arguments
            cause, path, record = str(record), None, None
        cause = message or cause
        super().__init__(cause, path, record, offset)
        self.cause, self.path, self.record, self.offset = cause, path, record, offset

    def __str__(self) -> str:
        place = describe_place(self.path, self.record, self.offset)
        return f"{place}: {self.cause}" if place else self.cause


class NotFoundError(OpError, FileNotFoundError):
    """A file does not exist."""


class NoMatchError(NotFoundError, InvalidArgumentError):
    """A pattern matches no file, which TensorFlow reports as an invalid argument."""


class PermissionDeniedError(OpError, PermissionError):
    """Storage refused access."""


class AlreadyExistsError(OpError, FileExistsError):
    """Writing would replace something that was not asked to be replaced."""


class FailedPreconditionError(OpError):
    """Files or a saved state are no longer what the operation relies on."""


class ResourceExhaustedError(OpError, OSError):
    """A disk or a quota is full."""


class UnavailableError(OpError, OSError):
    """Storage could not be read."""


class OutOfRangeError(OpError):
    """`get_next()` was called after the last element."""


def describe_place(path: str | None, record: int | None, offset: int | None) -> str:
    parts = [
        path,
        None if record is None else f"record {record}",
        None if offset is None else f"byte offset {offset}",
    ]
    return ", ".join(part for part in parts if part)
