"""A typed reading of a question."""

from math import inf
from typing import Literal

from pydantic import BaseModel

from skyloupe.core.findings import Finding
from skyloupe.core.geometry import Box
from skyloupe.core.regions import Region

Intent = Literal[
    "locate", "presence", "count", "relation", "measure", "compare", "colour", "inventory",
    "neighbours", "describe",
]  # fmt: skip
Relation = Literal["near", "inside", "towards", "from"]
Measure = Literal["length", "width", "area", "distance"]
Aggregate = Literal["total", "average", "median"]


class Span(BaseModel, frozen=True, ser_json_inf_nan="strings"):
    """The values that words such as "over 20 m" allow: in metres, pixels, or a plain number."""

    words: str
    low: float = 0
    high: float = inf
    pixels: bool = False

    def holds(self, value: float) -> bool:
        return self.low <= value <= self.high


class Size(Span, frozen=True):
    measure: Measure = "length"


class Rank(BaseModel, frozen=True):
    """Picks one object of many: "the second largest", "the nearest", "the leftmost"."""

    words: str
    by: Measure | Region
    """A distance is from the plan's reference; a region is the way to go furthest in."""
    most: bool = True
    place: int = 1
    among: tuple[str, ...] = ()
    """In an is-there question: the attributes that pick the rivals, and are not in question."""


class Like(BaseModel, frozen=True):
    """What the user pointed at: a box in the image, or a picture and a hash of it."""

    box: Box | None = None
    picture: str = ""
    digest: str = ""


class Pin(Finding):
    """The very object that an earlier answer picked out."""

    is_outlined: bool = False
    """By a detector, so that its shape is good enough to measure."""

    def __hash__(self) -> int:
        return hash(self.box)


class Target(BaseModel, frozen=True):
    """A thing to find."""

    name: str
    """The bare noun, in the singular: "tennis court"."""
    attributes: tuple[str, ...] = ()
    """The words before it: ("bright", "green")."""
    detail: str = ""
    """What follows it and can be seen on the thing itself: "with a red roof"."""
    region: Region | None = None
    sizes: tuple[Size, ...] = ()
    rank: Rank | None = None
    like: Like | None = None
    pin: Pin | None = None

    def within(self, region: Region | None) -> "Target":
        return self.model_copy(update={"region": region})

    @property
    def phrase(self) -> str:
        return " ".join([*self.attributes, self.name, self.detail]).strip()

    @property
    def title(self) -> str:
        """What to call the one object that it picks."""
        return f"{self.rank.words} {self.phrase}" if self.rank else self.phrase


class Anchor(BaseModel, frozen=True):
    """A second thing that places the target. `from` means: the one to measure or look from."""

    relation: Relation
    target: Target
    direction: Region | None = None
    """For `towards`: which way the target lies from this thing."""
    gap: Span | None = None
    """For `near`: how far, from edge to edge."""
    negated: bool = False

    @property
    def words(self) -> str:
        link = self.relation.replace("inside", "in or on")
        link = (
            self.direction.as_direction if self.direction else self.gap.words if self.gap else link
        )
        return f"{'not ' * self.negated}{link} the {self.target.title}"


class Comparison(BaseModel, frozen=True):
    """Of the plan's targets. "Are there more A than B?" asks `whether`."""

    by: Measure | Literal["count"]
    more: bool | None = True
    """None asks whether they are equal."""
    asks: Literal["whether", "which", "how much"] = "whether"


class Plan(BaseModel):
    intent: Intent
    targets: list[Target] = []
    needs_all: bool = True
    """False when the targets were joined by "or"."""
    region: Region | None = None
    anchors: list[Anchor] = []
    measure: Measure | None = None
    aggregate: Aggregate | None = None
    """Of the measure, over all the objects."""
    unit: str | None = None
    """The unit in which the question wants the measure put into words."""
    quantity: Span | None = None
    """For `presence`: how many there must be."""
    comparison: Comparison | None = None
    of_all: bool = False
    """It is about objects that are all known already, so no search is needed."""
    direction: Region | None = None
    """For `neighbours`: the side on which they are to be."""
    choices: list[str] = []
    unchecked: list[str] = []
    """Conditions in the question that the fields above cannot express."""

    @property
    def words(self) -> str:
        """Such as "count | white boat, over 20 m, in the left | near the pier"."""
        things = [
            ", ".join(
                [
                    f"{thing.title} at {[*thing.pin.box.rounded()]}" if thing.pin else thing.title,
                    *(size.words for size in thing.sizes),
                    *([f"in the {thing.region.words}"] if thing.region else []),
                ]
            )
            for thing in self.targets
        ]
        asks = (
            self.intent,
            self.aggregate,
            self.measure,
            self.quantity.words if self.quantity else "",
        )
        joined = (" and " if self.needs_all else " or ").join(things)
        parts = " ".join(filter(None, asks)), joined, *(anchor.words for anchor in self.anchors)
        return " | ".join(filter(None, parts))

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

    @property
    def has_exact_conditions(self) -> bool:
        """Whether it has a condition that only a list of all the objects can check."""
        return bool(
            self.quantity
            or any(
                thing.sizes or thing.rank or thing.like or thing.pin or "not" in thing.attributes
                for thing in self.sought
            )
            or any(anchor.gap or anchor.negated for anchor in self.anchors)
        )

    @property
    def needs_objects(self) -> bool:
        """Whether it takes the scene graph, rather than the best place for each thing."""
        return (
            self.intent in ("count", "compare", "inventory", "neighbours")
            or self.measure in ("length", "width", "area")
            or self.has_exact_conditions
            or self.of_all
        )
