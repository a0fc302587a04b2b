"""Everything in a tile's warmer parts that could be one object, whatever it is called."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import sqrt

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy import sparse

from skyloupe.core.findings import Shape
from skyloupe.core.geometry import Box
from skyloupe.core.rectangles import survivors
from skyloupe.imagery.colour import balanced, paint_shares
from skyloupe.imagery.raster import Raster
from skyloupe.models.encoder import Vectors
from skyloupe.models.segmenter import CELLS_PER_PATCH, PATCHES, SIDE, WINDOW, Segmented, Segmenter
from skyloupe.tools.shapes import largest_part, shape_of
from skyloupe.tools.spots import blend

_ALWAYS_WARM = 3  # log-odds below the tile's peak; the warmest 40% is prompted in any case
_MIN_IOU, _MIN_STABILITY, _MIN_CELLS = 0.3, 0.4, 6
_SAME_MASK_IOU = 0.75
_CELLS = WINDOW * CELLS_PER_PATCH
_FINE = 2 * CELLS_PER_PATCH  # cells a patch, once a mask is enlarged to be measured
_ENLARGE = blend((np.arange(2 * _CELLS) + 0.5) / (2 * _CELLS), _CELLS)


@dataclass(frozen=True)
class Proposal:
    hull: shapely.Polygon
    shape: Shape
    tile: Box
    quality: float
    """The segmenter's own opinion of the mask, from 0 to 1."""
    heat: float
    brightness: float
    darkness: float
    """1 for the darkest thing in the tile, and 0 from its usual brightness up."""
    look: Vectors
    """The mean of its patches' vectors."""

    @property
    def box(self) -> Box:
        return Box(*self.hull.bounds)

    @property
    def size(self) -> float:
        """In pixels. Thin things need more zoom than their length suggests, but must still fit."""
        length = self.shape.length_px
        return max(sqrt(length * self.shape.width_px), length / 2)

    @property
    def tile_px(self) -> float:
        """Its length as the segmenter saw it."""
        return self.shape.length_px * SIDE / self.tile.longer_side


@dataclass(frozen=True)
class Harvest:
    proposals: list[Proposal]
    patches: Vectors
    """A sample of the tile's patch vectors."""
    heat: Vectors
    """The heat of each of those."""


def propose(raster: Raster, segmenter: Segmenter, tile: Box, heat: Vectors) -> Harvest:
    """`heat` has a value for each of the segmenter's patches."""
    rows, columns = np.indices(heat.shape)
    # Every second patch finds 98% of what all of them do.
    warm = heat >= min(np.percentile(heat, 60), heat.max() - _ALWAYS_WARM)
    points = np.argwhere(warm & ((rows + columns) % 2 == 0))[:, ::-1]
    picture = raster.read(tile, (SIDE, SIDE))
    found = segmenter.segment(picture, points if len(points) else np.zeros((1, 2), np.intp))

    pixels = picture[::2, ::2]
    paint, grey = balanced(pixels), pixels.mean(-1)
    darkest, usual = np.percentile(grey, (1, 50))
    cell = np.array([tile.width, tile.height]) / len(pixels)
    proposals = []
    for logits, corner, quality in _distinct(found, tile, raster.bounds):
        down, across = np.argwhere(largest_part(_ENLARGE @ logits @ _ENLARGE.T > 0)).T
        down, across = down + corner[1] * _FINE, across + corner[0] * _FINE
        if len(down) < 2 * _MIN_CELLS:
            continue
        centres = (np.column_stack([across, down]) + 0.5) * cell + tile[:2]
        shape, hull = shape_of(centres, cell, paint_shares(paint[down, across]))
        if not raster.coverage.holds(Box(*hull.bounds).centre):
            continue
        # Squared, so that the patches that lie wholly on the object decide.
        patches, cover = np.unique(down // _FINE * PATCHES + across // _FINE, return_counts=True)
        weights = (cover**2 / (cover**2).sum()).astype(np.float32)
        brightness = grey[down, across].mean()
        proposals.append(
            Proposal(
                hull=hull,
                shape=shape,
                tile=tile,
                quality=quality,
                heat=float(weights @ heat.flat[patches]),
                brightness=brightness,
                darkness=np.clip(1 - (brightness - darkest) / (usual - darkest + 10), 0, 1),
                look=weights @ found.patches[patches],
            )
        )
    return Harvest(proposals, found.patches[::3].copy(), heat.ravel()[::3])


def _distinct(
    found: Segmented, tile: Box, bounds: Box
) -> Iterator[tuple[Vectors, NDArray[np.intp], float]]:
    """The best of each group of like masks that are whole: logits, corner and quality."""
    logits = found.logits.reshape(-1, _CELLS, _CELLS)
    corners, ious = found.corners.repeat(3, axis=0), found.ious.ravel()
    stability = (logits > 1).sum((1, 2)) / ((logits > -1).sum((1, 2)) + 1e-6)
    quality = ious * stability

    # A mask that reaches its window's edge is cut off, unless the image ends there too.
    at_tile_edge = np.hstack([corners == 0, corners == PATCHES - WINDOW])
    may_touch = at_tile_edge & np.equal(tile, bounds)
    side = PATCHES * CELLS_PER_PATCH
    kept, placed = [], []
    hopeful = np.flatnonzero((ious > _MIN_IOU) & (stability > _MIN_STABILITY))
    for n in hopeful[np.argsort(-quality[hopeful])]:
        mask = largest_part(logits[n] > 0)
        touches = [edge.any() for edge in (mask[:, 0], mask[0], mask[:, -1], mask[-1])]
        if mask.sum() >= _MIN_CELLS and not (touches & ~may_touch[n]).any():
            canvas, (x, y) = np.zeros((side, side), np.float32), corners[n] * CELLS_PER_PATCH
            canvas[y : y + _CELLS, x : x + _CELLS] = mask
            kept.append(n)
            placed.append(canvas.ravel())
    if not kept:
        return
    masks = sparse.csr_array(np.stack(placed))
    shared = (masks @ masks.T).toarray()
    alike = shared / (shared.diagonal()[:, None] + shared.diagonal() - shared) > _SAME_MASK_IOU
    for n in np.take(kept, survivors(quality[kept], alike.__getitem__)):
        yield logits[n], corners[n], float(quality[n])
