"""From censuses to the scene graph, and from that to AeroRAG's chunks."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from skyloupe.core.findings import Census
from skyloupe.core.regions import Region
from skyloupe.core.scene import Scene, SceneObject
from skyloupe.imagery.raster import Raster
from skyloupe.tools.planning.words import plural
from skyloupe.tools.scene.layout import Layout
from skyloupe.tools.scene.relations import relations

_MOST_RELATIONS, _MOST_COLOURS = 8, 3  # in a chunk, so that its length has a limit


def build_scene(raster: Raster, censuses: Mapping[str, Census], cover: Iterable[str] = ()) -> Scene:
    labels = [name for name, census in censuses.items() for _ in census.matches]
    layout = Layout(raster, [one for census in censuses.values() for one in census.matches])
    cells = (Region.cell(raster.bounds.fraction_at(one.box.centre)) for one in layout.findings)
    return Scene(
        width=raster.bounds.width,
        height=raster.bounds.height,
        objects=[
            SceneObject(id=number, cell=cell.words, **dict(evidence))
            for number, (evidence, cell) in enumerate(
                zip(layout.evidence(labels), cells, strict=True), 1
            )
        ],
        relations=relations(layout, labels, compass=bool(raster.georeference)),
        cover=list(cover),
        partial=[name for name, census in censuses.items() if not census.complete],
    )


def chunks(scene: Scene) -> dict[str, str]:
    """For each category: its quantity, locations, looks and commonest relations, as text."""
    labels = {one.id: one.label for one in scene.objects}
    related: dict[str, Counter[str]] = defaultdict(Counter)
    for subject, predicate, other in scene.relations:
        related[labels[subject]][f"{labels[subject]} {predicate} {labels[other]}"] += 1
    texts = {}
    for label, total in scene.totals.items():
        members = [one for one in scene.objects if one.label == label]
        colours = Counter(one.colour or "unknown" for one in members)
        lines = [
            f"Category: {label}.",
            f"Quantity: {'at least ' * (label in scene.partial)}{total} {plural(label, total)}.",
            f"Locations: {tally(Counter(one.cell for one in members))}.",
            f"Colours: {tally(colours, _MOST_COLOURS)}.",
            f"Length: {lengths(members)}.",
            f"Relations: {tally(related[label], _MOST_RELATIONS) or 'none'}.",
        ]
        texts[label] = " ".join(lines)
    return texts


def tally(counts: Counter[str], most: int | None = None) -> str:
    return ", ".join(f"{words} ({count})" for words, count in counts.most_common(most))


def lengths(members: list[SceneObject]) -> str:
    known = sorted(one.length for one in members if one.length)
    ends = dict.fromkeys(f"{length:g}" for length in known[:1] + known[-1:])
    return f"{' to '.join(ends)} {members[0].unit}" if known else "unknown"
