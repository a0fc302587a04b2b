"""Which parts of an image hold data."""

from functools import cached_property

import numpy as np
import shapely
from affine import Affine
from numpy.typing import ArrayLike, NDArray
from rasterio.features import shapes
from scipy import ndimage

from skyloupe.core.geometry import Box
from skyloupe.imagery.rendering import Pixels

CELLS = 1024  # along the longer side
_BLACK, _WHITE = 3, 253  # JPEG leaves a little noise in a collar
_LEAST_COLLAR = 0.005  # of the image
# A gap smaller than both is a shadow or a glare that happens to have the nodata value.
_HOLE_PIXELS, _HOLE_SHARE = 128**2, 0.002


class Coverage:
    def __init__(self, overview: Pixels, bounds: Box, may_have_collar: bool) -> None:
        """`overview` is all of the image, with its fourth channel."""
        self._bounds, self._data = bounds, _data(overview, bounds.area, may_have_collar)
        self._cell = np.divide(bounds[2:], self._data.shape[::-1])
        self._sums = np.pad(self._data.cumsum(0, np.int32).cumsum(1, np.int32), (1, 0))
        self.is_full = bool(self._data.all())

    def share(self, box: Box) -> float:
        return float(self.shares([box])[0])

    def shares(self, boxes: ArrayLike) -> NDArray[np.float64]:
        """For each box, how much of it has data. A box may be a point."""
        edges, shape = np.reshape(boxes, (-1, 2, 2)) / self._cell, self._data.shape[::-1]
        start = np.floor(edges[:, 0]).astype(int).clip(0, np.subtract(shape, 1))
        (x1, y1), (x2, y2) = start.T, np.ceil(edges[:, 1]).astype(int).clip(start + 1, shape).T
        sums = self._sums
        cells = sums[y2, x2] - sums[y1, x2] - sums[y2, x1] + sums[y1, x1]
        return np.asarray(cells / ((x2 - x1) * (y2 - y1)))

    def with_data(self, boxes: list[Box]) -> list[Box]:
        return [box for box, share in zip(boxes, self.shares(boxes), strict=True) if share]

    def holds(self, point: tuple[float, float]) -> bool:
        return self.is_full or bool(self.share(Box(*point, *point)))

    def patches(self, box: Box, count: int) -> NDArray[np.bool_]:
        """Which of the `count` x `count` parts of a box have any data."""
        x, y = np.meshgrid(*np.linspace(box[:2], box[2:], count + 1).T)
        parts = np.stack([x[1:, :-1], y[:-1, 1:], x[1:, 1:], y[1:, 1:]], axis=-1)
        return self.shares(parts).reshape(count, count) > 0

    @cached_property
    def outline(self) -> shapely.Geometry:
        """In pixels."""
        if self.is_full:
            return shapely.box(*self._bounds)
        parts = shapes(self._data.view(np.uint8), self._data, transform=Affine.scale(*self._cell))
        return shapely.union_all([shapely.geometry.shape(part) for part, _ in parts])


def _data(overview: Pixels, pixels: float, may_have_collar: bool) -> NDArray[np.bool_]:
    red, green, blue, valid = np.moveaxis(overview, -1, 0)
    blank = valid == 0
    if may_have_collar and not blank.any():  # a file that marks its nodata is believed
        collar = _collar(np.maximum(np.maximum(red, green), blue) <= _BLACK)
        collar |= _collar(np.minimum(np.minimum(red, green), blue) >= _WHITE)
        blank = blank if collar.all() else collar
    if not blank.any() or blank.all():
        return np.asarray(~blank)
    gaps, _ = ndimage.label(blank)
    is_small = np.bincount(gaps.ravel()) / gaps.size < min(_HOLE_PIXELS / pixels, _HOLE_SHARE)
    return np.asarray(~blank | is_small[gaps])


def _collar(flat: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The large parts of `flat` that reach a corner."""
    corners = [0, 0, -1, -1], [0, -1, 0, -1]
    if not flat[corners].any():
        return np.zeros_like(flat)
    parts, _ = ndimage.label(flat)
    sizes = np.bincount(parts.ravel()) / parts.size
    return np.isin(parts, [n for n in parts[corners] if n and sizes[n] >= _LEAST_COLLAR])
