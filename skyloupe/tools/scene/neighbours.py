"""What lies next to one object, of whatever kind."""

from collections.abc import Mapping

from skyloupe.core.findings import CONFIDENT, Census, Finding
from skyloupe.core.geometry import Box
from skyloupe.core.plan import Anchor, Plan, Target
from skyloupe.core.regions import Region
from skyloupe.tools.corrections import Corrections
from skyloupe.tools.patchify import even_grid
from skyloupe.tools.places import NEAR
from skyloupe.tools.scene.inventory import Inventory, survey
from skyloupe.tools.scene.selection import Selector
from skyloupe.tools.search import Scope, search
from skyloupe.tools.toolkit import Toolkit

_KINDS_TRIED = 5
_LEAST_WINDOW_PX = 96
_SAME = 0.3  # an IoU
_PART_OF_IT = 0.6  # of a box; with so much in the object's own, it is the object or a part of it


def find_neighbours(
    kit: Toolkit,
    image: str,
    centre: Finding,
    direction: Region | None,
    known: Mapping[str, Census],
) -> Inventory:
    """`known` are kinds whose objects are all known. Others are sought just about `centre`."""
    raster, box, vocabulary = kit.raster(image), centre.box, kit.vocabulary
    area = box.grown((NEAR + 0.5) * box.longer_side).clipped(raster.bounds).rounded()
    side = max(1.3 * area.longer_side / 3, _LEAST_WINDOW_PX)
    windows = [cell.square(side, raster.bounds) for cell in even_grid(area, 3, 3)]
    kinds, cover = survey(kit, image, raster.coverage.with_data([*dict.fromkeys(windows)]))

    def is_other(one: Box) -> bool:
        return one.overlap(box) < _PART_OF_IT * one.area and one.iou(box) < _SAME

    censuses, entries = dict(known), {*filter(None, map(vocabulary.entry, known))}
    fresh = [kind for kind in kinds if kind.name not in vocabulary.with_overlaps(entries)]
    for kind in fresh[:_KINDS_TRIED]:
        rejects = Corrections(kit, image, kind).rejects
        scope = Scope(area, well_placed=is_other, rejects=rejects, closer=True)
        found = search(kit.index(image), kit.lexicon.text_query(kind), scope).matches
        sure = [one for one in found if one.confidence >= CONFIDENT]
        censuses[kind.name] = Census(findings=sure, area=area)

    it = Target(name="")
    anchors = [Anchor(relation="near", target=it)]
    anchors += [Anchor(relation="towards", target=it, direction=direction)] if direction else []
    plan = Plan(intent="count", targets=[Target(name=name) for name in censuses], anchors=anchors)
    everything = dict(zip(plan.targets, censuses.values(), strict=True))
    chosen = Selector(
        raster, plan, everything | {it: Census(findings=[centre], area=area)}
    ).select()
    neighbours, listed = {}, list[Finding]()
    for kind in plan.targets:
        # One object may go by two names, as "car" and "vehicle".
        others = [one for one in chosen[kind].matches if is_other(one.box)]
        new = [one for one in others if all(one.box.iou(old.box) < _SAME for old in listed)]
        if new:
            neighbours[kind.name] = Census(findings=new, area=area)
            listed += new
    return Inventory(censuses=neighbours, cover=[] if direction else cover[:2])
