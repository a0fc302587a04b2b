"""Spatial words, made exact for one image."""

from math import hypot, sqrt

import numpy as np
import shapely

from skyloupe.core.geometry import Box
from skyloupe.core.plan import Anchor
from skyloupe.core.regions import Region, bearing_vector
from skyloupe.imagery.raster import Raster

Vector = tuple[float, float]

NEAR = 1.0  # edge to edge, in lengths of the larger of the two things
_GRID_NORTH = 0.06  # a sine: a UTM grid leans up to 3 degrees, and its halves are still the image's


def as_viewed(region: Region, raster: Raster) -> Region:
    """A compass region turned to lie as it does in the image. North is up if nothing says."""
    if not region.compass:
        return region
    x, y = raster.bounds.centre
    right, down = (heading(raster, (x, y), end, True) for end in ((x + 10, y), (x, y + 10)))
    east, south = region.across or 0, region.down or 0
    turned = Region.towards(*(east * axis[0] + south * axis[1] for axis in (right, down)))
    return turned.model_copy(update={"depth": region.depth})


def region_shape(raster: Raster, region: Region, loosely: bool = False) -> shapely.Polygon:
    """A region in pixels. In a rotated image, "the north half" is cut off along a true east."""
    fractions = region.search_box if loosely else region.box
    if not (region.compass and raster.georeference):
        return shapely.box(*raster.bounds.part(fractions))
    axes = raster.axes / np.linalg.norm(raster.axes, axis=1, keepdims=True)
    axes = np.where(np.abs(axes) < _GRID_NORTH, 0, axes)
    on_ground = np.array(raster.bounds.corners) @ axes
    part = Box(*on_ground.min(0), *on_ground.max(0)).part(fractions)
    return shapely.Polygon((np.array(part.corners) @ np.linalg.inv(axes)).round(6))


def region_box(raster: Raster, region: Region | None, loosely: bool = False) -> Box:
    """The box about the part of a region that is in the image."""
    whole = shapely.box(*raster.bounds)
    part = region_shape(raster, region, loosely) & whole if region else whole
    return Box(*part.bounds) if part.area else raster.bounds


def heading(raster: Raster, start: Vector, end: Vector, compass: bool) -> Vector:
    """The unit vector from one pixel to another: right and down, or else east and south."""
    if compass and raster.georeference and (course := raster.georeference.course(start, end)):
        return bearing_vector(course[0])
    length = hypot(end[0] - start[0], end[1] - start[1]) or 1
    return (end[0] - start[0]) / length, (end[1] - start[1]) / length


def agreement(raster: Raster, start: Vector, end: Vector, direction: Region) -> float:
    """The cosine between a named direction and the way from `start` to `end`."""
    x, y = heading(raster, start, end, direction.compass)
    across, down = direction.across or 0, direction.down or 0
    return (x * across + y * down) / (hypot(across, down) or 1)


def least_agreement(direction: Region) -> float:
    """A diagonal names a quadrant, and any other direction a half."""
    return sqrt(0.5) if direction.across and direction.down else 0


def is_placed(raster: Raster, box: Box, anchor: Anchor, at: Box) -> bool:
    """Whether `box` lies as `anchor` says, if the anchor is `at`."""
    if way := anchor.direction:
        return agreement(raster, at.centre, box.centre, way) > least_agreement(way)
    if anchor.relation == "inside":
        # The anchor's outline may leave out the very thing that covers it.
        return box.gap(at) <= box.longer_side / 2
    return box.gap(at) <= NEAR * max(box.longer_side, at.longer_side)


def distance(raster: Raster, start: Vector, end: Vector) -> float:
    """The distance between two pixels, in the raster's unit."""
    if raster.georeference and (course := raster.georeference.course(start, end)):
        return course[1]
    return hypot(end[0] - start[0], end[1] - start[1]) * (raster.metres_per_pixel or 1)
