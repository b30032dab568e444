"""Recognising what a byte string holds."""

from __future__ import annotations

import contextlib
import importlib.util
import io
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from ingest.extras import require
from ingest.formats.protos.tensor_pb2 import Tensor
from ingest.parsing.tensors import LAYOUTS
from ingest.values.composite import splits_of
from ingest.values.dtypes import Array, dtype_name
from ingest.values.spans import LENGTH, Spans


class Content(NamedTuple):
    """A format whose first bytes are `signature`, in which "?" stands for any byte."""

    name: str
    suffix: str
    signature: bytes


IMAGES = (
    Content("JPEG", ".jpg", b"\xff\xd8\xff"),
    Content("PNG", ".png", b"\x89PNG\r\n\x1a\n"),
    Content("GIF", ".gif", b"GIF89a"),
    Content("GIF", ".gif", b"GIF87a"),
    Content("WebP", ".webp", b"RIFF????WEBP"),
)
# A serialized tensor starts with its dtype and its shape.
TENSOR = Content("tensor", ".pb", b"\x08?\x12")
UNKNOWN = Content("binary", ".bin", b"")
CONTENTS = (
    UNKNOWN,
    *IMAGES,
    TENSOR,
    Content("WAV", ".wav", b"RIFF????WAVE"),
    Content("NPY", ".npy", b"\x93NUMPY"),
)
_TENSOR_DTYPES = {14: "bfloat16"} | {it[0]: dtype_name(dtype) for dtype, it in LAYOUTS.items()}
_PREFIX_BYTES = max(len(content.signature) for content in CONTENTS)
_CONTROLS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]")
_MAY_START = np.isin(np.arange(256), [ord(content.signature[:1]) for content in CONTENTS[1:]])


def match_signatures(values: Spans) -> Array:
    """For each value, the index in CONTENTS of the format that it starts like."""
    clipped = Spans(values.table.copy(), values.owners)
    clipped.table[:, LENGTH] = lengths = np.minimum(values.lengths, _PREFIX_BYTES)
    data = np.append(clipped.packed()[0], np.zeros(_PREFIX_BYTES, np.uint8))
    starts = splits_of(lengths)[:-1]
    rows = np.flatnonzero(_MAY_START[data[starts]])
    prefixes = data[starts[rows, None] + np.arange(_PREFIX_BYTES)]
    found = np.zeros(len(values), np.int64)
    for index, content in enumerate(CONTENTS if len(rows) else ()):
        wanted = np.frombuffer(content.signature, np.uint8)
        fits = ((prefixes[:, : len(wanted)] == wanted) | (wanted == ord("?"))).all(1)
        found[rows[fits & (lengths[rows] >= len(wanted))]] = index
    return found


def content_of(value: bytes) -> Content:
    content = CONTENTS[int(match_signatures(Spans.of_bytes([value]))[0])]
    return UNKNOWN if content == TENSOR and not describe(value, content) else content


def describe(value: bytes, content: Content) -> str | None:
    """A tensor's dtype and shape or, if Pillow is installed, an image's size and mode."""
    if content == TENSOR:
        return _describe_tensor(value)
    if content in IMAGES and importlib.util.find_spec("PIL"):
        with contextlib.suppress(ValueError), open_image(value) as image:
            return f"{image.width}x{image.height} {image.mode}"
    return None


@contextlib.contextmanager
def open_image(value: bytes) -> Iterator[Any]:
    """The Pillow image in `value`. A damaged or huge one is a ValueError, also when it is used."""
    pillow = require("PIL.Image", "image")
    formats = [content.name.upper() for content in IMAGES]
    try:
        with pillow.open(io.BytesIO(value), formats=formats) as image:
            yield image
    except (OSError, SyntaxError, pillow.DecompressionBombError) as error:
        raise ValueError("the image is damaged or too large") from error


def _describe_tensor(value: bytes) -> str | None:
    try:
        tensor = Tensor.FromString(value)
    except DecodeError:
        return None
    shape = [axis.size for axis in tensor.shape.axis]
    is_sound = (
        tensor.HasField("shape")
        and tensor.dtype in _TENSOR_DTYPES
        and not len(UnknownFieldSet(tensor)) + len(UnknownFieldSet(tensor.shape))
        and (len(tensor.ListFields()) > 2 or 0 in shape)
    )
    return f"{_TENSOR_DTYPES[tensor.dtype]} {shape}" if is_sound else None


def as_text(value: bytes) -> str | None:
    """`value` as a str, if it is UTF-8 with no ASCII controls but tabs and line ends."""
    try:
        text = value.decode()
    except UnicodeDecodeError:
        return None
    return None if _CONTROLS.search(text) else text
