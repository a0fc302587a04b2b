"""A second look at single proposals: each is shown to the encoder with its surroundings faded."""

from collections.abc import Sequence
from math import isqrt

import numpy as np
import shapely
from PIL import Image, ImageDraw, ImageFilter

from skyloupe.core.geometry import Box
from skyloupe.imagery.raster import Raster
from skyloupe.imagery.rendering import Pixels
from skyloupe.models.encoder import Encoder, unit
from skyloupe.tools.query import Query

# Four crops to a picture tell objects from the rest nearly as well as one, at a quarter the cost.
_QUARTERS = (0, 0), (1, 0), (0, 1), (1, 1)
_ZOOM = 1.6
# Unfaded, a wing or a shadow scores as well as the object beside it; blanked, a court loses
# the surroundings that make it one.
_CONTRAST_KEPT = 0.3
_MARGIN = 0.05  # of the crop's side


def check_crops(
    raster: Raster, encoder: Encoder, query: Query, hulls: Sequence[shapely.Polygon]
) -> list[float]:
    """For each outline, the log-odds that the patches on it show the thing."""
    side, half = encoder.info.side, encoder.info.side // 2
    pictures = np.full((-(-len(hulls) // 4), side, side, 3), 128, np.uint8)
    masks = [Image.new("L", (side, side)) for _ in hulls]
    for n, hull in enumerate(hulls):
        x, y = (half * step for step in _QUARTERS[n % 4])
        pictures[n // 4, y : y + half, x : x + half], mask = _faded_crop(raster, hull, half)
        masks[n].paste(mask, (x, y))
    patches = [vectors[1:] for vectors in encoder.images(pictures)]
    grid = (isqrt(len(patches[0])),) * 2
    means = [
        np.asarray(mask.resize(grid, Image.Resampling.BOX)).ravel() @ patches[n // 4]
        for n, mask in enumerate(masks)
    ]
    return [*map(float, query.log_odds(unit(np.array(means))))]


def _faded_crop(raster: Raster, hull: shapely.Polygon, side: int) -> tuple[Pixels, Image.Image]:
    box = Box(*hull.bounds)
    window = box.square(_ZOOM * box.longer_side, raster.bounds)
    outline = shapely.get_coordinates(hull.buffer(_MARGIN * window.width))
    mask = Image.new("L", (side, side))
    ImageDraw.Draw(mask).polygon(
        ((outline - window[:2]) * side / window.width).ravel().tolist(), 255
    )
    mask = mask.filter(ImageFilter.GaussianBlur(_MARGIN * side / 2))

    pixels, share = raster.read(window, (side, side)), np.asarray(mask) / 255
    ground = np.median(pixels[share <= np.median(share)], axis=0)
    kept = _CONTRAST_KEPT + (1 - _CONTRAST_KEPT) * share[..., None]
    return np.asarray(ground + kept * (pixels - ground), dtype=np.uint8), mask
