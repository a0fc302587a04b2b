"""Finding the things of a plan: by their names (the fast path), or by examples (the slow)."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from skyloupe.core.findings import CONFIDENT, FOUND, Search
from skyloupe.core.geometry import Box
from skyloupe.core.plan import Plan, Target
from skyloupe.imagery.colour import colours_named
from skyloupe.imagery.raster import Raster
from skyloupe.models.encoder import unit
from skyloupe.stores.index import ImageIndex
from skyloupe.tools.corrections import Corrections
from skyloupe.tools.library_lookup import Match, proxy_vector
from skyloupe.tools.places import is_placed, region_box, region_shape
from skyloupe.tools.pointing import like_vectors
from skyloupe.tools.query import Query
from skyloupe.tools.search import Scope, search
from skyloupe.tools.toolkit import Toolkit

Matches = Sequence[Match | None]

_SLACK = 0.08  # of the image's longer side: how far past its named region a thing may lie
_BACKGROUND_TILES = 12


def search_areas(raster: Raster, plan: Plan) -> list[Box]:
    """Where to look first for each of `plan.sought`."""
    return [region_box(raster, thing.region, not _filters(plan)) for thing in plan.sought]


def text_image_retrieval(kit: Toolkit, image: str, plan: Plan, areas: list[Box]) -> list[Search]:
    """The fast path: a search for each of `plan.sought`, by its words."""
    unsearched = [Search(area=area) for area in areas]
    named = [not thing.like for thing in plan.sought]
    return _find(kit, image, plan, unsearched, [None] * len(areas), named)


def image_image_retrieval(
    kit: Toolkit, image: str, plan: Plan, searches: list[Search], matches: Matches
) -> list[Search]:
    """The slow path: search again, by likeness to the examples, for the things that have some."""
    again = _find(kit, image, plan, searches, matches, [match is not None for match in matches])
    # A label says what the user means by a name. Captions only mention it, so they must do better.
    return [
        old if match and match.kind == "caption" and old.confidence > new.confidence else new
        for old, new, match in zip(searches, again, matches, strict=True)
    ]


def look_closer(
    kit: Toolkit, image: str, plan: Plan, searches: list[Search], matches: Matches
) -> list[Search]:
    """One more try for what is still in doubt: at full resolution, and then outside its region."""
    used = [m if s.source == "examples" else None for s, m in zip(searches, matches, strict=True)]
    return _find(kit, image, plan, searches, used, in_doubt(plan, searches), closer=True)


def in_doubt(plan: Plan, searches: list[Search]) -> list[bool]:
    """For each of `plan.sought`, whether the answer rests on it and it is not surely found."""
    return [
        thing in plan.essential and found.confidence < CONFIDENT
        for thing, found in zip(plan.sought, searches, strict=True)
    ]


def _find(
    kit: Toolkit,
    image: str,
    plan: Plan,
    searches: list[Search],
    matches: Matches,
    wanted: list[bool],
    closer: bool = False,
) -> list[Search]:
    index = kit.index(image)
    bounds = index.raster.bounds
    results = dict(zip(plan.sought, searches, strict=True))
    queries = {
        thing: query_for(
            kit, index, thing, match, plan.surroundings if thing in plan.targets else ()
        )
        for thing, match in zip(plan.sought, matches, strict=True)
    }
    # Anchors first: they say where the targets should be.
    for thing, match, chosen in reversed([*zip(plan.sought, matches, wanted, strict=True)]):
        if not chosen:
            continue
        # A count is corrected afterwards, so that what is stored does not depend on the marks.
        corrections = None if plan.intent == "count" else Corrections(kit, image, thing)
        scope = Scope(
            area=results[thing].area,
            rejects=corrections.rejects if corrections else None,
            slack=0 if _filters(plan) else _SLACK * bounds.longer_side,
            shape=region_shape(index.raster, thing.region)
            if _filters(plan) and thing.region
            else None,
            well_placed=_placement(index.raster, plan, thing, results),
            colours=colours_named(" ".join(thing.attributes)),
            closer=closer,
        )
        found = search(index, queries[thing], scope)
        if closer and not found.found and scope.area != bounds and not _filters(plan):
            elsewhere = search(index, queries[thing], replace(scope, area=bounds))
            found = elsewhere.model_copy(update={"outside_region": bool(elsewhere.found)})
        misplaced = found.found and found.confidence < FOUND and thing in plan.targets
        if misplaced and _find_anchors_nearby(index, plan, queries, results, found.found[0].box):
            placed = _placement(index.raster, plan, thing, results)
            found = search(index, queries[thing], replace(scope, well_placed=placed))
        if corrections:
            found = corrections.with_marked(found)
            for one in found.findings:
                one.fits &= scope.well_placed(one.box) or one.confidence < 1
        results[thing] = found.model_copy(update={"source": "examples" if match else "text"})
    return list(results.values())


def _find_anchors_nearby(
    index: ImageIndex,
    plan: Plan,
    queries: dict[Target, Query],
    results: dict[Target, Search],
    box: Box,
) -> bool:
    """A river or a road is in many places; add to `results` the stretch that passes `box`."""
    scope = Scope(box.grown(box.longer_side).clipped(index.raster.bounds), slack=box.longer_side)
    added = False
    for thing in plan.surroundings:
        nearby = search(index, queries[thing], scope).found
        findings = [*nearby, *results[thing].findings]
        results[thing] = results[thing].model_copy(update={"findings": findings})
        added |= bool(nearby)
    return added


def query_for(
    kit: Toolkit,
    index: ImageIndex,
    thing: Target,
    match: Match | None,
    surroundings: Sequence[Target] = (),
) -> Query:
    words = kit.lexicon.text_query(thing, surroundings)
    if not match:
        return words
    if thing.like:
        proxy = unit(like_vectors(index, thing.like, kit.settings).mean(0))
    else:
        proxy = proxy_vector(kit, match, words.target, kit.settings.proxy or "prototype")
    # The pictures under a caption show much else besides, so a known name keeps its say.
    keeps_words = match.kind == "caption" and kit.lexicon.vocabulary.entry(thing.name)
    background = _typical_tile(index)
    return kit.lexicon.example_query(words.label, proxy, background, words if keeps_words else None)


def _typical_tile(index: ImageIndex) -> np.ndarray:
    tiles = index.levels[min(2, max(len(index.levels) - 2, 0))]
    spread = tiles[:: max(len(tiles) // _BACKGROUND_TILES, 1)]
    return np.asarray(unit(np.array([grid.pooled for grid in index.grids(spread)])).mean(0))


def _placement(
    raster: Raster, plan: Plan, thing: Target, results: dict[Target, Search]
) -> Callable[[Box], bool]:
    conditions = [
        (anchor, [finding.box for finding in results[anchor.target].found])
        for anchor in plan.conditions
        if thing in plan.targets and anchor.target != thing
    ]
    return lambda box: all(
        any(is_placed(raster, box, anchor, at) for at in boxes) for anchor, boxes in conditions
    )


def _filters(plan: Plan) -> bool:
    """Whether a named region limits the question, rather than only saying where to look."""
    return plan.intent in ("count", "presence")
