"""Boxes in pixels of the full image as a viewer shows it: x to the right, y down."""

from collections.abc import Iterable
from math import hypot
from typing import NamedTuple


class Box(NamedTuple):
    x1: float
    y1: float
    x2: float
    y2: float

    @classmethod
    def hull(cls, boxes: Iterable["Box"]) -> "Box":
        x1, y1, x2, y2 = zip(*boxes, strict=True)
        return cls(min(x1), min(y1), max(x2), max(y2))

    @property
    def width(self) -> float:
        return self.x2 - self.x1

    @property
    def height(self) -> float:
        return self.y2 - self.y1

    @property
    def longer_side(self) -> float:
        return max(self.width, self.height)

    @property
    def area(self) -> float:
        return self.width * self.height

    @property
    def centre(self) -> tuple[float, float]:
        return (self.x1 + self.x2) / 2, (self.y1 + self.y2) / 2

    @property
    def corners(self) -> list[tuple[float, float]]:
        return [(self.x1, self.y1), (self.x2, self.y1), (self.x2, self.y2), (self.x1, self.y2)]

    def holds(self, point: tuple[float, float]) -> bool:
        return self.x1 <= point[0] <= self.x2 and self.y1 <= point[1] <= self.y2

    def overlap(self, other: "Box") -> float:
        """The area that both boxes cover."""
        width = min(self.x2, other.x2) - max(self.x1, other.x1)
        height = min(self.y2, other.y2) - max(self.y1, other.y1)
        return max(width, 0) * max(height, 0)

    def iou(self, other: "Box") -> float:
        shared = self.overlap(other)
        return shared and shared / (self.area + other.area - shared)

    def is_mostly_shared(self, other: "Box") -> bool:
        """Whether over half of the smaller box lies in the larger."""
        return self.overlap(other) > min(self.area, other.area) / 2

    def gap(self, other: "Box") -> float:
        """The distance from edge to edge; 0 when the boxes touch."""
        across = max(self.x1 - other.x2, other.x1 - self.x2, 0)
        down = max(self.y1 - other.y2, other.y1 - self.y2, 0)
        return hypot(across, down)

    def grown(self, margin: float) -> "Box":
        return Box(self.x1 - margin, self.y1 - margin, self.x2 + margin, self.y2 + margin)

    def clipped(self, bounds: "Box") -> "Box":
        x1, x2 = (min(max(x, bounds.x1), bounds.x2) for x in (self.x1, self.x2))
        y1, y2 = (min(max(y, bounds.y1), bounds.y2) for y in (self.y1, self.y2))
        return Box(x1, y1, x2, y2)

    def part(self, fractions: "Box") -> "Box":
        """The part of this box that `fractions`, a box in the unit square, picks out."""
        return Box(
            self.x1 + fractions.x1 * self.width,
            self.y1 + fractions.y1 * self.height,
            self.x1 + fractions.x2 * self.width,
            self.y1 + fractions.y2 * self.height,
        )

    def fraction_at(self, point: tuple[float, float]) -> tuple[float, float]:
        """Where a point lies, from (0, 0) at this box's top left to (1, 1)."""
        return (point[0] - self.x1) / self.width, (point[1] - self.y1) / self.height

    def fractions(self, box: "Box") -> "Box":
        """The inverse of `part`."""
        return Box(*self.fraction_at(box[:2]), *self.fraction_at(box[2:]))

    def square(self, side: float, bounds: "Box") -> "Box":
        """A whole-pixel square about this box's centre, slid and shrunk to fit in `bounds`."""
        side = max(round(min(side, bounds.width, bounds.height)), 1)
        x, y = self.centre
        left = round(min(max(x - side / 2, bounds.x1), bounds.x2 - side))
        top = round(min(max(y - side / 2, bounds.y1), bounds.y2 - side))
        return Box(left, top, left + side, top + side)

    def size_at(self, longer_side: int) -> tuple[int, int]:
        """The width and height of a picture of it, in its true proportions."""
        scale = longer_side / self.longer_side
        return max(round(self.width * scale), 1), max(round(self.height * scale), 1)

    def rounded(self) -> "Box":
        return Box(*map(round, self))


UNIT = Box(0, 0, 1, 1)
