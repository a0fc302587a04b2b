"""Labelled images, cut into sheets that fit in memory, and the part that is held out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import ceil, sqrt
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from skyloupe.core.geometry import Box
from skyloupe.core.progress import report
from skyloupe.core.rectangles import Numbers
from skyloupe.formats.labels.records import LabelledImage
from skyloupe.imagery.raster import Raster

Opener = Callable[[Path], Raster]

_SHEET_PX = 1400
_MOST_PIXELS = 300e6  # 1.2 GB; one training sees about as many
_LABELLED_WHOLE = 40e6  # pixels; a larger image is taken to be labelled only about its labels
_ENOUGH_IMAGES, _LEAST_SHEETS = 5, 12
_HELD_OUT = 0.2


@dataclass(frozen=True, eq=False)
class Sheet:
    picture: Image.Image
    corners: Numbers
    classes: NDArray[np.intp]
    """-1 for a crowd, in which nothing is right or wrong."""
    oriented: NDArray[np.bool_]
    group: int
    """Sheets of one group are held out together."""

    def zoomed(self, factor: float) -> "Sheet":
        size = [max(round(side * factor), 1) for side in self.picture.size]
        picture = self.picture.resize((size[0], size[1]), Image.Resampling.BILINEAR)
        return replace(self, picture=picture, corners=self.corners * size / self.picture.size)

    @property
    def own(self) -> NDArray[np.bool_]:
        """Which objects have their centres on it."""
        centres = self.corners.mean(1)
        return np.asarray(
            ((centres >= 0) & (centres < self.picture.size)).all(1) & (self.classes >= 0)
        )


def cut_sheets(
    images: Sequence[LabelledImage], classes: list[str], zooms: Sequence[float], open_image: Opener
) -> list[Sheet]:
    sheets, pixels = list[Sheet](), 0
    # In no order, so that the limit on memory leaves out no class or place in particular.
    for done, n in enumerate(np.random.default_rng(0).permutation(len(images)).tolist()):
        report("Reading the images", done, len(images))
        raster = open_image(images[n].image)
        labels = [one for one in images[n].labels if one.corners is not None]
        stretch = np.divide(raster.bounds[2:], raster.viewed[2:])
        corners = np.reshape([one.corners for one in labels], (-1, 4, 2)) * stretch
        numbers = np.array(
            [-1 if one.crowd else classes.index(one.text) for one in labels], np.intp
        )
        oriented = np.array([one.oriented for one in labels], bool)
        by_image = len(images) >= _ENOUGH_IMAGES
        for window in _windows(
            raster, corners, zooms[n], 1 if by_image else _LEAST_SHEETS / len(images)
        ):
            if pixels > _MOST_PIXELS:
                return sheets
            picture = Image.fromarray(
                raster.view(window, max(round(window.longer_side * zooms[n]), 1))
            )
            near = ((corners.max(1) > window[:2]) & (corners.min(1) < window[2:])).all(1)
            placed = (corners[near] - window[:2]) * picture.size / (window.width, window.height)
            sheets.append(
                Sheet(
                    picture, placed, numbers[near], oriented[near], n if by_image else len(sheets)
                )
            )
            pixels += picture.width * picture.height
    return sheets


def held_out(groups: Sequence[int], classes: Sequence[Sequence[int]]) -> set[int]:
    """Groups with about a fifth of the objects, and never most of any class."""
    kinds = max((kind for own in classes for kind in own), default=0) + 1
    counts = {group: np.zeros(kinds) for group in groups}
    for group, own in zip(groups, classes, strict=True):
        counts[group] += np.bincount(np.array(own, np.intp), minlength=kinds)
    totals, taken, chosen = sum(counts.values(), np.zeros(kinds)), np.zeros(kinds), set[int]()
    for group in np.random.default_rng(1).permutation(sorted(counts)).tolist():
        more = taken + counts[group]
        has_room = more.sum() <= 1.25 * _HELD_OUT * totals.sum() and (more <= totals / 2).all()
        if has_room and len(chosen) < ceil(_HELD_OUT * len(counts)):
            chosen.add(group)
            taken = more
    return chosen


def _windows(raster: Raster, corners: Numbers, zoom: float, least: float) -> list[Box]:
    area = raster.bounds
    is_partial = area.area > _LABELLED_WHOLE and len(corners)
    side = _SHEET_PX / zoom / (2 if is_partial else 1)
    side = min(side, max(sqrt(area.area / least), 160 / zoom)) if least > 1 else side
    edges = (np.linspace(0, length, ceil(length / side) + 1).round() for length in area[2:])
    columns, rows = edges
    if is_partial:
        centres = corners.mean(1).clip(0, np.subtract(area[2:], 1))
        cells = {
            (int(np.searchsorted(columns, x, "right")), int(np.searchsorted(rows, y, "right")))
            for x, y in centres
        }
    else:
        cells = {(x, y) for x in range(1, len(columns)) for y in range(1, len(rows))}
    windows = [Box(columns[x - 1], rows[y - 1], columns[x], rows[y]) for x, y in sorted(cells)]
    return raster.coverage.with_data(windows)
