"""A typed reading of a question."""

from typing import Literal

from pydantic import BaseModel

from skyloupe.core.regions import Region

Intent = Literal["locate", "presence", "count", "relation", "measure", "colour", "describe"]
Relation = Literal[
    "near", "inside", "above", "below", "left", "right", "north", "south", "east", "west", "from"
]
Measure = Literal["length", "width", "area", "distance"]


class Target(BaseModel, frozen=True):
    """A thing to find."""

    name: str
    """The bare noun, in the singular: "tennis court"."""
    attributes: tuple[str, ...] = ()
    """The words before it: ("bright", "green")."""
    detail: str = ""
    """What follows it and can be seen on the thing itself: "with a red roof"."""
    region: Region | None = None

    @property
    def phrase(self) -> str:
        return " ".join([*self.attributes, self.name, self.detail]).strip()


class Anchor(BaseModel, frozen=True):
    """A second thing that places the target. `from` means: the one to measure or look from."""

    relation: Relation
    target: Target


class Plan(BaseModel):
    intent: Intent
    targets: list[Target] = []
    needs_all: bool = True
    """False when the targets were joined by "or"."""
    region: Region | None = None
    anchors: list[Anchor] = []
    measure: Measure | None = None
    choices: list[str] = []
    unchecked: list[str] = []
    """Conditions in the question that the fields above cannot express."""

    @property
    def sought(self) -> list[Target]:
        """Everything to search for: the targets, then the anchors."""
        return list(dict.fromkeys([*self.targets, *(anchor.target for anchor in self.anchors)]))
