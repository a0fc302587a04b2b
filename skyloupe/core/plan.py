"""A typed reading of a question."""

from typing import Literal

from pydantic import BaseModel

from skyloupe.core.regions import Region

Intent = Literal["locate", "presence", "count", "relation", "measure", "colour", "describe"]
Relation = Literal["near", "inside", "towards", "from"]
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

    def within(self, region: Region | None) -> "Target":
        return self.model_copy(update={"region": region})

    @property
    def phrase(self) -> str:
        return " ".join([*self.attributes, self.name, self.detail]).strip()


class Anchor(BaseModel, frozen=True):
    """A second thing that places the target. `from` means: the one to measure or look from."""

    relation: Relation
    target: Target
    direction: Region | None = None
    """For `towards`: which way the target lies from this thing."""

    @property
    def words(self) -> str:
        if not self.direction:
            return f"{self.relation.replace('inside', 'in or on')} the {self.target.phrase}"
        return f"{self.direction.as_direction} the {self.target.phrase}"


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
    def reference(self) -> Target | None:
        """The thing to measure or to look from."""
        return next((a.target for a in self.anchors if a.relation == "from"), None)

    @property
    def conditions(self) -> list[Anchor]:
        """The anchors that say where a target must be."""
        return [anchor for anchor in self.anchors if anchor.relation != "from"]

    @property
    def surroundings(self) -> list[Target]:
        """The things that a target is said to be on or beside."""
        return [anchor.target for anchor in self.anchors if anchor.relation in ("near", "inside")]

    @property
    def essential(self) -> list[Target]:
        """The things without which there is no answer."""
        return list(dict.fromkeys(filter(None, [*self.targets, self.reference])))

    @property
    def sought(self) -> list[Target]:
        """Everything to search for: the targets, then the anchors."""
        return list(dict.fromkeys([*self.targets, *(anchor.target for anchor in self.anchors)]))
