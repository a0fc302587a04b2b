"""Answers within the user's polygons: one for them all, or one for each."""

from collections.abc import Sequence
from dataclasses import replace

import shapely

from skyloupe.core.answer import Answer, Row
from skyloupe.core.areas import Area
from skyloupe.core.errors import InputError
from skyloupe.core.plan import Plan
from skyloupe.core.settings import Method
from skyloupe.imagery.raster import Raster
from skyloupe.tools.answering.choices import as_bool, bare
from skyloupe.tools.answering.geometry import is_geometric, settle
from skyloupe.tools.answering.outcome import Outcome
from skyloupe.tools.scene.selection import Selector

_SEEN = 0.98  # of a polygon; if less of it is in the image, what it lacks is not known
_IDS_NAMED = 10


def check_areas(
    method: Method, plan: Plan, raster: Raster, areas: Sequence[Area], each: bool
) -> None:
    """Refuse, before any search, what cannot be answered by area."""
    if each and not areas:
        raise InputError("`each` needs the polygons to be given as `within`.")
    if not areas:
        return
    if method != "skyloupe":
        raise InputError(f"The method '{method}' cannot be limited to areas.")
    if not plan.targets and plan.intent != "inventory" and areas[1:]:
        raise InputError("A question within several areas must name a thing, or ask what is there.")
    if each and (plan.intent in ("inventory", "neighbours") or not is_geometric(plan)):
        raise InputError("For each area, ask whether, where, how many or how large.")
    if not any(_seen_share(raster, area.pixels) for area in areas):
        raise InputError(
            f"None of the areas overlaps the data in {raster.name}. Is their CRS right?"
        )


def name_the_area(answer: Answer, areas: Sequence[Area]) -> None:
    """Say which of several areas holds the answer's first object."""
    if answer.evidence and areas[1:]:
        centre = shapely.Point(answer.evidence[0].box.centre)
        answer.text += next(
            (f" It is in area {a.id}." for a in areas if a.pixels.covers(centre)), ""
        )


def own_up_to_unseen(answer: Answer, raster: Raster, polygon: shapely.Geometry) -> None:
    answer.notes.append("Only objects whose centres are within the areas were considered.")
    if (seen := _seen_share(raster, polygon)) < _SEEN:
        answer.notes.append(f"Only {seen:.0%} of the areas is in the image.")
        if answer.value is not True:
            answer.doubt()


def _seen_share(raster: Raster, polygon: shapely.Geometry) -> float:
    if not polygon.area:
        return 0
    # Cutting the outline down first is quick, and it may have a million corners.
    nearby = shapely.clip_by_rect(raster.coverage.outline, *polygon.bounds)
    seen: float = polygon.intersection(shapely.make_valid(nearby)).area
    return seen / float(polygon.area)


def answer_each(outcome: Outcome, selector: Selector, areas: Sequence[Area]) -> Answer:
    """`outcome` is that of all the areas together."""
    plan = outcome.plan
    rows = [_row(area, outcome, selector) for area in areas]
    answer = settle(replace(outcome, plan=plan.model_copy(update={"choices": []})))
    unknown = sum(row.status == "unknown" for row in rows)
    if plan.intent == "presence":
        having = [row for row in rows if _is_yes(row)]
        named = ", ".join(str(row.id) for row in having[:_IDS_NAMED])
        named += ", ..." if having[_IDS_NAMED:] else ""
        answer.text = (
            f"Yes for {len(having):,} of {len(rows):,} areas{f': {named}' if named else ''}."
        )
        answer.value = len(having)
        answer.evidence = [*{one.box: one for row in having for one in row.evidence}.values()]
        answer.status = "answered" if having else "unsure" if unknown else "not_found"
    else:
        answer.text = f"Over all {len(rows):,} areas: {answer.text}"
        if plan.intent == "count" and (known := [r for r in rows if r.status != "unknown"])[1:]:
            fewest, *_, most = sorted(known, key=lambda row: len(row.evidence))
            answer.text += (
                f" The most are in {most.id} ({len(most.evidence):,}),"
                f" and the fewest in {fewest.id} ({len(fewest.evidence):,})."
            )
    if unknown:
        answer.text += f" Unknown for {unknown:,}."
    answer.rows = rows
    return answer


def _row(area: Area, outcome: Outcome, selector: Selector) -> Row:
    plan, seen = outcome.plan, _seen_share(outcome.raster, area.pixels)
    row = Row(id=area.id, wkt=area.lonlat.wkt, status="unknown", text="It is outside the image.")
    if area.lonlat.is_empty:
        row.text = "It has no shape."
    if not seen:
        return row
    answer = settle(replace(outcome, searches=selector.select(area.pixels)))
    row = row.model_copy(update={k: v for k, v in answer if k in Row.model_fields})
    # A pool in the part that was seen settles whether there is one. Nothing else is settled.
    settled = plan.intent == "presence" and not plan.quantity and _is_yes(row)
    if seen < _SEEN and not settled:
        row.text = f"Only {seen:.0%} of it is in the image. There: {row.text}"
    if (seen < _SEEN and not settled) or (answer.status == "unsure" and not answer.evidence):
        row.status, row.value, row.range, row.confidence = "unknown", None, None, 0
    return row


def _is_yes(row: Row) -> bool:
    return row.value is True or (isinstance(row.value, str) and bool(as_bool(bare(row.value))))
