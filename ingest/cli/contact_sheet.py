"""Many images as one picture."""

from __future__ import annotations

import io
import math
from typing import Any

import numpy as np

from ingest.cli.contents import open_image
from ingest.extras import require

_TILE, _GAP, _CAPTION = 128, 6, 14
_BACKGROUND = (235, 235, 235)


class ContactSheet:
    """A grid of captioned thumbnails. `unreadable` counts the tiles that had to stay blank."""

    def __init__(self) -> None:
        self._pillow = require("PIL.Image", "image")
        self._tiles: list[tuple[Any, str]] = []
        self.unreadable = 0

    def __len__(self) -> int:
        return len(self._tiles)

    def add(self, value: bytes, caption: str) -> None:
        try:
            with open_image(value) as image:
                self._tiles.append((self._thumbnail(image), caption))
        except ValueError:
            self._tiles.append((None, f"{caption} unreadable"))
            self.unreadable += 1

    def _thumbnail(self, image: Any) -> Any:
        image.draft(None, (_TILE, _TILE))
        if image.mode.startswith("I"):  # 16 bits, as in depth maps, would be clipped to white
            pixels = np.asarray(image, np.float32)
            image = self._pillow.fromarray((pixels * 255 / max(pixels.max(), 1)).astype(np.uint8))
        scale = _TILE / max(image.size)
        size = [max(1, round(side * scale)) for side in image.size]
        resampling = self._pillow.Resampling
        return image.convert("RGBA").resize(
            size, resampling.NEAREST if scale > 1 else resampling.LANCZOS
        )

    def encode(self, image_format: str) -> bytes:
        columns = math.ceil(math.sqrt(len(self)))
        width, height = _TILE + _GAP, _TILE + _CAPTION + _GAP
        size = columns * width + _GAP, math.ceil(len(self) / columns) * height + _GAP
        sheet = self._pillow.new("RGB", size, _BACKGROUND)
        draw = require("PIL.ImageDraw", "image").Draw(sheet)
        for index, (tile, caption) in enumerate(self._tiles):
            left, top = _GAP + index % columns * width, _GAP + index // columns * height
            if tile:
                corner = left + (_TILE - tile.width) // 2, top + (_TILE - tile.height) // 2
                sheet.paste(tile, corner, tile)
            while draw.textlength(caption) > _TILE:
                caption = caption[:-1]
            draw.text((left, top + _TILE + 1), caption, fill="black")
        encoded = io.BytesIO()
        sheet.save(encoded, image_format)
        return encoded.getvalue()
