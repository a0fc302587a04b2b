"""Spatial words, made exact for one image."""

from math import hypot, sqrt

from skyloupe.core.geometry import Box
from skyloupe.core.plan import Anchor
from skyloupe.core.regions import Region, bearing_vector
from skyloupe.imagery.raster import Raster

Vector = tuple[float, float]

NEAR = 1.0  # edge to edge, in lengths of the larger of the two things


def as_viewed(region: Region, raster: Raster) -> Region:
    """A compass region turned to lie as it does in the image. North is up if nothing says."""
    if not region.compass:
        return region
    x, y = raster.bounds.centre
    right, down = (heading(raster, (x, y), end, True) for end in ((x + 10, y), (x, y + 10)))
    east, south = region.across or 0, region.down or 0
    turned = Region.towards(*(east * axis[0] + south * axis[1] for axis in (right, down)))
    return turned.model_copy(update={"depth": region.depth})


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
