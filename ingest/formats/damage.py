"""Reading on past damage, and the account of what that cost."""

from __future__ import annotations

import contextlib
from typing import NamedTuple

from ingest.errors import DataLossError, describe_place
from ingest.formats.decoding import SIZE_LIMIT, Decoder, Resumed
from ingest.values.columns import Column


class Damage(NamedTuple):
    """A stretch of `size` bytes that was passed over. In a compressed file, inflated bytes count.

    Unless `certain`, the records after it may be part of a lost record's payload.
    """

    path: str
    record: int
    offset: int
    size: int
    cause: str
    certain: bool = True

    def __str__(self) -> str:
        place = describe_place(self.path, self.record, self.offset)
        doubt = (
            "; the end of the lost record is unknown, so if its payload held TFRecord framing, "
            "the records that follow may come from inside it"
        )
        return (
            f"{place}: {self.cause} ({self.size:,} bytes passed over){doubt * (not self.certain)}"
        )


def read_past_damage(decoder: Decoder) -> tuple[Column | None, Damage | None]:
    """The next sound chunk or None at the end, and the damage that lay before it.

    A file with no sound record is not damaged data but the wrong file, and stays an error.
    """
    record, offset = decoder.record, None
    chunk, cause, certain = None, "", True
    while True:
        try:
            end = decoder.blocks.offset
            chunk = decoder.read()
            break
        except DataLossError as error:
            if offset is None:
                offset, cause = decoder.blocks.offset, error.cause
        try:
            resumed = decoder.pass_damage()
        except DataLossError as error:
            resumed = Resumed.NOWHERE
            cause += f"; {error.cause}" * (error.cause not in cause)
        if resumed is Resumed.NOWHERE:
            cause += "; the rest of the file is lost" * bool(record)
            end = _drain(decoder) if record else offset
            break
        certain &= resumed is Resumed.AT_RECORD
    if offset is None:
        return chunk, None
    if chunk is None and not record:
        raise DataLossError(cause, decoder.file.name, record, offset)
    certain |= chunk is None
    return chunk, Damage(decoder.file.name, record, offset, end - offset, cause, certain)


def _drain(decoder: Decoder) -> int:
    """The offset at which the readable content ends."""
    with contextlib.suppress(DataLossError):
        while len(decoder.blocks.read(SIZE_LIMIT)):
            pass
    return decoder.blocks.offset
