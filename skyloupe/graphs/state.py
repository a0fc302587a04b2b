"""What flows through the graph: references and boxes, never pixels."""

from collections.abc import Sequence
from typing import NotRequired, TypedDict

from skyloupe.core.answer import Answer, Evidence
from skyloupe.core.findings import Census, Search
from skyloupe.core.geometry import Box
from skyloupe.core.plan import Plan
from skyloupe.core.scene import Scene
from skyloupe.tools.library_lookup import Match


class Question(TypedDict):
    image: str
    question: str
    choices: NotRequired[Sequence[str] | None]
    within: NotRequired[str | None]
    each: NotRequired[bool]
    like: NotRequired[str | None]
    """A picture's file, or a box as x1,y1,x2,y2."""
    things: NotRequired[Sequence[str] | None]
    """Asks for the scene graph of these things, or with none of all, in place of a question."""


class Result(TypedDict):
    answer: Answer
    scene: NotRequired[Scene]


class State(TypedDict, total=False):
    image: str
    question: str
    choices: Sequence[str] | None
    within: str | None
    each: bool
    like: str | None
    things: Sequence[str] | None
    fingerprint: str
    """Of the image, when the question began."""
    plan: Plan
    hunt: Plan
    """What to search for: the plan itself, or the kinds of thing that the scene graph lacks."""
    windows: list[Box]
    """Where to look for each of `hunt.sought`; with `imagerag`, the paper's patches."""
    searches: list[Search]
    """One for each of `hunt.sought`."""
    matches: list[Match | None]
    """Likewise: its examples in the library."""
    cues: list[Evidence]
    """The patches that `imagerag` chose."""
    censuses: list[Census]
    """One for each of `plan.sought`, if the scene graph was needed."""
    scene: Scene
    chunks: dict[str, str]
    """The chunks that `aerorag` retrieved, under their categories."""
    text_model_works: bool
    notes: list[str]
    route: list[str]
    answer: Answer
