"""What a search turned up. Boxes and numbers only, so that it can live in the graph's state."""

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


class Shape(BaseModel):
    """What an object's own pixels show."""

    length: Line
    width: Line
    area: float
    """In square pixels."""
    colours: dict[str, float]
    """The share of the pixels that has each colour name."""


class Finding(BaseModel):
    box: Box
    confidence: float
    shape: Shape | None = None
    fits: bool = True
    """Whether it also has the colour, and lies in the place, that the question asks for."""


class Search(BaseModel):
    """The outcome of looking for one thing."""

    findings: list[Finding] = []
    """Those that fit come first, then the most confident. Weak ones are included."""
    area: Box
    pixels_per_sample: float = 1
    """The resolution at which all of `area` was seen: 2 is half resolution."""
    source: Literal["text", "examples"] = "text"
    outside_region: bool = False
    """Nothing was in the region that the question names; these are from elsewhere."""

    @property
    def found(self) -> list[Finding]:
        """The findings that are strong enough to show: those that fit, if any does."""
        strong = [finding for finding in self.findings if finding.confidence >= FOUND]
        return [finding for finding in strong if finding.fits] or strong

    @property
    def confidence(self) -> float:
        """That the thing is there, as it was asked for."""
        return max((finding.confidence for finding in self.findings if finding.fits), default=0.0)
