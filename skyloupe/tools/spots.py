"""From windows' heat maps to rough boxes."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from skyloupe.core.geometry import Box
from skyloupe.core.trace import Heat
from skyloupe.models.encoder import Vectors

MAP_PX = 128
_EDGE_LEVEL = 0.4  # of the way down from a peak to the window's background
_MAX_DROP = 4.0  # log-odds
_MOST_RECORDED = 1000  # windows, at 200 bytes each
_TOUCHING = np.ones((3, 3))


@dataclass(frozen=True)
class View:
    """How one window scores against a query."""

    window: Box
    heat: Vectors
    whole: float
    """The score of the window as one picture."""

    def peak_in(self, box: Box) -> float:
        """The highest heat among the patches that `box` touches."""
        return float(self.heat[box_mask(box, self.window, len(self.heat))].max())


@dataclass(frozen=True)
class Spot:
    """A hot place, as one view shows it."""

    box: Box
    peak: float
    view: View

    @property
    def promise(self) -> float:
        return self.peak + 0.6 * self.view.whole

    def same_place(self, other: "Spot") -> bool:
        small, large = sorted((self.box.area, other.box.area))
        return self.box.is_mostly_shared(other.box) and large < 9 * small


def hot_spots(view: View, most: int = 1) -> list[Spot]:
    """The hottest separate places in a view, hottest first."""
    heat = view.heat
    background = float(np.percentile(heat, 20))
    left = np.ones(heat.shape, dtype=bool)
    spots: list[Spot] = []
    while len(spots) < most and left.any():
        at = hottest(heat, left)
        peak = float(heat[at])
        edge = peak - min(_EDGE_LEVEL * max(peak - background, 0), _MAX_DROP)
        blob = blob_at((heat >= edge) & left, at)
        spots.append(Spot(mask_box(blob, view.window), peak, view))
        left &= ~ndimage.binary_dilation(blob, _TOUCHING, iterations=2)
    return spots


def fuse(views: Iterable[View], area: Box, size: int = MAP_PX) -> Vectors:
    """The mean heat of the views over `area`, as a square map. Their noise is independent."""
    total, count = np.zeros((2, size, size), dtype=np.float32)
    steps = (np.arange(size) + 0.5) / size
    for view in views:
        if view.window.overlap(area):
            window, cells = view.window, len(view.heat)
            across = blend((area.x1 + steps * area.width - window.x1) / window.width, cells)
            down = blend((area.y1 + steps * area.height - window.y1) / window.height, cells)
            total += down @ view.heat @ across.T
            count += np.outer(down.sum(1), across.sum(1))
    seen = count > 0.5
    mean = total / np.maximum(count, 0.5)
    return np.asarray(np.where(seen, mean, mean[seen].min()), dtype=np.float32)


def packed(views: list[View]) -> Heat:
    """For a trace: the coarsest windows, which cover everything, and the hottest of the rest."""
    half = _MOST_RECORDED // 2
    hot = sorted(views[half:], key=lambda view: -view.heat.max())[:half]
    eighths = (8 * np.array([view.heat for view in (*views[:half], *hot)])).clip(-128, 127)
    windows = [view.window for view in (*views[:half], *hot)]
    return Heat(windows=windows, eighths=eighths.round().astype(np.int8).tobytes())


def hottest(heat: Vectors, allowed: NDArray[np.bool_]) -> tuple[int, int]:
    row, column = np.unravel_index(np.where(allowed, heat, -np.inf).argmax(), heat.shape)
    return int(row), int(column)


def blob_at(mask: NDArray[np.bool_], at: tuple[int, int]) -> NDArray[np.bool_]:
    """The connected part of `mask` that holds the cell `at`."""
    blobs, _ = ndimage.label(mask, _TOUCHING)
    return np.asarray(blobs == blobs[at])


def mask_box(mask: NDArray[np.bool_], area: Box) -> Box:
    """The box about a square mask that is laid over `area`."""
    rows, columns = np.nonzero(mask)
    cells = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
    return area.part(Box(*(float(cell) / len(mask) for cell in cells)))


def box_mask(box: Box, area: Box, cells: int = MAP_PX) -> NDArray[np.bool_]:
    """The cells of a map of `area` that `box` touches."""
    steps = np.arange(cells)
    (x1, y1), (x2, y2) = (np.multiply(area.fraction_at(p), cells) for p in (box[:2], box[2:]))
    return np.outer((steps + 1 >= y1) & (steps <= y2), (steps + 1 >= x1) & (steps <= x2))


def blend(fractions: NDArray[np.float64], cells: int) -> Vectors:
    """Linear interpolation weights from cells to positions; zero outside the window."""
    positions = np.clip(fractions * cells - 0.5, 0, cells - 1)
    weights = np.maximum(1 - np.abs(positions[:, None] - np.arange(cells)), 0)
    return np.asarray(weights * ((fractions >= 0) & (fractions <= 1))[:, None], dtype=np.float32)
