"""Tiles and thumbnails, for a map in a browser."""

from collections.abc import Sequence
from math import ceil, log2

import numpy as np
from PIL import Image
from rasterio.windows import Window

from skyloupe.core.errors import MissingError
from skyloupe.core.geometry import Box
from skyloupe.imagery.raster import Raster, upright
from skyloupe.imagery.rendering import Rendering
from skyloupe.imagery.source import BLOCK, Source

TILE_PX = BLOCK
_THUMBNAIL_PX = 320


def levels_of(raster: Raster) -> int:
    """Level 0 is at full size, and the last fits in one tile."""
    return max(ceil(log2(raster.bounds.longer_side / TILE_PX)), 0) + 1


def tile(raster: Raster, level: int, column: int, row: int) -> Image.Image:
    """Past the image's edge it repeats the last pixels, so that JPEG leaves no dark seam."""
    shrink = 2 ** min(level, levels_of(raster))
    edges = (TILE_PX * shrink * n for n in (column, row, column + 1, row + 1))
    if level >= levels_of(raster) or not (box := Box(*edges).clipped(raster.bounds)).area:
        raise MissingError("The image has no such tile.")
    width, height = ceil(box.width / shrink), ceil(box.height / shrink)
    margins = (0, TILE_PX - height), (0, TILE_PX - width), (0, 0)
    return Image.fromarray(np.pad(raster.read(box, (width, height)), margins, "edge"))


def thumbnail(source: Source, bands: Sequence[int] | None) -> Image.Image:
    """Straight from the file, so that listing a folder fills neither the memory nor the cache."""
    source.chunks()  # which forgives a whole JPEG its odd header
    rendering = Rendering.of(source, bands)
    shrink = max(max(source.width, source.height) // (2 * _THUMBNAIL_PX), 1)
    read = source.read(rendering.needed, Window(0, 0, source.width, source.height), shrink)
    picture = Image.fromarray(upright(rendering.render(*read), source.orientation())[..., :3])
    picture.thumbnail((_THUMBNAIL_PX, _THUMBNAIL_PX))
    return picture
