"""Answers that follow from boxes alone, and that no language model can overrule."""

from collections.abc import Callable
from math import dist, prod
from typing import Any, TypeVar

from skyloupe.core.answer import Answer, Status
from skyloupe.core.findings import Finding
from skyloupe.core.plan import Intent, Plan, Target
from skyloupe.core.regions import Region
from skyloupe.tools.answering.choices import as_bool, as_region, as_span, meanings, none_of_them
from skyloupe.tools.answering.outcome import Outcome
from skyloupe.tools.places import agreement, as_viewed, distance, heading

T = TypeVar("T")

_CHOICE_READERS: dict[Intent, Callable[[str], object]] = {
    "locate": as_region,
    "relation": as_region,
    "presence": as_bool,
    "count": as_span,
    "measure": as_span,
}
_LEAST_AGREEMENT = 0.38  # the cosine of 67.5 degrees: the next direction of eight, but no further
_CHOICE_TOLERANCE = 0.25  # of a measure
_ROUGH_COUNT_CONFIDENCE = 0.2
_OUTLINE_ERROR = 0.3  # of a length that is read from an outline


def is_geometric(plan: Plan) -> bool:
    """Whether boxes can settle the question and tell its choices apart."""
    read = _CHOICE_READERS.get(plan.intent)
    return bool(read and (not plan.choices or meanings(plan.choices, read)))


def settle(outcome: Outcome) -> Answer:
    plan = outcome.plan
    if plan.intent == "presence":
        answer = _presence(outcome)
    elif plan.intent == "count":
        answer = _count(outcome)
    elif not all(map(outcome.best, outcome.plan.essential)):
        answer = missing(outcome)
    else:
        compute = {"locate": _locate, "relation": _relation, "measure": _measure}[plan.intent]
        answer = qualified(compute(outcome), outcome)
    return outcome.annotate(answer)


def missing(outcome: Outcome) -> Answer:
    """The answer when something that the question rests on was not found."""
    lost = [thing for thing in outcome.plan.essential if not outcome.best(thing)]
    names = " or ".join(thing.phrase for thing in lost)
    absent = all(map(outcome.is_absent, lost))
    found = [thing for thing in outcome.plan.essential if thing not in lost]
    text = f"No {names} was found." if absent else f"No clear {names} was found."
    answer = Answer(
        text=" ".join([text, *(_whereabouts(outcome, thing) for thing in found)]),
        value=none_of_them(outcome.plan.choices) if absent else None,
        status="not_found" if absent and not found else "unsure",
        confidence=prod(1 - outcome.searches[thing].confidence for thing in lost),
        evidence=outcome.evidence(found),
    )
    hints = outcome.searches[lost[0]].findings
    if outcome.plan.intent == "locate" and outcome.plan.choices and not absent and hints:
        _pick_place(answer, outcome, hints[0])
    return answer


def qualified(answer: Answer, outcome: Outcome) -> Answer:
    """Own up when what was found is not quite what was asked for."""
    for thing in outcome.plan.essential:
        if outcome.best(thing) and not outcome.is_as_asked(thing):
            doubt = f"No {outcome.wanted(thing)} was confirmed; this is the closest match."
            answer.text = f"{doubt} {answer.text}"
            answer.doubt()
    return answer


def _locate(outcome: Outcome) -> Answer:
    best = _best(outcome)[0]
    text = " ".join(_whereabouts(outcome, thing) for thing in outcome.plan.targets)
    answer = _answered(outcome, text, outcome.cell(best.box))
    _pick_place(answer, outcome, best)
    return answer


def _presence(outcome: Outcome) -> Answer:
    plan, searches = outcome.plan, outcome.searches
    there = [thing for thing in plan.targets if outcome.is_as_asked(thing)]
    lacking = [thing for thing in plan.targets if thing not in there]
    present = not lacking if plan.needs_all else bool(there)
    chances = [searches[thing].confidence for thing in plan.targets]
    chance = prod(chances) if plan.needs_all else max(chances)
    names = " or ".join(map(outcome.wanted, lacking))
    status: Status
    if present:
        status, verdict = "answered", "Yes."
    elif all(map(outcome.is_absent, lacking)):
        status, verdict = "not_found", f"No: found no {names}."
    else:
        status, verdict = "unsure", f"Probably not: could confirm no {names}."
    placed = "".join(f" {anchor.words}," for anchor in plan.conditions)
    places = (_whereabouts(outcome, thing, "There is {a} {name}" + placed) for thing in there)
    answer = Answer(
        text=" ".join([verdict, *places]),
        value=present,
        status=status,
        confidence=chance if present else 1 - chance,
        evidence=outcome.evidence(there) + (outcome.anchor_evidence() if there else []),
    )
    _pick(answer, plan, as_bool, lambda meaning: (meaning != present, 0))
    return answer


def _count(outcome: Outcome) -> Answer:
    plan = outcome.plan
    evidence = outcome.evidence(plan.targets, fitting_only=True)
    count, names = len(evidence), " or ".join(map(outcome.wanted, plan.targets))
    chance = prod(1 - outcome.searches[thing].confidence for thing in plan.targets)
    answer = Answer(text=f"Found no {names}.", value=count, status="not_found", confidence=chance)
    if not all(map(outcome.is_absent, plan.targets)):
        places = "place shows" if count == 1 else "places show"
        answer.text, answer.evidence = f"{count} {places} {_article(names)} {names}.", evidence
        answer.confidence = _ROUGH_COUNT_CONFIDENCE
        answer.doubt("This counts the clearest places. Neighbours may share a box, so expect more.")
    _pick_number(answer, plan, count, tolerance=0)
    return answer


def _relation(outcome: Outcome) -> Answer:
    raster, plan = outcome.raster, outcome.plan
    end, start = (finding.box.centre for finding in _pair(outcome))
    way = Region.towards(*heading(raster, start, end, compass=False)).as_direction
    text = f"The {plan.targets[0].phrase} is {way} the {plan.essential[-1].phrase}"
    if raster.georeference:
        compass = Region.towards(*heading(raster, start, end, compass=True))
        text += f" (to its {compass.model_copy(update={'compass': True}).words})"
    value = way.removeprefix("to the ").removesuffix(" of")
    answer = _answered(outcome, f"{text}, {outcome.place(_pair(outcome)[0].box)}.", value)

    def misfit(named: Region) -> tuple[bool, float]:
        cosine = agreement(raster, start, end, named)
        return cosine < (_LEAST_AGREEMENT if len(plan.choices) > 2 else 0), -cosine

    _pick(answer, plan, as_region, misfit)
    return answer


def _measure(outcome: Outcome) -> Answer:
    raster, plan, best = outcome.raster, outcome.plan, _best(outcome)[0]
    shape, squared = best.shape, plan.measure == "area"
    if plan.measure == "distance":
        size, metres = distance(raster, *(finding.box.centre for finding in _pair(outcome)))
        form = f"from the {plan.essential[-1].phrase}, centre to centre"
    elif squared:
        x, y = best.box.centre
        across, metres = distance(raster, (x, y), (x + 1, y))
        down, _ = distance(raster, (x, y), (x, y + 1))
        size, form = (shape.area if shape else best.box.area) * across * down, "in area"
    else:
        assert shape, "every finding that is strong enough to show has been outlined"
        line, form = (shape.length, "long") if plan.measure == "length" else (shape.width, "wide")
        size, metres = distance(raster, *line)
    unit = ("m" if metres else "px") + "2" * squared
    size = float(f"{size:.3g}")
    text = f"The {plan.targets[0].phrase} is about {size:,.10g} {unit} {form}."
    answer = _answered(outcome, f"{text} It is {outcome.place(best.box)}.", size, unit=unit)
    if not metres:
        answer.notes.append("The image is not georeferenced, so this is in pixels.")
    if plan.measure != "distance":
        error = _OUTLINE_ERROR * (1 + squared)
        answer.range = round(size * (1 - error)), round(size * (1 + error))
        answer.doubt("The size is read from a rough outline.")
    _pick_number(answer, plan, size, _CHOICE_TOLERANCE)
    return answer


def _answered(outcome: Outcome, text: str, value: object, **more: Any) -> Answer:
    return Answer(
        text=text,
        value=value,
        status="answered",
        confidence=prod(finding.confidence for finding in _best(outcome)),
        evidence=outcome.evidence(outcome.plan.essential) + outcome.anchor_evidence(),
        **more,
    )


def _best(outcome: Outcome) -> list[Finding]:
    return [outcome.searches[thing].found[0] for thing in outcome.plan.essential]


def _pair(outcome: Outcome) -> tuple[Finding, Finding]:
    """The target, and the thing that it is measured or seen from."""
    best = _best(outcome)
    return best[0], best[-1]


def _whereabouts(outcome: Outcome, thing: Target, opening: str = "The {name} is") -> str:
    best, *others = outcome.shown(thing)
    name = thing.phrase if best.fits else thing.name
    more = f" ({len(others)} more found)"
    start = opening.format(a=_article(name), name=name)
    return f"{start} {outcome.place(best.box)}{more if others else ''}."


def _pick_place(answer: Answer, outcome: Outcome, finding: Finding) -> None:
    point = outcome.raster.bounds.fraction_at(finding.box.centre)

    def misfit(named: Region) -> tuple[bool, float]:
        region = as_viewed(named, outcome.raster)
        return not region.search_box.holds(point), dist(point, region.box.centre)

    _pick(answer, outcome.plan, as_region, misfit)


def _pick_number(answer: Answer, plan: Plan, number: float, tolerance: float) -> None:
    def misfit(span: tuple[float, float]) -> tuple[bool, float]:
        gap = max(span[0] - number, number - span[1], 0)
        return gap > tolerance * number, gap

    _pick(answer, plan, as_span, misfit)


def _pick(
    answer: Answer,
    plan: Plan,
    read: Callable[[str], T | None],
    misfit: Callable[[T], tuple[bool, float]],
) -> None:
    """Make the value the choice that fits best. `misfit` gives: is it wrong, and by how much."""
    if not plan.choices:
        return
    misfits = {choice: misfit(meaning) for choice, meaning in meanings(plan.choices, read).items()}
    answer.value = nearest = min(misfits, key=misfits.__getitem__)
    if misfits[nearest][0]:
        # A rough figure is no ground for ruling out every choice.
        if answer.status != "unsure" and (none := none_of_them(plan.choices)):
            answer.value = none
        else:
            answer.doubt("None of the choices fits what was found; this one is the nearest.")


def _article(name: str) -> str:
    return "an" if name[0] in "aeiou" else "a"
