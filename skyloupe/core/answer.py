"""The one answer type that every interface returns."""

from typing import Literal

from pydantic import BaseModel, Field

from skyloupe.core.geometry import Box
from skyloupe.core.provenance import Provenance

Status = Literal["answered", "not_found", "unsure"]
Unit = Literal["m", "m2", "px", "px2"]
_UNSURE_CONFIDENCE = 0.45  # the most that an `unsure` answer claims


class Evidence(BaseModel):
    label: str
    score: float = Field(ge=0, le=1, description="How likely it is that the box shows the label.")
    box: Box = Field(description="[x1, y1, x2, y2] in pixels of the full image, as viewed.")
    lonlat: tuple[float, float] | None = Field(None, description="The box's centre in WGS 84.")
    corners: list[tuple[float, float]] | None = Field(
        None, description="In pixels, of the rectangle that lies along the object."
    )
    colour: str | None = None
    length: float | None = None
    width: float | None = None
    area: float | None = None
    unit: Literal["m", "px"] | None = Field(None, description="Of the sizes; squared for the area.")
    heading: float | None = Field(None, description="Of its length: 0 to 179 degrees from north.")


class Hit(Evidence):
    """A place in one of many images."""

    image: str
    fits: bool = Field(description="Whether the colour and surroundings asked for were confirmed.")


class Hits(BaseModel):
    hits: list[Hit] = Field(description="Those that fit first, and then by score.")
    searched: int = Field(description="How many images.")
    unindexed: list[str] = Field(description="The images that were left out.")
    notes: list[str]


class Row(BaseModel):
    """The answer for one of the user's polygons."""

    id: int | str
    status: Status | Literal["unknown"]
    text: str
    value: bool | int | float | str | None = None
    unit: Unit | None = None
    range: tuple[float, float] | None = None
    confidence: float = 0
    evidence: list[Evidence] = []
    wkt: str = Field("POLYGON EMPTY", exclude=True, repr=False, description="It, in WGS 84.")


class Answer(BaseModel):
    text: str = Field(description="The answer in a sentence or two.")
    value: bool | int | float | str | None = Field(
        None, description="The choice as given; else a count, a bool, a measure or a short string."
    )
    unit: Unit | None = None
    range: tuple[float, float] | None = Field(None, description="Likely range of a doubtful value.")
    status: Status
    notes: list[str] = Field([], description="What limits the answer.")
    confidence: float = Field(ge=0, le=1)
    evidence: list[Evidence] = Field([], description="Each thing's best place, then the rest.")
    route: list[str] = Field([], description="The nodes that ran, in order.")
    reasoning: str | None = Field(None, description="The model's steps, when they were asked for.")
    rows: list[Row] | None = Field(None, description="With `each`: one for each polygon.")
    provenance: Provenance | None = None
    trace: str | None = Field(None, description="`skyloupe trace` takes this, and explains it.")

    def doubt(self, *notes: str) -> None:
        """Mark the answer `unsure`, for these reasons."""
        self.status, self.confidence = "unsure", min(self.confidence, _UNSURE_CONFIDENCE)
        self.notes += notes
