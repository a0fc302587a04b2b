"""Example pictures: how they are cut, kept and told apart."""

import io

import numpy as np
from PIL import Image

from skyloupe.core.geometry import Box
from skyloupe.imagery.jpeg import as_jpeg
from skyloupe.imagery.raster import Raster
from skyloupe.imagery.rendering import Pixels

KEPT_PX = 448  # the longer side: enough for any common encoder
_ZOOM = 1.3  # ImageRAG's, section V-D1


def example_window(box: Box, bounds: Box) -> Box:
    """Square, so that the encoder does not see the thing squashed."""
    return box.square(_ZOOM * box.longer_side, bounds)


def example_pixels(raster: Raster, box: Box | None = None) -> Pixels:
    """All of an image, or what is about a box given in its pixels as a viewer shows them."""
    window = example_window(raster.from_viewed(box), raster.bounds) if box else raster.bounds
    return raster.view(window, int(min(window.longer_side, KEPT_PX)))


def example_jpeg(pixels: Pixels) -> bytes:
    return as_jpeg(Image.fromarray(pixels), quality=95, subsampling=0)


def from_jpeg(data: bytes) -> Image.Image:
    picture = Image.open(io.BytesIO(data), formats=["JPEG"])
    if max(picture.size) > KEPT_PX:
        raise OSError("a picture is larger than any that Skyloupe keeps")
    return picture.convert("RGB")


def difference_hash(picture: Image.Image) -> int:
    """The d-hash: whether each of 8 x 8 cells is darker than the next. Signed, for SQLite."""
    grey = np.asarray(picture.convert("L").resize((9, 8), Image.Resampling.LANCZOS))
    return int.from_bytes(np.packbits(grey[:, 1:] > grey[:, :-1]).tobytes(), signed=True)
