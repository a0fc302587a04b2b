"""Answers that follow from boxes alone, and that no language model can overrule."""

from collections.abc import Callable
from math import dist, prod
from typing import Any

from skyloupe.core.answer import Answer
from skyloupe.core.findings import Finding
from skyloupe.core.plan import Intent, Plan, Target
from skyloupe.core.regions import Region
from skyloupe.tools.answering.choices import as_bool, as_number, as_region, meanings, none_of_them
from skyloupe.tools.answering.outcome import Outcome
from skyloupe.tools.places import agreement, as_viewed, distance, heading

_CHOICE_READERS: dict[Intent, Callable[[str], object]] = {
    "locate": as_region,
    "relation": as_region,
    "presence": as_bool,
    "count": as_number,
    "measure": as_number,
}
_UNSURE = 0.45  # the most confidence that an `unsure` answer claims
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
    elif not all(map(outcome.best, outcome.essential)):
        answer = missing(outcome)
    else:
        answer = {"locate": _locate, "relation": _relation, "measure": _measure}[plan.intent](
            outcome
        )
        answer = qualified(answer, outcome)
    answer.notes += outcome.notes()
    if plan.unchecked and answer.status != "not_found":
        answer.notes += [f"The condition '{words}' was not checked." for words in plan.unchecked]
        answer.status = "unsure"
    if answer.status == "unsure":
        answer.confidence = min(answer.confidence, _UNSURE)
    return answer


def missing(outcome: Outcome) -> Answer:
    """The answer when something that the question rests on was not found."""
    lost = [thing for thing in outcome.essential if not outcome.best(thing)]
    names = " or ".join(thing.phrase for thing in lost)
    absent = all(map(outcome.is_absent, lost))
    found = [thing for thing in outcome.essential if thing not in lost]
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
        answer.value = _choice_of_place(outcome, hints[0])
    return answer


def qualified(answer: Answer, outcome: Outcome) -> Answer:
    """Own up when what was found is not quite what was asked for."""
    for thing in outcome.essential:
        if outcome.best(thing) and not outcome.is_as_asked(thing):
            doubt = f"No {outcome.wanted(thing)} was confirmed; this is the closest match."
            answer.text, answer.status = f"{doubt} {answer.text}", "unsure"
            answer.confidence = min(answer.confidence, _UNSURE)
    return answer


def _locate(outcome: Outcome) -> Answer:
    things, (best, *_) = outcome.plan.targets, _best(outcome)
    return _answered(
        outcome,
        " ".join(_whereabouts(outcome, thing) for thing in things),
        _choice_of_place(outcome, best) if outcome.plan.choices else outcome.cell(best.box),
    )


def _presence(outcome: Outcome) -> Answer:
    plan, searches = outcome.plan, outcome.searches
    there = [thing for thing in plan.targets if outcome.is_as_asked(thing)]
    lacking = [thing for thing in plan.targets if thing not in there]
    present = not lacking if plan.needs_all else bool(there)
    chances = [searches[thing].confidence for thing in plan.targets]
    chance = prod(chances) if plan.needs_all else max(chances)
    value = _choose(plan, as_bool, lambda meaning: meaning != present) if plan.choices else present
    if present:
        places = " ".join(_whereabouts(outcome, thing, "There is {a} {name}") for thing in there)
        evidence = outcome.evidence(there, fitting_only=True)
        return Answer(
            text=f"Yes. {places}",
            value=value,
            status="answered",
            confidence=chance,
            evidence=evidence,
        )
    absent = all(map(outcome.is_absent, lacking))
    names = " or ".join(map(outcome.wanted, lacking))
    return Answer(
        text=f"No, no {names} was found." if absent else f"Probably not: no {names} was confirmed.",
        value=value,
        status="not_found" if absent else "unsure",
        confidence=1 - chance,
    )


def _count(outcome: Outcome) -> Answer:
    plan = outcome.plan
    evidence = outcome.evidence(plan.targets, fitting_only=True)
    count, names = len(evidence), " or ".join(map(outcome.wanted, plan.targets))
    value = _choose(plan, as_number, lambda number: abs(number - count)) if plan.choices else count
    if all(map(outcome.is_absent, plan.targets)):
        chance = prod(1 - outcome.searches[thing].confidence for thing in plan.targets)
        zero = value if as_number(str(value)) == 0 else none_of_them(plan.choices)
        return Answer(
            text=f"No {names} was found.", value=zero, status="not_found", confidence=chance
        )
    places = "place shows" if count == 1 else "places show"
    return Answer(
        text=f"{count} {places} {_article(names)} {names}.",
        value=value,
        status="unsure",
        confidence=0.2,
        evidence=evidence,
        notes=["This counts the clearest places. Neighbours may share a box, so expect more."],
    )


def _relation(outcome: Outcome) -> Answer:
    raster, plan = outcome.raster, outcome.plan
    end, start = (finding.box.centre for finding in _pair(outcome))
    way = Region.towards(*heading(raster, start, end, compass=False)).words
    value = {"top": "above", "bottom": "below"}.get(way, way)
    text = value if value != way else f"to the {way} of"
    text = f"The {plan.targets[0].phrase} is {text} the {outcome.essential[-1].phrase}"
    if raster.georeference:
        compass = Region.towards(*heading(raster, start, end, compass=True))
        text += f" (to its {compass.model_copy(update={'compass': True}).words})"
    if plan.choices:
        value = _choose(plan, as_region, lambda named: -agreement(raster, start, end, named))
    return _answered(outcome, f"{text}, {outcome.place(_pair(outcome)[0].box)}.", value)


def _measure(outcome: Outcome) -> Answer:
    raster, plan, best = outcome.raster, outcome.plan, _best(outcome)[0]
    name, shape = plan.targets[0].phrase, best.shape
    if plan.measure == "distance":
        end, start = (finding.box.centre for finding in _pair(outcome))
        size, metres = distance(raster, start, end)
        form = f"from the {outcome.essential[-1].phrase}, centre to centre"
    elif plan.measure == "area":
        x, y = best.box.centre
        (across, metres), (down, _) = (
            distance(raster, (x, y), p) for p in ((x + 1, y), (x, y + 1))
        )
        size, form = (shape.area if shape else best.box.area) * across * down, "in area"
    else:
        assert shape, "every finding that is strong enough to show has been outlined"
        size, metres = distance(
            raster, *(shape.length if plan.measure == "length" else shape.width)
        )
        form = "long" if plan.measure == "length" else "wide"
    squared = plan.measure == "area"
    unit = ("m" if metres else "px") + "2" * squared
    size = float(f"{size:.3g}")
    value = _choose(plan, as_number, lambda number: abs(number - size)) if plan.choices else size
    text = f"The {name} is about {size:,.10g} {unit} {form}. It is {outcome.place(best.box)}."
    answer = _answered(outcome, text, value, unit=unit)
    if not metres:
        answer.notes.append("The image is not georeferenced, so this is in pixels.")
    if plan.measure != "distance":
        error = _OUTLINE_ERROR * (1 + squared)
        answer.status, answer.range = (
            "unsure",
            (round(size * (1 - error)), round(size * (1 + error))),
        )
        answer.notes.append("The size is read from a rough outline.")
    return answer


def _answered(outcome: Outcome, text: str, value: object, **more: Any) -> Answer:
    return Answer(
        text=text,
        value=value,
        status="answered",
        confidence=prod(finding.confidence for finding in _best(outcome)),
        evidence=outcome.evidence(outcome.essential),
        **more,
    )


def _best(outcome: Outcome) -> list[Finding]:
    return [outcome.searches[thing].found[0] for thing in outcome.essential]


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


def _choice_of_place(outcome: Outcome, finding: Finding) -> str:
    point = outcome.raster.bounds.fraction_at(finding.box.centre)

    def misfit(region: Region) -> tuple[bool, float]:
        box = as_viewed(region, outcome.raster).box
        return not box.holds(point), dist(point, box.centre)

    return _choose(outcome.plan, as_region, misfit)


def _choose(plan: Plan, read: Callable[[str], Any], misfit: Callable[[Any], Any]) -> str:
    understood = meanings(plan.choices, read)
    return min(understood, key=lambda choice: misfit(understood[choice]))


def _article(name: str) -> str:
    return "an" if name[0] in "aeiou" else "a"
