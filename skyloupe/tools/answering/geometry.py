"""Answers that follow from boxes alone, and that no language model can overrule."""

from collections import Counter
from collections.abc import Callable
from math import prod

from skyloupe.core.answer import Answer, Status
from skyloupe.core.findings import Finding
from skyloupe.core.plan import Plan, Target
from skyloupe.core.regions import Region
from skyloupe.tools.answering import quantities
from skyloupe.tools.answering.choices import as_bool, as_region, meanings, none_of_them
from skyloupe.tools.answering.outcome import Outcome
from skyloupe.tools.answering.picking import pick, pick_bool, pick_place
from skyloupe.tools.places import agreement, heading
from skyloupe.tools.planning.numbers import as_span
from skyloupe.tools.planning.words import article

_LEAST_AGREEMENT = 0.38  # the cosine of 67.5 degrees: the next direction of eight, but no further


def is_geometric(plan: Plan) -> bool:
    """Whether boxes can settle the question and tell its choices apart."""
    readers: dict[str, Callable[[str], object]] = {
        "locate": as_region,
        "relation": as_region,
        "presence": as_bool,
        "count": as_span,
        "measure": as_span,
        "inventory": lambda choice: None,
        "neighbours": lambda choice: None,
        "whether": as_bool,
        "how much": as_span,
        "which": lambda choice: quantities.as_side(plan, choice),
    }
    if plan.intent == "colour":  # of a crowd, it is a tally
        return plan.of_all and not (plan.choices or plan.targets[0].rank or plan.targets[0].pin)
    read = readers.get(plan.comparison.asks if plan.comparison else plan.intent)
    return bool(read and (not plan.choices or meanings(plan.choices, read)))


def settle(outcome: Outcome) -> Answer:
    plan = outcome.plan
    if plan.intent == "presence":
        answer = quantities.enough(outcome) if plan.quantity else _presence(outcome)
    elif plan.intent == "count":
        answer = quantities.count(outcome)
    elif plan.comparison and plan.comparison.by == "count":
        answer = quantities.compare(outcome)
    elif not all(map(outcome.best, outcome.plan.essential)):
        answer = missing(outcome)
    else:
        compute = {
            "locate": _locate,
            "relation": _relation,
            "colour": _colours,
            "measure": quantities.measure,
            "compare": quantities.compare,
        }[plan.intent]
        answer = qualified(compute(outcome), outcome)
    return outcome.annotate(answer)


def missing(outcome: Outcome) -> Answer:
    """The answer when something that the question rests on was not found."""
    lost = [thing for thing in outcome.plan.essential if not outcome.best(thing)]
    names = " or ".join(thing.title for thing in lost)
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
        pick_place(answer, outcome, hints[0])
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
    pick_place(answer, outcome, best)
    return answer


def _colours(outcome: Outcome) -> Answer:
    answer = _answered(outcome, "", None)
    shown = Counter(one.colour or "unknown" for one in answer.evidence).most_common()
    things = " and ".join(outcome.wanted(thing, 2) for thing in outcome.plan.targets)
    answer.text = f"The {things} are {', '.join(f'{colour} ({n:,})' for colour, n in shown)}."
    answer.value = shown[0][0]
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
    first = plan.targets[0]
    if (first.rank or first.pin) and (best := outcome.best(first)):
        picked = " ".join(
            [first.rank.words, *first.rank.among, first.name] if first.rank else [first.name]
        )
        answer.text = f"{'Yes' if present else 'No'}. The {picked} is {outcome.place(best.box)}."
        answer.status, answer.confidence = "answered", best.confidence
        answer.evidence = outcome.evidence(plan.targets[:1])
    pick_bool(answer, plan, present)
    return answer


def _relation(outcome: Outcome) -> Answer:
    raster, plan = outcome.raster, outcome.plan
    end, start = (finding.box.centre for finding in _pair(outcome))
    way = Region.towards(*heading(raster, start, end, compass=False)).as_direction
    text = f"The {plan.targets[0].title} is {way} the {plan.essential[-1].title}"
    if raster.georeference:
        compass = Region.towards(*heading(raster, start, end, compass=True))
        text += f" (to its {compass.model_copy(update={'compass': True}).words})"
    value = way.removeprefix("to the ").removesuffix(" of")
    answer = _answered(outcome, f"{text}, {outcome.place(_pair(outcome)[0].box)}.", value)

    def misfit(named: Region) -> tuple[bool, float]:
        cosine = agreement(raster, start, end, named)
        return cosine < (_LEAST_AGREEMENT if len(plan.choices) > 2 else 0), -cosine

    pick(answer, plan, as_region, misfit)
    return answer


def _answered(outcome: Outcome, text: str, value: object) -> Answer:
    return Answer(
        text=text,
        value=value,
        status="answered",
        confidence=prod(finding.confidence for finding in _best(outcome)),
        evidence=outcome.evidence(outcome.plan.essential) + outcome.anchor_evidence(),
    )


def _best(outcome: Outcome) -> list[Finding]:
    return [outcome.searches[thing].found[0] for thing in outcome.plan.essential]


def _pair(outcome: Outcome) -> tuple[Finding, Finding]:
    """The target, and the thing that it is measured or seen from."""
    best = _best(outcome)
    return best[0], best[-1]


def _whereabouts(outcome: Outcome, thing: Target, opening: str = "The {name} is") -> str:
    best, *others = outcome.shown(thing)
    name = thing.title if best.fits else thing.name
    more = f" ({len(others)} more found)"
    if thing.rank and thing.rank.by == "distance" and (reference := outcome.plan.reference):
        name += f" {'from' if thing.rank.most else 'to'} the {reference.title}"
    start = opening.format(a=article(name), name=name)
    return f"{start} {outcome.place(best.box)}{more if others else ''}."
