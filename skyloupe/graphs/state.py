"""What flows through the graph: references and boxes, never pixels."""

from collections.abc import Sequence
from typing import Annotated, NotRequired, TypeVar

from langgraph.channels import UntrackedValue
from typing_extensions import TypedDict  # pydantic gives no schema for the built-in one on 3.11

from skyloupe.core.answer import Answer, Evidence
from skyloupe.core.conversation import Focus
from skyloupe.core.findings import Census, Search
from skyloupe.core.geometry import Box
from skyloupe.core.plan import Plan, Target
from skyloupe.core.scene import Scene
from skyloupe.tools.library_lookup import Match
from skyloupe.tools.scene.inventory import Inventory

T = TypeVar("T")
Passing = Annotated[T, UntrackedValue]
"""Lasts for one question. No checkpointer keeps it, so a thread's next question never meets it."""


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
    focus: NotRequired[str | None]
    """That of the result before, if this may be a follow-up."""
    again: NotRequired[str | None]
    """The run that gave `focus`, if its plan is to be carried out afresh."""


class Result(TypedDict):
    answer: Answer
    scene: NotRequired[Scene]
    turn: str
    focus: NotRequired[str | None]


class State(TypedDict, total=False):
    focus: str | None
    turn: str
    """These two are what a thread keeps: a `Focus` and a `Turn`, as JSON."""
    run: Passing[str]
    again: Passing[str | None]
    earlier: Passing[Focus | None]
    now: Passing[Focus | None]
    """The focus before this question, and the next as far as the plan gives it."""
    wording: Passing[str]
    """The question as a language model is to see it."""
    image: Passing[str]
    question: Passing[str]
    choices: Passing[Sequence[str] | None]
    within: Passing[str | None]
    each: Passing[bool]
    like: Passing[str | None]
    things: Passing[Sequence[str] | None]
    fingerprint: Passing[str]
    """Of the image, when the question began."""
    plan: Passing[Plan]
    hunt: Passing[Plan]
    """What to search for: the plan itself, or the kinds of thing that the scene graph lacks."""
    windows: Passing[list[Box]]
    """Where to look for each of `hunt.sought`; with `imagerag`, the paper's patches."""
    searches: Passing[list[Search]]
    """One for each of `hunt.sought`."""
    matches: Passing[list[Match | None]]
    """Likewise: its examples in the library."""
    looked_up: Passing[list[Target]]
    """Those of `hunt.sought` for which the library was consulted."""
    cues: Passing[list[Evidence]]
    """The patches that `imagerag` chose."""
    censuses: Passing[list[Census]]
    """One for each of `plan.sought`, if the scene graph was needed."""
    scene: Passing[Scene]
    neighbours: Passing[Inventory]
    chunks: Passing[dict[str, str]]
    """The chunks that `aerorag` retrieved, under their categories."""
    text_model_works: Passing[bool]
    notes: Passing[list[str]]
    route: Passing[list[str]]
    answer: Passing[Answer]
