"""The oriented extents of a mask."""

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy import ndimage

from skyloupe.core.findings import Line, Shape
from skyloupe.core.geometry import Box
from skyloupe.imagery.colour import paint_shares
from skyloupe.imagery.raster import Raster

_SHAPE_PX = 64
_SOLID = 0.75  # of its convex hull
_CELL_CORNERS = np.array([(-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5)])


def shape_of(
    centres: NDArray[np.float64], cell: NDArray[np.float64], colours: dict[str, float]
) -> tuple[Shape, shapely.Polygon]:
    """The shape and convex hull of the cells with these `centres`, given in reading order."""
    row_ends = np.flatnonzero(np.diff(centres[:, 1]))
    rim = centres[[0, *row_ends, *row_ends + 1, -1]]
    hull = shapely.linestrings((rim[:, None] + _CELL_CORNERS * cell).reshape(-1, 2)).convex_hull
    area, offsets = float(len(centres) * cell.prod()), centres - centres.mean(0)
    if area >= _SOLID * hull.area:
        sides = np.diff(shapely.get_coordinates(hull.oriented_envelope)[:3], axis=0)
        axes = sides / np.linalg.norm(sides, axis=1, keepdims=True)
    else:  # the smallest rectangle round a cross, such as an airplane, lies at a slant to it
        axes = np.linalg.eigh(offsets.T @ offsets)[1].T
    along = centres @ axes.T
    low, high = along.min(0) - cell.mean() / 2, along.max(0) + cell.mean() / 2
    middle = (low + high) / 2 @ axes

    def span(n: np.intp) -> Line:
        (x1, y1), (x2, y2) = middle + np.outer((-0.5, 0.5), axes[n] * (high - low)[n])
        return (float(x1), float(y1)), (float(x2), float(y2))

    width, length = map(span, np.argsort(high - low))
    return Shape(length=length, width=width, area=area, colours=colours), hull


def shape_in(raster: Raster, box: Box, corners: NDArray[np.float64] | None = None) -> Shape:
    """Of a detected object: its rectangle if `corners` are known, with the longer side first, and
    else the pixels in its box that differ from those round it."""
    window = box.grown(0.1 * box.longer_side + 1).clipped(raster.bounds).rounded()
    side = int(np.clip(2 * window.longer_side, 16, _SHAPE_PX))
    pixels, cell = raster.read(window, (side, side)), np.array([window.width, window.height]) / side
    centres = (np.indices(pixels.shape[:2]).T + 0.5) * cell + window[:2]
    inside = ((centres >= box[:2]) & (centres <= box[2:])).all(-1)
    if corners is not None:
        outline = shapely.Polygon(corners)
        mask = shapely.intersects_xy(outline, centres[..., 0], centres[..., 1])
        middles = (corners + np.roll(corners, -1, axis=0)) / 2
        colours = paint_shares(pixels[mask if mask.any() else inside])
        length, width = middles[[3, 1]].tolist(), middles[[0, 2]].tolist()
        return Shape(length=length, width=width, area=outline.area, colours=colours)
    ground = np.median(pixels[~inside] if not inside.all() else pixels[0], axis=0)
    contrast = np.linalg.norm(pixels - ground, axis=-1)
    mask = largest_part(inside & (contrast >= np.percentile(contrast[inside], 90) / 3))
    return shape_of(centres[mask], cell, paint_shares(pixels[mask]))[0]


def largest_part(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    parts, count = ndimage.label(mask, np.ones((3, 3)))
    return mask if count < 2 else parts == np.bincount(parts.ravel())[1:].argmax() + 1
