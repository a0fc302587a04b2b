"""Parts of an image, as words name them."""

from math import atan2, cos, pi, radians, sin
from typing import Literal, Self

from pydantic import BaseModel

from skyloupe.core.geometry import Box

Side = Literal[-1, 0, 1]


class Region(BaseModel, frozen=True):
    """A half, quadrant or centre. -1 is left or top, 0 the middle, and None all of that axis."""

    across: Side | None = None
    down: Side | None = None
    depth: float = 0.5
    """How far a side reaches in: a half, unless the question says a third or a quarter."""
    compass: bool = False
    """Named as north, east and so on, which is not up and right in a rotated image."""

    @classmethod
    def cell(cls, point: tuple[float, float]) -> Self:
        """The cell of a 3 x 3 grid that holds a point of the unit square."""
        across, down = (min(max(int(value * 3), 0), 2) - 1 for value in point)
        return cls.model_validate({"across": across, "down": down, "depth": 1 / 3})

    @classmethod
    def towards(cls, across: float, down: float) -> Self:
        """The nearest of the eight directions."""
        angle = round(atan2(down, across) / (pi / 4)) * pi / 4
        return cls.model_validate(
            {"across": round(cos(angle)) or None, "down": round(sin(angle)) or None}
        )

    @property
    def box(self) -> Box:
        """The region in the unit square, taken at its word."""
        return self._box(middle=self.depth)

    @property
    def search_box(self) -> Box:
        """Where to look first. People use "middle" loosely, and next to a side very loosely."""
        return self._box(middle=1 if self.across or self.down else 0.75)

    @property
    def words(self) -> str:
        if self.compass:
            parts = (
                {-1: "north", 1: "south"}.get(self.down or 0),
                {-1: "west", 1: "east"}.get(self.across or 0),
            )
            return "-".join(filter(None, parts))
        if self.across and self.down:
            return (
                f"{'upper' if self.down < 0 else 'lower'} {'left' if self.across < 0 else 'right'}"
            )
        if self.across:
            return ("middle " if self.down == 0 else "") + ("left" if self.across < 0 else "right")
        if self.down:
            return ("top" if self.down < 0 else "bottom") + (" centre" if self.across == 0 else "")
        return "centre"

    @property
    def as_direction(self) -> str:
        """Such as "above", "to the lower left of" or "north-east of"."""
        if self.compass:
            return f"{self.words} of"
        return {"top": "above", "bottom": "below"}.get(self.words, f"to the {self.words} of")

    def _box(self, middle: float) -> Box:
        spans = {
            None: (0, 1),
            -1: (0, self.depth),
            0: (0.5 - middle / 2, 0.5 + middle / 2),
            1: (1 - self.depth, 1),
        }
        (x1, x2), (y1, y2) = spans[self.across], spans[self.down]
        return Box(x1, y1, x2, y2)


def bearing_vector(degrees: float) -> tuple[float, float]:
    """East and south components of a compass bearing."""
    return sin(radians(degrees)), -cos(radians(degrees))
