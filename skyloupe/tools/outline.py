"""From a hot spot to the object's own pixels: a tight box, its extents and its colours."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from skyloupe.core.findings import Shape
from skyloupe.core.geometry import UNIT, Box
from skyloupe.imagery.colour import colour_names, is_colour, paint_shares
from skyloupe.imagery.raster import Raster
from skyloupe.imagery.rendering import Pixels
from skyloupe.models.encoder import Vectors
from skyloupe.tools.shapes import shape_of
from skyloupe.tools.spots import MAP_PX, Spot, View, blob_at, box_mask, fuse, hottest, mask_box

_ROUGH_LEVEL = 0.5  # of the way from the background's heat up to the peak's
_OBJECT_HEAT = 0.75  # likewise: pixels hotter than this show what colour the object is
_EDGE_LEVEL = 0.65
_HEAT_WEIGHT = 4  # against the log-odds that a pixel's colour gives
_NAMED_COLOUR_WEIGHT = 2
_FIGURE_CONTRAST = 3  # times the ground's own variation in colour
_BINS = 8  # for each of red, green and blue


@dataclass(frozen=True)
class Outline:
    box: Box
    shape: Shape


def outlines(
    raster: Raster, spot: Spot, views: Sequence[View], colours: Sequence[str] = ()
) -> tuple[Outline, Outline | None]:
    """Trace the object at `spot`. Heat says roughly where it is; its colours say where it ends.

    Heat spills onto plain ground, such as the water round a ship. So a figure that stands out
    within the first outline, if there is one, is given as a second guess.
    """
    rough, views = _rough_box(spot, views, raster.bounds)
    area = rough.grown(0.3 * rough.longer_side + 8).clipped(raster.bounds).rounded()
    heat, pixels = fuse(views, area), raster.read(area, (MAP_PX, MAP_PX))
    background = np.percentile(heat, 20)
    heat = np.clip((heat - background) / (heat.max() - background + 1e-6), 0, 1)

    belief = _colour_log_odds(pixels, heat) + _HEAT_WEIGHT * heat
    if colours:
        belief += _NAMED_COLOUR_WEIGHT * is_colour(colour_names(pixels), colours) * heat
    belief = ndimage.gaussian_filter(belief, 1)
    at = hottest(ndimage.gaussian_filter(belief, 3), box_mask(rough, area))
    floor = np.percentile(belief, 20)
    mask = blob_at(belief >= min(floor + _EDGE_LEVEL * (belief[at] - floor), belief[at]), at)
    figure = _figure_within(mask, pixels, heat)
    return _outline(mask, pixels, area), None if figure is None else _outline(figure, pixels, area)


def _figure_within(
    mask: NDArray[np.bool_], pixels: Pixels, heat: Vectors
) -> NDArray[np.bool_] | None:
    """The hottest patch of another colour than most of `mask`, if it is as hot as the rest."""
    ground = ndimage.binary_fill_holes(ndimage.binary_closing(mask, iterations=3) | mask)
    contrast = np.linalg.norm(pixels - np.median(pixels[ground], axis=0), axis=-1)
    contrast = ndimage.gaussian_filter(contrast, 0.7)
    bar = max(
        _FIGURE_CONTRAST * np.median(contrast[ground]), np.percentile(contrast[ground], 99) / 3
    )
    blobs, count = ndimage.label((contrast > bar) & ground, np.ones((3, 3)))
    if not count:
        return None
    weights = ndimage.sum_labels(contrast * heat**4, blobs, np.arange(1, count + 1))
    figure = np.asarray(blobs == weights.argmax() + 1)
    smaller = mask_box(figure, UNIT).area / mask_box(mask, UNIT).area
    is_hot = heat[figure].mean() >= heat[ground].mean()
    # Thin parts, such as wing tips, fall below the bar.
    return ndimage.binary_dilation(figure) if is_hot and 0.001 < smaller < 0.5 else None


def _rough_box(spot: Spot, views: Sequence[View], bounds: Box) -> tuple[Box, list[View]]:
    """The hot area about a spot and the views that show it, widening until it is whole."""
    reach = 2 * spot.view.window.longer_side
    while True:
        area = Box(*spot.box.centre, *spot.box.centre).grown(reach).clipped(bounds)
        fitting = [
            view
            for view in views
            if view is spot.view or reach / 5 <= view.window.longer_side <= 2 * reach
        ]
        heat = fuse(fitting, area)
        at = hottest(heat, box_mask(spot.box, area))
        background = min(np.percentile(heat, 30), heat[at])
        box = mask_box(blob_at(heat >= heat[at] - _ROUGH_LEVEL * (heat[at] - background), at), area)
        cut_off = any(
            abs(a - b) < 1 < abs(b - c) for a, b, c in zip(box, area, bounds, strict=True)
        )
        if not cut_off:
            return box, fitting
        reach *= 2


def _colour_log_odds(pixels: Pixels, heat: Vectors) -> Vectors:
    """For each pixel, how much commoner its colour is in the hottest part than elsewhere."""
    smooth = ndimage.gaussian_filter(pixels.astype(np.float32), (0.7, 0.7, 0))
    low, high = np.percentile(smooth, (1, 99))
    levels = np.clip((smooth - low) / (high - low + 1) * _BINS, 0, _BINS - 1).astype(int)
    bins = levels @ [_BINS**2, _BINS, 1]

    def frequency(weights: Vectors) -> Vectors:
        counts = np.bincount(bins.ravel(), weights.ravel(), _BINS**3).reshape((_BINS,) * 3)
        spread = ndimage.gaussian_filter(counts, 0.5).ravel()
        return np.asarray(spread / (spread.sum() + 1e-9) + 1e-4)

    inside = frequency(np.clip(heat - _OBJECT_HEAT, 0, 1))
    outside = frequency(np.clip(_OBJECT_HEAT - heat, 0, 0.2))
    return np.asarray(np.log(inside / outside).clip(-4, 4)[bins], dtype=np.float32)


def _outline(mask: NDArray[np.bool_], pixels: Pixels, area: Box) -> Outline:
    filled = ndimage.binary_fill_holes(mask)
    cell = np.array([area.width, area.height]) / MAP_PX
    points = (np.argwhere(filled)[:, ::-1] + 0.5) * cell + area[:2]
    shape, _ = shape_of(points, cell, paint_shares(pixels[mask]))
    return Outline(mask_box(mask, area).rounded(), shape)
