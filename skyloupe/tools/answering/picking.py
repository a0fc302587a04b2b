"""Making a computed answer's value the choice that fits it best."""

from collections.abc import Callable
from math import dist
from typing import TypeVar

from skyloupe.core.answer import Answer
from skyloupe.core.findings import Finding
from skyloupe.core.plan import Plan
from skyloupe.core.regions import Region
from skyloupe.tools.answering.choices import as_bool, as_region, meanings, none_of_them
from skyloupe.tools.answering.outcome import Outcome
from skyloupe.tools.places import as_viewed
from skyloupe.tools.planning.numbers import as_span

T = TypeVar("T")


def pick_bool(answer: Answer, plan: Plan, truth: bool) -> None:
    pick(answer, plan, as_bool, lambda meaning: (meaning != truth, 0))


def pick_place(answer: Answer, outcome: Outcome, finding: Finding) -> None:
    point = outcome.raster.bounds.fraction_at(finding.box.centre)

    def misfit(named: Region) -> tuple[bool, float]:
        region = as_viewed(named, outcome.raster)
        return not region.search_box.holds(point), dist(point, region.box.centre)

    pick(answer, outcome.plan, as_region, misfit)


def pick_number(answer: Answer, plan: Plan, number: float, tolerance: float) -> None:
    def misfit(span: tuple[float, float]) -> tuple[bool, float]:
        gap = max(span[0] - number, number - span[1], 0)
        return gap > tolerance * number, gap

    pick(answer, plan, as_span, misfit)


def pick(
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
