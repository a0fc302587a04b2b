"""Planning with a language model: validated JSON, and a bounded number of tries."""

import json
import re
from typing import TYPE_CHECKING

from pydantic import BaseModel, Field, ValidationError
from rapidfuzz import fuzz

from skyloupe.core.errors import one_line
from skyloupe.core.plan import (
    Aggregate,
    Anchor,
    Comparison,
    Intent,
    Measure,
    Plan,
    Relation,
    Target,
)
from skyloupe.core.regions import Region
from skyloupe.prompts import prompt
from skyloupe.tools.planning.conditions import read_rank, read_size, read_span
from skyloupe.tools.planning.numbers import numbers_in
from skyloupe.tools.planning.regions import read_region
from skyloupe.tools.planning.rules import plan_by_rules
from skyloupe.tools.planning.words import normalise, singular

if TYPE_CHECKING:
    from skyloupe.models.chat import ChatModel

_TRIES = 2
_MAX_TOKENS = 1500  # room for a model that thinks first
_MIN_NAME_MATCH = 75  # of 100: a name must come from the question, give or take its spelling
_RANKING = re.compile(r"\b(?!west\b)(?:\w+est|\w*most|least|max\w*|min\w*)\b")
_NEGATION = re.compile(r"\b(?:no|not|without|outside|far|away|except|exclud\w+|beyond|clear of)\b")


class DraftThing(BaseModel):
    name: str = Field(min_length=1, max_length=100)
    attributes: list[str] = []
    detail: str = ""
    region: str = ""
    size: str = ""
    rank: str = ""

    def target(self, region: Region | None) -> Target:
        return Target(
            name=singular(normalise(self.name)),
            attributes=tuple(map(normalise, self.attributes)),
            detail=normalise(self.detail),
            region=read_region(normalise(self.region)) or region,
            sizes=(read_size(normalise(self.size)),) if self.size else (),
            rank=read_rank(normalise(self.rank)) if self.rank else None,
        )


class DraftAnchor(DraftThing):
    relation: Relation
    direction: str = ""
    gap: str = ""
    negated: bool = False

    def anchor(self, region: Region | None) -> Anchor:
        way = read_region(normalise(self.direction)) if self.relation == "towards" else None
        if self.relation == "towards" and not way:
            raise ValueError("the relation 'towards' needs a direction, such as 'north' or 'left'")
        gap = read_span(normalise(self.gap)) if self.gap else None
        target = self.target(None if self.relation == "from" or gap else region)
        return Anchor(
            relation=self.relation, target=target, direction=way, gap=gap, negated=self.negated
        )


class Draft(BaseModel):
    """A plan in the words that a model can be trusted to write."""

    intent: Intent
    targets: list[DraftThing] = Field(max_length=6)
    needs_all: bool = Field(True, description='False if the targets are joined by "or".')
    region: str | None = ""
    anchors: list[DraftAnchor] = Field([], max_length=4)
    measure: Measure | None = None
    aggregate: Aggregate | None = None
    quantity: str = ""
    comparison: Comparison | None = None
    unchecked: list[str] = []


def plan_by_model(chat: "ChatModel", question: str, choices: list[str]) -> Plan | None:
    """None if the model does not manage a valid plan."""
    parts = [prompt("plan", schema=json.dumps(Draft.model_json_schema()), question=question)]
    for _ in range(_TRIES):
        reply = chat.complete(parts, _MAX_TOKENS, schema=Draft)
        try:
            draft = Draft.model_validate_json(reply[reply.find("{") : reply.rfind("}") + 1])
            return _checked(draft, question, choices)
        except (ValidationError, ValueError) as error:
            parts = [prompt("plan_retry", problem=one_line(error)), parts[-1]]
    return None


def _checked(draft: Draft, question: str, choices: list[str]) -> Plan:
    _check_nothing_is_invented(draft, normalise(question))
    if not draft.targets and draft.intent not in ("describe", "inventory"):
        raise ValueError("this intent needs a target")
    if draft.intent == "measure" and not draft.measure:
        raise ValueError("say what to measure")
    if draft.intent == "compare" and not (draft.comparison and len(draft.targets) == 2):
        raise ValueError("this intent needs a comparison and two targets")
    ranks = [read_rank(normalise(thing.rank)) for thing in draft.targets if thing.rank]
    scales = [draft.measure, *(one.by for one in (*ranks, draft.comparison) if one)]
    needs_reference = draft.intent == "relation" or "distance" in scales
    if needs_reference != any(anchor.relation == "from" for anchor in draft.anchors):
        raise ValueError("a relation or a distance, and nothing else, has an anchor 'from'")
    region = read_region(normalise(draft.region or ""))
    if draft.region and not region:
        raise ValueError(f"'{draft.region}' is no part of the image; make it an anchor")
    # What the rules notice is there in the question, even if the model passed over it.
    noticed = plan_by_rules(question, choices)
    if noticed.intent == "neighbours":
        return noticed
    if noticed.intent == "count" and draft.intent in ("locate", "presence", "colour"):
        raise ValueError("the question asks for a count")
    region = region or noticed.region
    plan = Plan(
        intent=draft.intent,
        targets=[thing.target(region) for thing in draft.targets],
        needs_all=draft.needs_all,
        region=region,
        anchors=[anchor.anchor(region) for anchor in draft.anchors],
        measure=draft.measure if draft.intent == "measure" else None,
        aggregate=draft.aggregate if draft.intent == "measure" else None,
        unit=noticed.unit,
        quantity=read_span(normalise(draft.quantity)) if draft.quantity else None,
        comparison=draft.comparison if draft.intent == "compare" else None,
        choices=choices,
        unchecked=draft.unchecked or noticed.unchecked,
    )
    return noticed if noticed.has_exact_conditions and not plan.has_exact_conditions else plan


def _check_nothing_is_invented(draft: Draft, asked: str) -> None:
    """A weak model copies the prompt's examples, and an extra condition changes the answer."""
    things, anchors = [*draft.targets, *draft.anchors], draft.anchors
    looks = [words for t in things for words in (singular(t.name), *t.attributes, t.detail)]
    places = [draft.region, *(t.region for t in things), *(a.direction for a in anchors)]
    amounts = [draft.quantity, *(t.size for t in things), *(a.gap for a in anchors)]
    ways = [way for word in asked.split() if (way := read_region(word))]

    def is_named(place: Region | None) -> bool:
        return not place or (
            place.across in (None, *(way.across for way in ways))
            and place.down in (None, *(way.down for way in ways))
        )

    invented = [
        *(w for w in looks if w and fuzz.partial_ratio(normalise(w), asked) < _MIN_NAME_MATCH),
        *(w for w in places if w and not is_named(read_region(normalise(w)))),
        *(w for w in amounts if {*numbers_in(normalise(w))} - {*numbers_in(asked)}),
        *(t.rank for t in things if t.rank and not _RANKING.search(asked)),
        *(f"not {a.relation}" for a in anchors if a.negated and not _NEGATION.search(asked)),
    ]
    if invented:
        raise ValueError(f"'{invented[0]}' is not in the question")
