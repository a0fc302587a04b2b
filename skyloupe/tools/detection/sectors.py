"""Detection over a very large area, a sector at a time: in bounded memory, and resumable."""

from collections.abc import Callable, Sequence
from math import ceil, sqrt

from skyloupe.core.findings import CONFIDENT, Census, Finding
from skyloupe.core.geometry import Box
from skyloupe.core.progress import report
from skyloupe.stores.index import ImageIndex
from skyloupe.stores.objects import ObjectStore
from skyloupe.tools.patchify import even_grid
from skyloupe.tools.query import Query
from skyloupe.tools.search import Scope, search

SECTOR_PIXELS = 40e6
_SAME_IOU = 0.5


def by_sectors(
    index: ImageIndex,
    query: Query,
    area: Box,
    seeds: Sequence[Box],
    outline: Callable[[Box, list[Box]], Census],
    store: ObjectStore,
) -> Census:
    """`outline` detects in one sector, given places in it that are known to show the thing."""
    counts = (ceil(side / sqrt(SECTOR_PIXELS)) for side in (area.width, area.height))
    sectors = index.raster.coverage.with_data(even_grid(area, *counts))
    whole, on_seams = Census(area=area), list[Finding]()
    message = f"Counting each {query.label}, sector by sector"
    for done, sector in enumerate(sectors):
        own = [seed for seed in seeds if sector.holds(seed.centre)]
        asked = "sector", query.label, query.target.tobytes(), sector, own
        if stored := store.get(*asked):
            census = Census.model_validate_json(stored)
        else:
            report(message, done, len(sectors))
            # Of many sectors some hold a fair look-alike, so each needs a sure one of its own.
            own = own or [
                one.box
                for one in search(index, query, Scope(sector)).found
                if one.confidence >= CONFIDENT
            ]
            census = outline(sector, own) if own else Census(area=sector)
            store.put(census.model_dump_json(), *asked)
        # Two sectors may each put the centre of an object on their seam on their own side.
        new = [one for one in census.findings if not _is_seen(one, sector, on_seams)]
        on_seams += [one for one in new if one.box.clipped(sector) != one.box]
        whole.findings += new
        whole.pixels_per_sample = max(whole.pixels_per_sample, census.pixels_per_sample)
    report(message, len(sectors), len(sectors))
    whole.findings.sort(key=lambda one: -one.confidence)
    return whole


def _is_seen(one: Finding, sector: Box, on_seams: list[Finding]) -> bool:
    crosses = one.box.clipped(sector) != one.box
    return crosses and any(one.box.iou(other.box) > _SAME_IOU for other in on_seams)
