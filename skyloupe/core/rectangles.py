"""Oriented rectangles, many at a time: as n x 4 x 2 corners, or as five numbers each."""

from collections.abc import Callable
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

Numbers = NDArray[np.float64]
_SAME_IOU = 0.3


def to_numbers(corners: Numbers) -> Numbers:
    """The centre, the log of the size, and the log of the slenderness along twice the angle.

    These change smoothly as a rectangle turns, which an angle does not.
    """
    sides = np.diff(corners[:, :3], axis=1)
    first, second = np.log(np.linalg.norm(sides, axis=-1)).T
    twice, slim = 2 * np.arctan2(sides[:, 0, 1], sides[:, 0, 0]), first - second
    return np.column_stack(
        [corners.mean(1), (first + second) / 2, slim * np.cos(twice), slim * np.sin(twice)]
    )


def to_corners(numbers: Numbers) -> Numbers:
    """The inverse of `to_numbers`. The first side is the longer."""
    size, across, aslant = numbers[:, 2:].T
    slim, angle = np.hypot(across, aslant), np.arctan2(aslant, across) / 2
    along = np.column_stack([np.cos(angle), np.sin(angle)])
    axes = np.stack(
        [along * np.exp(slim / 2)[:, None], along[:, ::-1] * (-1, 1) / np.exp(slim / 2)[:, None]],
        axis=1,
    )
    steps = np.array([(-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5)])
    return np.asarray(numbers[:, None, :2] + steps @ axes * np.exp(size)[:, None, None])


def sizes(corners: Numbers) -> Numbers:
    """The side of a square of the same area."""
    return np.exp(to_numbers(corners)[:, 2])


def separate(corners: Numbers, scores: Numbers) -> NDArray[np.intp]:
    """The rectangles, best first, that do not mostly overlap a better one."""
    shapes = shapely.polygons(corners)
    one, other = shapely.STRtree(shapes).query(shapes, "intersects")
    shared = shapely.area(shapely.intersection(shapes[one], shapes[other]))
    areas = shapely.area(shapes)
    same = shared > _SAME_IOU * (areas[one] + areas[other] - shared)
    starts, other = np.searchsorted(one[same], np.arange(len(shapes) + 1)), other[same]
    return survivors(scores, lambda n: other[starts[n] : starts[n + 1]])


def survivors(scores: Numbers, rivals: Callable[[int], NDArray[Any]]) -> NDArray[np.intp]:
    """The positions left, best first, when each from the best down rules out its `rivals`."""
    left, kept = np.ones(len(scores), bool), []
    for n in np.argsort(-scores, kind="stable").tolist():
        if left[n]:
            kept.append(n)
            left[rivals(n)] = False
    return np.array(kept, np.intp)


def matched(centres: Numbers, truths: Numbers) -> NDArray[np.bool_]:
    """For each centre in turn, whether it lies in a true rectangle that no earlier one took."""
    tree, taken = shapely.STRtree(shapely.polygons(truths)), set[int]()
    right = np.zeros(len(centres), bool)
    for n, centre in enumerate(centres):
        if free := [
            int(t) for t in tree.query(shapely.Point(centre), "intersects") if t not in taken
        ]:
            taken.add(min(free, key=lambda t: float(np.linalg.norm(truths[t].mean(0) - centre))))
            right[n] = True
    return right
