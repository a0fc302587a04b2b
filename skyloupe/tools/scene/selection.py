"""Picking, from all the objects of each kind, those that a plan asks about."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache, partial

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely.affinity import translate

from skyloupe.core.findings import FOUND, Census, Finding, weak
from skyloupe.core.plan import Anchor, Plan, Rank, Target
from skyloupe.core.rectangles import Numbers
from skyloupe.core.regions import Region
from skyloupe.core.trace import span
from skyloupe.imagery.colour import COLOUR_TERMS, colours_named, is_coloured
from skyloupe.imagery.raster import Raster
from skyloupe.tools.places import NEAR, least_agreement, region_shape
from skyloupe.tools.scene.layout import Layout

Mask = NDArray[np.bool_]

SIZE_WORDS = dict.fromkeys(("big", "large", "huge", "larger", "bigger", "long"), True)
SIZE_WORDS |= dict.fromkeys(("small", "little", "tiny", "smaller", "short"), False)
MEASURED_WORDS = {*COLOUR_TERMS, *SIZE_WORDS}
"""The attributes that are checked on each object."""
_SIZES_DIFFER = 1.5  # times; among things more alike than this, none is large or small


class Selector:
    """Applies all of a plan's conditions that an object meets or fails by itself."""

    def __init__(self, raster: Raster, plan: Plan, censuses: Mapping[Target, Census]) -> None:
        self._raster, self._plan = raster, plan
        self._chosen: dict[Target, Census] = {}
        for thing in reversed(plan.sought):  # anchors first: they place the targets
            census = censuses[thing]
            if thing not in plan.targets:
                # What places a thing in the top half may itself lie just outside that half.
                loose = thing if thing == plan.reference else thing.within(None)
                self._chosen[thing] = self._ranked(thing, self._filtered(loose, census))
            elif rank := self._tested_rank(thing):
                rivals = Target(name=thing.name, attributes=rank.among)
                self._chosen[thing] = self._filtered(rivals, census)
            else:
                self._chosen[thing] = self._filtered(thing, census, plan.conditions)
        self._trees = {thing: _centres(self._chosen[thing]) for thing in plan.targets}

    def select(self, polygon: shapely.Geometry | None = None) -> dict[Target, Census]:
        """A census for each of `plan.sought`. Its targets are limited to `polygon`, in pixels."""
        chosen = dict(self._chosen)
        for thing, tree in self._trees.items():
            census = chosen[thing] if polygon is None else _inside(chosen[thing], tree, polygon)
            chosen[thing] = census = self._ranked(thing, census)
            if self._tested_rank(thing):
                tested = self._filtered(thing, census, self._plan.conditions)
                winner = [
                    f.model_copy(update={"fits": bool(tested.matches)}) for f in census.matches
                ]
                chosen[thing] = tested.model_copy(update={"findings": winner})
        return chosen

    def _tested_rank(self, thing: Target) -> Rank | None:
        """ "Is the largest boat red?" picks the boat first, and then asks about it."""
        return thing.rank if self._plan.intent == "presence" else None

    def _filtered(self, thing: Target, census: Census, conditions: Sequence[Anchor] = ()) -> Census:
        raster, notes, unchecked = self._raster, list(census.notes), []
        findings = limited(raster, census, thing.region).findings
        layout = cache(partial(Layout, raster, findings))
        passes: dict[str, Mask] = {}

        if colours := colours_named(" ".join(thing.attributes)):
            either = "or" in thing.attributes
            coloured = np.array([is_coloured(one.shape, colours, either) for one in findings], bool)
            words = " ".join(word for word in thing.attributes if word in COLOUR_TERMS)
            passes[words] = coloured != ("not" in thing.attributes)
        for word in SIZE_WORDS.keys() & thing.attributes:
            if middle := _middle_length(Layout(raster, census.found)):
                passes[word] = (layout(False).length >= middle) == SIZE_WORDS[word]
                side = "at least" if SIZE_WORDS[word] else "under"
                notes.append(f"'{word}' was taken as {side} {middle:.3g} {raster.unit} long.")
            else:
                notes.append(f"'{word}' rules nothing out: they are all of much the same size.")
        for size in thing.sizes:
            if raster.unit == "px" and not size.pixels:
                unchecked.append(size.words)
            else:
                values = layout(size.pixels).measure(size.measure)
                passes[size.words] = (values >= size.low) & (values <= size.high)
        for anchor in conditions:
            pixels = bool(anchor.gap and anchor.gap.pixels)
            if anchor.gap and raster.unit == "px" and not pixels:
                unchecked.append(anchor.words)
            else:
                others = self._chosen.get(anchor.target, census).matches
                passes[anchor.words] = (
                    self._placed(findings, others, anchor, pixels) != anchor.negated
                )
        failed = [
            next((f"fails '{words}'" for words, mask in passes.items() if not mask[n]), "")
            for n in range(len(findings))
        ]
        _record(thing, census, findings, failed)
        marked = [
            one.model_copy(update={"fits": not why})
            for one, why in zip(findings, failed, strict=True)
        ]
        marked.sort(key=lambda one: not one.fits)
        return census.model_copy(update={"findings": marked, "notes": notes, "unscaled": unchecked})

    def _placed(
        self, findings: list[Finding], others: list[Finding], anchor: Anchor, pixels: bool
    ) -> Mask:
        """Which of `findings` lie as `anchor` says, by at least one of `others`."""
        placed = np.zeros(len(findings), dtype=bool)
        if not (findings and others):
            return placed
        pixels |= bool(anchor.direction and not anchor.direction.compass)
        these, those = (Layout(self._raster, some, pixels) for some in (findings, others))
        if way := anchor.direction:
            offsets = these.centres - those.centres[0]
            along = offsets @ _vector(way)
            return np.asarray(along > least_agreement(way) * np.linalg.norm(offsets, axis=1) + 1e-9)
        tree = shapely.STRtree(those.outlines)
        if anchor.gap:  # an object is not its own neighbour
            (near, _), gaps = tree.query_nearest(
                these.outlines, return_distance=True, exclusive=True
            )
            placed[near] = (gaps >= anchor.gap.low) & (gaps <= anchor.gap.high)
            return placed
        if anchor.relation == "inside":
            # Planes "at" a terminal and boats "in" a marina overlap its outline or just clear it.
            near, to = tree.query(these.outlines, "dwithin", these.width / 2)
        else:
            pairs = tree.query(these.outlines, "dwithin", NEAR * these.length)
            back = shapely.STRtree(these.outlines).query(
                those.outlines, "dwithin", NEAR * those.length
            )
            near, to = np.hstack([pairs, back[::-1]])
        placed[near[~shapely.equals_exact(these.outlines[near], those.outlines[to])]] = True
        return placed

    def _ranked(self, thing: Target, census: Census) -> Census:
        """With only the object that the thing's ranking picks."""
        if not (rank := thing.rank) or not (rivals := census.matches):
            return census
        start: Numbers | float = 0
        if rank.by == "distance":
            reference = self._plan.reference
            if not (reference in self._chosen and (origins := self._chosen[reference].found)):
                return census
            rivals = [one for one in rivals if one.box != origins[0].box]
            start = Layout(self._raster, origins[:1]).centres[0]
        order = np.argsort(
            self._values(rivals, rank, start) * (-1 if rank.most else 1), kind="stable"
        )
        winners = [rivals[n] for n in order[rank.place - 1 : rank.place]]
        notes = [*census.notes, f"'{rank.words.capitalize()}' is of the {len(rivals)} detected."]
        return census.model_copy(update={"findings": winners, "notes": notes})

    def _values(self, findings: list[Finding], rank: Rank, start: Numbers | float) -> Numbers:
        if isinstance(rank.by, Region):
            centres = Layout(self._raster, findings, pixels=not rank.by.compass).centres
            return centres @ _vector(rank.by)
        return Layout(self._raster, findings).measure(rank.by, start)


def limited(
    raster: Raster, census: Census, region: Region | None, polygon: shapely.Geometry | None = None
) -> Census:
    """With only the objects whose centres are in the region and the polygon."""
    for shape in (region and region_shape(raster, region), polygon):
        census = census if shape is None else _inside(census, _centres(census), shape)
    return census


def _record(thing: Target, census: Census, findings: list[Finding], failed: list[str]) -> None:
    reasons = {one.box: why for one, why in zip(findings, failed, strict=True)}
    elsewhere = f"outside the {thing.region.words}" if thing.region else ""
    verdicts = [
        (one.box, one.confidence, weak(one.confidence) or reasons.get(one.box, elsewhere))
        for one in census.findings
        if census.source == "trained" or one.confidence >= FOUND  # or its detection shows it
    ]
    if not (thing.name and verdicts):
        return
    with span("select", "selection", thing=thing) as recorded:
        recorded.weigh(thing.name, verdicts)
        tally = Counter(why for *_, why in verdicts if why).most_common()
        recorded.summary = f"Kept {recorded.kept:,} of {len(verdicts):,} for '{thing.name}'" + (
            f"; dropped: {', '.join(f'{why} ({n:,})' for why, n in tally)}." if tally else "."
        )


def _centres(census: Census) -> shapely.STRtree:
    return shapely.STRtree([shapely.Point(one.box.centre) for one in census.findings])


def _inside(census: Census, centres: shapely.STRtree, polygon: shapely.Geometry) -> Census:
    # Nudged, so that an object on the border of two polygons is in just one of them.
    inside = sorted(centres.query(translate(polygon, -1e-4, -2e-4), "covers"))
    return census.model_copy(update={"findings": [census.findings[n] for n in inside]})


def _middle_length(layout: Layout) -> float | None:
    if not len(layout.length):
        return None
    short, long = np.percentile(layout.length, (10, 90))
    return float(np.sqrt(short * long)) if long >= _SIZES_DIFFER * short else None


def _vector(way: Region) -> Numbers:
    vector = np.array([way.across or 0, way.down or 0])
    return np.asarray(vector / (np.linalg.norm(vector) or 1))
