"""What a search turned up. Boxes and numbers only, so that it can live in the graph's state."""

from math import dist
from typing import Literal

from pydantic import BaseModel

from skyloupe.core.geometry import Box

FOUND = 0.5
"""The confidence from which a place counts as evidence. Anything weaker is withheld."""
CONFIDENT = 0.8
"""The confidence from which the fast path is trusted without a second look."""
ABSENT = 0.45
"""When the best place scores below this, the thing is not there."""

Line = tuple[tuple[float, float], tuple[float, float]]


def weak(confidence: float) -> str:
    """Why a place with this confidence is dropped, if it is."""
    return "" if confidence >= FOUND else f"scored under {FOUND}"


class Shape(BaseModel):
    """What an object's own pixels show."""

    length: Line
    width: Line
    """These two cross at their middles."""
    area: float
    """In square pixels."""
    colours: dict[str, float]
    """The share of the pixels that has each colour name."""

    @property
    def length_px(self) -> float:
        return dist(*self.length)

    @property
    def width_px(self) -> float:
        return dist(*self.width)

    @property
    def colour(self) -> str | None:
        """Its main colour. Shadows and windows make everything partly black or grey."""
        dull = ("black", "gray")
        return max(
            self.colours, key=lambda c: self.colours[c] * (0.6 if c in dull else 1), default=None
        )


class Finding(BaseModel):
    box: Box
    confidence: float
    shape: Shape | None = None
    fits: bool = True
    """Whether it also has the colour, and lies in the place, that the question asks for."""

    @property
    def corners(self) -> list[tuple[float, float]]:
        """Of the rectangle that lies along the object, in order round it."""
        if not self.shape:
            return self.box.corners
        (start, end), ((x1, y1), (x2, y2)) = self.shape.length, self.shape.width
        ends = (start, -0.5), (end, -0.5), (end, 0.5), (start, 0.5)
        return [(x + side * (x2 - x1), y + side * (y2 - y1)) for (x, y), side in ends]


class Search(BaseModel):
    """The outcome of looking for one thing."""

    findings: list[Finding] = []
    """Those that fit come first, then the most confident. Weak ones are included."""
    area: Box
    pixels_per_sample: float = 1
    """The resolution at which all of `area` was seen: 2 is half resolution."""
    source: Literal["text", "examples", "trained"] = "text"
    outside_region: bool = False
    """Nothing was in the region that the question names; these are from elsewhere."""
    notes: list[str] = []

    @property
    def matches(self) -> list[Finding]:
        """The findings that are strong enough to show, and fit."""
        return [one for one in self.findings if one.confidence >= FOUND and one.fits]

    @property
    def found(self) -> list[Finding]:
        """The matches; or, with none, the strong findings that do not fit."""
        return self.matches or [one for one in self.findings if one.confidence >= FOUND]

    @property
    def confidence(self) -> float:
        """That the thing is there, as it was asked for."""
        return max((finding.confidence for finding in self.findings if finding.fits), default=0.0)


class Census(Search):
    """The outcome of looking for every instance of one thing. Each finding is one object."""

    complete: bool = True
    """False if the work was cut short, so that there may be more."""
    searched: bool = True
    """False if the image is too coarse for it to be worth looking."""
    rough: bool = False
    """The thing is there, but no single object was outlined: these are just its best places."""
    unscaled: list[str] = []
    """Conditions in metres, which could not be checked as the image has no scale."""
