"""The answer to "What is in this image?"."""

from skyloupe.core.answer import Answer, Evidence
from skyloupe.core.scene import Scene
from skyloupe.tools.planning.words import plural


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


def _joined(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
