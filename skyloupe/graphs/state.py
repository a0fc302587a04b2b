"""What flows through the graph: references and boxes, never pixels."""

from collections.abc import Sequence
from typing import NotRequired, TypedDict

from skyloupe.core.answer import Answer, Evidence
from skyloupe.core.findings import Search
from skyloupe.core.geometry import Box
from skyloupe.core.plan import Plan
from skyloupe.tools.library_lookup import Match


class Question(TypedDict):
    image: str
    question: str
    choices: NotRequired[Sequence[str] | None]


class Result(TypedDict):
    answer: Answer


class State(TypedDict, total=False):
    image: str
    question: str
    choices: Sequence[str] | None
    plan: Plan
    windows: list[Box]
    """Where to look for each of `plan.sought`; with `imagerag`, the paper's patches."""
    searches: list[Search]
    """One for each of `plan.sought`."""
    matches: list[Match | None]
    """Likewise: its examples in the library."""
    cues: list[Evidence]
    """The patches that `imagerag` chose."""
    text_model_works: bool
    notes: list[str]
    route: list[str]
    answer: Answer
