"""Decoding images with Pillow, into arrays of (height, width, channels)."""

from __future__ import annotations

import io
from typing import Any

import numpy as np

from ingest.errors import InvalidArgumentError
from ingest.extras import require
from ingest.parsing.tensors import one_string
from ingest.values.dtypes import Array, as_dtype

# Pillow opens many more, some by running other programs.
_FORMATS = ("JPEG", "PNG", "GIF", "BMP", "WEBP")
_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
_PNG_DEPTH_AT = 24
_MOST_BYTES = 2 << 30


def decode_image(
    contents: Any,
    channels: int | None = None,
    dtype: Any = np.uint8,
    name: str | None = None,
    expand_animations: bool = True,
) -> Array:
    """A JPEG, PNG, GIF, BMP or WebP image. A float `dtype` gives values from 0 to 1.

    With `expand_animations`, a GIF or WebP has its frames on a first axis.
    """
    return _decode(contents, channels, dtype, all_frames=expand_animations)


def decode_jpeg(
    contents: Any,
    channels: int = 0,
    ratio: int = 1,
    fancy_upscaling: bool = True,
    try_recover_truncated: bool = False,
    acceptable_fraction: float = 1,
    dct_method: str = "",
    name: str | None = None,
) -> Array:
    """A JPEG image as uint8, made smaller by a `ratio` of 1, 2, 4 or 8.

    The accurate transform is always used, and a truncated image is always an error.
    """
    if ratio not in (1, 2, 4, 8):
        raise InvalidArgumentError(f"ratio must be 1, 2, 4 or 8, not {ratio!r}")
    return _decode(contents, channels, np.uint8, ratio=ratio)


def decode_png(
    contents: Any, channels: int = 0, dtype: Any = np.uint8, name: str | None = None
) -> Array:
    """A PNG image as uint8 or uint16. With 0 `channels` it keeps its own."""
    return _decode(contents, channels, dtype)


def _decode(
    contents: Any, channels: int | None, dtype: Any, ratio: int = 1, all_frames: bool = False
) -> Array:
    pillow, dtype, data = (
        require("PIL.Image", "image"),
        as_dtype(dtype),
        one_string(contents, "contents"),
    )
    if channels not in (None, 0, 1, 3, 4):
        raise InvalidArgumentError(f"channels must be 0, 1, 3 or 4, not {channels!r}")
    if dtype not in (np.uint8, np.uint16) and dtype.kind != "f":
        raise InvalidArgumentError(f"dtype must be uint8, uint16 or a float, not {dtype}")
    try:
        with pillow.open(io.BytesIO(data), formats=_FORMATS) as image:
            is_deep_colour = image.format == "PNG" and data[_PNG_DEPTH_AT] == 16
            if is_deep_colour and dtype != np.uint8 and not image.mode.startswith("I"):
                raise ValueError("Pillow reads only 8 of its 16 bits; pass dtype='uint8' for those")
            count = channels or _own_channels(image)
            if all_frames and image.format in ("GIF", "WEBP"):
                return _rescaled(_frames(image, count), dtype)
            return _rescaled(_pixels(_reduced(image, count, ratio), count), dtype)
    except pillow.UnidentifiedImageError:
        cause = f"it is not JPEG, PNG, GIF, BMP or WebP, and starts with {data[:12]!r}"
    except (OSError, ValueError, SyntaxError, EOFError, pillow.DecompressionBombError) as error:
        cause = str(error)
    raise InvalidArgumentError(f"cannot decode the image: {cause}")


def _own_channels(image: Any) -> int:
    if image.format == "GIF" or image.mode == "CMYK":
        return 3
    if image.mode == "P":
        return 3 + ("transparency" in image.info)
    return len(image.getbands())


def _reduced(image: Any, channels: int, ratio: int) -> Any:
    """A JPEG's decoder drops colour and size as it goes. Other formats have no ratio."""
    if image.format not in ("JPEG", "MPO"):
        return image
    wanted = tuple(-(-side // ratio) for side in image.size)
    image.draft("L" if channels == 1 else None, tuple(max(1, side // ratio) for side in image.size))
    return image if image.size == wanted else image.resize(wanted)


def _frames(image: Any, channels: int) -> Array:
    shape = image.n_frames, image.height, image.width, channels
    if np.prod(shape, dtype=float) > _MOST_BYTES:
        raise ValueError(f"its frames, of shape {shape}, are over the limit of 2 GiB")
    frames = np.empty(shape, np.uint8)
    for number in range(len(frames)):
        image.seek(number)
        frames[number] = _pixels(image, channels)
    return frames


def _pixels(image: Any, channels: int) -> Array:
    if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip
        pixels = np.asarray(image).astype(np.uint16)[..., None].repeat(channels, -1)
        pixels[..., 3:] = 0xFFFF
        return pixels
    if image.mode == "P" and "transparency" in image.info:
        image = image.convert("RGBA")
    converted = image if image.mode == _MODES[channels] else image.convert(_MODES[channels])
    return np.array(converted).reshape(image.height, image.width, channels)


def _rescaled(pixels: Array, dtype: np.dtype[Any]) -> Array:
    if pixels.dtype == dtype:
        return pixels
    if dtype.kind == "f":
        scaled: Array = pixels / np.iinfo(pixels.dtype).max
    else:
        scaled = pixels >> 8 if dtype == np.uint8 else pixels.astype(dtype) * 257
    return scaled.astype(dtype)
