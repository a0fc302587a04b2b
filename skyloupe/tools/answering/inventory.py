"""The answers to "What is in this image?" and "What is next to it?"."""

import shapely

from skyloupe.core.answer import Answer, Evidence
from skyloupe.core.scene import Scene
from skyloupe.tools.answering.geometry import missing, qualified
from skyloupe.tools.answering.outcome import Outcome
from skyloupe.tools.planning.words import article, plural
from skyloupe.tools.scene.inventory import Inventory
from skyloupe.tools.scene.layout import Layout


def list_contents(scene: Scene) -> Answer:
    counts = [
        f"{'at least ' * (label in scene.partial)}{total:,} {plural(label, total)}"
        for label, total in scene.totals.items()
    ]
    text = (
        f"Found {_joined(counts)}." if counts else "Found no objects of a kind that can be counted."
    )
    if scene.cover:
        text += f" The ground is mostly {_joined(scene.cover)}."
    evidence = [Evidence(**dict(one)) for one in scene.objects]
    return Answer(
        text=text,
        value=", ".join(scene.totals) or None,
        status="answered" if counts or scene.cover else "not_found",
        confidence=sum(one.score for one in evidence) / len(evidence) if evidence else 0.5,
        evidence=sorted(evidence, key=lambda one: -one.score),
        notes=scene.notes,
    )


def list_neighbours(outcome: Outcome, around: Inventory | None) -> Answer:
    """The nearest first; the last of the evidence is the object that they are next to."""
    plan, raster, thing = outcome.plan, outcome.raster, outcome.plan.targets[0]
    if not (around and (centre := outcome.best(thing))):
        return outcome.annotate(missing(outcome))
    named = [(name, one) for name, census in around.censuses.items() for one in census.findings]
    layout = Layout(raster, [*(one for _, one in named), centre])
    *others, itself = layout.evidence([*(name for name, _ in named), thing.name])
    gaps = shapely.distance(layout.outlines[:-1], layout.outlines[-1])
    nearest = sorted(zip(gaps.round(), others, strict=True), key=lambda pair: pair[0])
    parts: dict[str, str] = {}
    for gap, one in nearest:
        total = len(around.censuses[one.label].findings)
        away = f"{gap:,.0f} {raster.unit} away" if gap else "touching it"
        parts.setdefault(
            one.label,
            f"{total} {plural(one.label)} (the nearest {away})"
            if total > 1
            else f"{article(one.label)} {one.label} ({away})",
        )
    where = f"{plan.direction.as_direction if plan.direction else 'next to'} the {thing.title}"
    text = f"Found no clear object {where}."
    if parts:
        verb = "are" if len(others) > 1 else "is"
        text = f"{where[0].upper()}{where[1:]} {verb} {_joined([*parts.values()])}."
    if around.cover:
        text += f" The ground about it is mostly {_joined(around.cover)}."
    answer = Answer(
        text=f"{text} The {thing.name} itself is {outcome.place(centre.box)}.",
        value=", ".join(parts or around.cover) or None,
        status="answered" if parts or around.cover else "unsure",
        confidence=centre.confidence * min((one.score for one in others), default=0.5),
        evidence=[*(one for _, one in nearest), itself],
        notes=["Only the clearest things are named; to have all of a kind, ask for it by name."],
    )
    return outcome.annotate(qualified(answer, outcome))


def _joined(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
