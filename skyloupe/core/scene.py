"""The scene graph, as users get it."""

from collections import Counter
from typing import NamedTuple

from pydantic import BaseModel, Field, computed_field

from skyloupe.core.answer import Evidence
from skyloupe.core.provenance import Provenance


class SceneObject(Evidence):
    id: int
    cell: str = Field(description="Its cell of a 3 x 3 grid over the image.")


class Triple(NamedTuple):
    subject: int
    predicate: str
    object: int


class Scene(BaseModel):
    format: int = 1
    width: int
    height: int
    objects: list[SceneObject]
    relations: list[Triple] = Field(description="Between neighbours, by their ids.")
    cover: list[str] = Field([], description="What covers the ground, the most widespread first.")
    partial: list[str] = Field([], description="Categories of which there may be many more.")
    notes: list[str] = []
    provenance: Provenance | None = None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def totals(self) -> dict[str, int]:
        return dict(Counter(one.label for one in self.objects).most_common())
