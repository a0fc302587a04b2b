"""The one answer type that every interface returns."""

from typing import Literal

from pydantic import BaseModel, Field

from skyloupe.core.geometry import Box

Status = Literal["answered", "not_found", "unsure"]


class Evidence(BaseModel):
    label: str
    score: float = Field(ge=0, le=1, description="How likely it is that the box shows the label.")
    box: Box = Field(description="[x1, y1, x2, y2] in pixels of the full image, as viewed.")
    lonlat: tuple[float, float] | None = Field(None, description="The box's centre in WGS 84.")


class Answer(BaseModel):
    text: str = Field(description="The answer in a sentence or two.")
    value: bool | int | float | str | None = Field(
        None, description="The choice as given; else a count, a bool, a measure or a short string."
    )
    unit: Literal["m", "m2", "px", "px2"] | None = None
    range: tuple[float, float] | None = Field(None, description="Likely range of a doubtful value.")
    status: Status
    notes: list[str] = Field([], description="What limits the answer.")
    confidence: float = Field(ge=0, le=1)
    evidence: list[Evidence] = Field([], description="Best first.")
    route: list[str] = Field([], description="The nodes that ran, in order.")
    reasoning: str | None = Field(None, description="The model's steps, when they were asked for.")
