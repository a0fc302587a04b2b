"""Counts, sizes and comparisons. The number given is always that of the boxes shown."""

from dataclasses import dataclass
from math import prod

import numpy as np
from rapidfuzz import fuzz

from skyloupe.core.answer import Answer, Evidence
from skyloupe.core.findings import FOUND, Census
from skyloupe.core.plan import Measure, Plan, Target
from skyloupe.tools.answering.choices import as_region, bare
from skyloupe.tools.answering.outcome import Outcome
from skyloupe.tools.answering.picking import pick, pick_bool, pick_number
from skyloupe.tools.detection.sliding import distinct
from skyloupe.tools.places import distance
from skyloupe.tools.planning.numbers import is_area, metres_in
from skyloupe.tools.planning.words import normalise, plural, singular
from skyloupe.tools.scene.layout import Layout, rounded

# The chances from which an object is in the low end, and the high end, of a count's range.
_SURE, _POSSIBLE = 0.75, 0.2
# Of a count beyond a handful: the look-alikes that score well, and the objects never outlined.
_HANDFUL, _MISTAKEN, _UNSEEN = 5, 0.1, 0.35
_TOLERABLE_RANGE = 0.7  # of the count; a wider range makes it `unsure`
_CHOICE_TOLERANCE = 0.25  # of a measure
_OUTLINE_ERROR, _ROUGH_OUTLINE_ERROR = 0.15, 0.3  # of a length
_WITHIN_ERROR = 0.75  # the chance that a size is within that error: a guess, not a fit
_FORMS = {"length": "long", "width": "wide", "area": "in area"}


@dataclass(frozen=True)
class Amount:
    """A count or a measure, with its likely range."""

    value: float
    low: float
    high: float
    confidence: float
    evidence: list[Evidence]
    unit: str | None = None

    @property
    def words(self) -> str:
        return f"{self.value:,.10g} {self.unit or ''}".strip()


def count(outcome: Outcome) -> Answer:
    plan = outcome.plan
    total = _counted(outcome, plan.targets)
    answer = Answer(
        text=_count_words(outcome, total),
        value=int(total.value),
        status="answered" if total.value else "not_found",
        confidence=total.confidence,
        evidence=total.evidence,
    )
    if total.low < total.high:
        answer.range = total.low, total.high
    too_wide = total.high - total.low > max(_TOLERABLE_RANGE * total.value, 1)
    if too_wide or not (total.value or all(map(outcome.is_absent, plan.targets))):
        answer.doubt()
    pick_number(answer, plan, total.value, tolerance=0)
    return answer


def enough(outcome: Outcome) -> Answer:
    """Whether there are as many as the plan's quantity says."""
    plan, total = outcome.plan, _counted(outcome, outcome.plan.targets)
    assert plan.quantity
    truth = plan.quantity.holds(total.value)
    likely = range(int(total.low), int(total.high) + 1)
    settled = {*map(plan.quantity.holds, likely)} == {truth}
    answer = Answer(
        text=f"{'Yes' if truth else 'No'}. {_count_words(outcome, total)}",
        value=truth,
        status="answered" if total.value or truth else "not_found",
        confidence=max(total.confidence, _SURE) if settled else total.confidence,
        evidence=total.evidence,
    )
    if not settled:
        answer.doubt()
    pick_bool(answer, plan, truth)
    return answer


def measure(outcome: Outcome) -> Answer:
    plan, thing = outcome.plan, outcome.plan.targets[0]
    assert plan.measure
    size = _measured(outcome, thing, plan.measure)
    words = size.words
    if plan.unit and outcome.raster.unit == "m" and is_area(plan.unit) == (plan.measure == "area"):
        asked = metres_in(plan.unit)
        words = (
            words if asked == 1 else f"{rounded(size.value / asked):,.10g} {plan.unit} ({words})"
        )
    if plan.aggregate:
        things = " and ".join(outcome.wanted(one, len(size.evidence)) for one in plan.targets)
        text = (
            f"The {plan.aggregate} {plan.measure} of the {len(size.evidence)} {things} is "
            f"about {words}."
        )
    else:
        form = _FORMS.get(plan.measure, f"from the {plan.essential[-1].title}, centre to centre")
        text = (
            f"The {thing.title} is about {words} {form}. It "
            f"is {outcome.place(size.evidence[0].box)}."
        )
    answer = Answer(
        text=text,
        value=size.value,
        unit=size.unit,
        range=(size.low, size.high) if size.low < size.high else None,
        status="answered",
        confidence=size.confidence,
        evidence=size.evidence,
    )
    _qualify_size(answer, outcome, plan.measure)
    pick_number(answer, plan, size.value, _CHOICE_TOLERANCE)
    return answer


def compare(outcome: Outcome) -> Answer:
    plan, asked = outcome.plan, outcome.plan.comparison
    assert asked
    if asked.by == "count":
        one, other = amounts = [_counted(outcome, [thing]) for thing in plan.targets]
        facts = [
            f"{a.words} {outcome.wanted(t, a.value)}"
            for a, t in zip(amounts, plan.targets, strict=True)
        ]
        text = f"Counted {' and '.join(facts)}."
    else:
        one, other = amounts = [_measured(outcome, thing, asked.by) for thing in plan.targets]
        form = _FORMS.get(asked.by, f"from the {plan.essential[-1].title}")
        facts = [
            f"the {t.title} is about {a.words} {form}"
            for a, t in zip(amounts, plan.targets, strict=True)
        ]
        text = f"T{', and '.join(facts)[1:]}."
    lead = (one.value - other.value) * (-1 if asked.more is False else 1)
    overlapping = one.low < other.high and other.low < one.high
    answer = Answer(
        text=text,
        status="answered",
        confidence=max(one.confidence * other.confidence, 0 if overlapping else _SURE),
        evidence=[
            *one.evidence,
            *(e for e in other.evidence if asked.by == "count" or e not in one.evidence),
        ],
    )
    if asked.by != "count":
        _qualify_size(answer, outcome, asked.by)
    if overlapping:
        answer.doubt("The two are close enough that an error could change the result.")
    if asked.asks == "whether":
        answer.value = truth = lead == 0 if asked.more is None else lead > 0
        answer.text = f"{'Yes' if truth else 'No'}. {text}"
        pick_bool(answer, plan, truth)
    elif asked.asks == "how much":
        answer.value = int(lead) if asked.by == "count" else rounded(lead)
        answer.unit = one.unit  # type: ignore[assignment]
        answer.text += (
            f" The difference is {abs(answer.value):,.10g}{f' {one.unit}' if one.unit else ''}."
        )
        pick_number(answer, plan, lead, 0 if asked.by == "count" else _CHOICE_TOLERANCE)
    else:
        winner = -1 if lead == 0 else int(lead < 0)
        answer.value = "equal" if lead == 0 else _side_name(plan, winner)
        answer.text = f"{answer.value.capitalize()}. {text}"
        pick(answer, plan, lambda choice: as_side(plan, choice), lambda side: (side != winner, 0))
    return answer


def as_side(plan: Plan, choice: str) -> int | None:
    """Which of a comparison's two targets a choice names, or -1 for "the same"."""
    words = normalise(bare(choice))
    if {"same", "equal", "neither", "tie"} & {*words.split()}:
        return -1
    first, second = plan.targets
    if first.title == second.title:
        named = as_region(words)
        fits = [100.0 * (named == thing.region) for thing in plan.targets]
    else:
        fits = [fuzz.token_set_ratio(singular(words), thing.title) for thing in plan.targets]
    return int(np.argmax(fits)) if max(fits) >= 90 and fits[0] != fits[1] else None


def _side_name(plan: Plan, side: int) -> str:
    thing, other = plan.targets[side], plan.targets[1 - side]
    return thing.region.words if thing.region and thing.title == other.title else thing.title


def _counted(outcome: Outcome, things: list[Target]) -> Amount:
    fitting = [(one, t) for t in things for one in outcome.searches[t].findings if one.fits]
    owners, candidates = {id(one): t for one, t in fitting}, [one for one, _ in fitting]
    if len(things) > 1:  # "ships and boats" may both find the same hull
        candidates = distinct(candidates)
    chances = np.array([one.confidence for one in candidates])
    shown = [one for one in candidates if one.confidence >= FOUND]
    evidence = Layout(outcome.raster, shown).evidence([owners[id(one)].phrase for one in shown])
    # Only a search that found nothing leaves weak places rather than objects.
    high = int((chances >= _POSSIBLE).sum()) if any(map(outcome.best, things)) else 0
    confidence = prod(np.maximum(chances, 1 - chances))
    crowd = max(len(shown) - _HANDFUL, 0)
    low = max(int((chances >= _SURE).sum()) - int(_MISTAKEN * crowd), 0)
    return Amount(len(shown), low, high + int(_UNSEEN * crowd), float(confidence), evidence)


def _count_words(outcome: Outcome, total: Amount) -> str:
    things = outcome.plan.targets
    counts = [sum(one.label == thing.phrase for one in total.evidence) for thing in things]
    if not total.value:
        return f"Found no {' or '.join(outcome.wanted(thing, 0) for thing in things)}."
    if len({thing.phrase for thing in things}) < len(things):
        things, counts = [things[0].within(None)], [int(total.value)]
    parts = [f"{n:,} {outcome.wanted(thing, n)}" for thing, n in zip(things, counts, strict=True)]
    text = " and ".join(parts) + (f", {total.words} in all" if parts[1:] else "")
    spread = f" (likely {total.low:,.0f} to {total.high:,.0f})" if total.low < total.high else ""
    return f"There {'is' if counts[0] == 1 else 'are'} {text}{spread}."


def _measured(outcome: Outcome, thing: Target, by: Measure) -> Amount:
    plan, search, unit = outcome.plan, outcome.searches[thing], outcome.raster.unit
    labels = {
        id(one): outcome.label(t, one) for t in plan.targets for one in outcome.searches[t].found
    }
    findings = search.found[:1]
    if plan.aggregate:
        findings = [one for target in plan.targets for one in outcome.searches[target].found]
        findings = distinct(findings) if plan.targets[1:] else findings
    layout = Layout(outcome.raster, findings)
    evidence = layout.evidence([labels[id(one)] for one in findings])
    confidence = float(np.mean([one.confidence for one in findings]))
    if by == "distance":
        start = outcome.searches[plan.essential[-1]].found[0]
        sizes = np.array(
            [distance(outcome.raster, start.box.centre, f.box.centre) for f in findings]
        )
        evidence += outcome.evidence(plan.essential[-1:])[:1]
        confidence, error = confidence * start.confidence, 0.0
    else:
        sizes = layout.measure(by)
        rough = not isinstance(search, Census) or search.rough
        confidence *= _WITHIN_ERROR
        error = (_ROUGH_OUTLINE_ERROR if rough else _OUTLINE_ERROR) * (1 + (by == "area"))
    summaries = {"total": sizes.sum(), "median": np.median(sizes)}
    size = float(summaries.get(plan.aggregate or "", sizes.mean()))
    value, low, high = (rounded(size * (1 + side * error)) for side in (0, -1, 1))
    return Amount(value, low, high, confidence, evidence, unit + "2" * (by == "area"))


def _qualify_size(answer: Answer, outcome: Outcome, by: Measure) -> None:
    if outcome.raster.unit == "px":
        answer.notes.append(
            "The image is not georeferenced and `gsd` is not set, so this is in pixels."
        )
    for thing in outcome.plan.targets if by != "distance" else ():
        search = outcome.searches[thing]
        if len(search.found) > 1 and not outcome.plan.aggregate:
            others = f"{len(search.found)} {plural(thing.name)}"
            answer.notes.append(
                f"This is the clearest of {others}; ask for the largest, or the average."
            )
