"""Coarse-to-fine search of one image for one query.

Which windows are looked at depends only on the image and the query, never on what the index
already holds, so an answer is the same cold or warm.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from math import ceil

import numpy as np
import shapely
from scipy.special import expit

from skyloupe.core.findings import ABSENT, Finding, Search, weak
from skyloupe.core.geometry import Box
from skyloupe.core.trace import Span, brief, span
from skyloupe.imagery.colour import support
from skyloupe.stores.index import ImageIndex
from skyloupe.tools.outline import Outline, outlines
from skyloupe.tools.query import Query
from skyloupe.tools.spots import Spot, View, hot_spots, packed

_SURVEY_TILES = 48  # finer levels join the first pass while it stays this small
_CLOSER_TILES = 24, 200  # full resolution gets at least the first, and tops up to the second
_CHECKS, _PIXELS_CHECKED = 5, 50e6  # after each pass, so many crops for so much ground
_CROP_ZOOM, _CONTEXT_ZOOM = 2, 1.8
_MIN_CROP = 0.43  # of the encoder's input: a smaller crop is mostly blur
_PLACE_BONUS = 4  # log-odds, for a candidate that lies where the question says
_MIN_COLOUR_SUPPORT = 0.2
_COLOUR_PENALTY = 2  # log-odds off the rank of a match with none of the colour asked for
_WORTH_A_SECOND_LOOK = -3.5
_FIGURE_ALLOWANCE = 0.5  # log-odds that a tighter box may lose
_RECHECK_GAIN = 2  # log-odds
_SURE = 0.25  # a match this strong ends the search


@dataclass(frozen=True)
class Scope:
    """Where to look, and what the question asks of a match besides its looks."""

    area: Box
    slack: float = 0
    """How far outside `area` a match's centre may lie, in pixels."""
    shape: shapely.Geometry | None = None
    """If only a part of `area` will do."""
    well_placed: Callable[[Box], bool] = lambda box: True
    rejects: Callable[[Box], bool] | None = None
    """Whether the user has ruled a place out."""
    colours: Sequence[str] = ()
    closer: bool = False
    """End with a pass at full resolution over the most promising tiles."""


def search(index: ImageIndex, query: Query, scope: Scope) -> Search:
    if not all(index.tiles_on(scope.area, level) for level in range(len(index.levels))):
        return Search(area=scope.area)
    searcher = _Searcher(index, query, scope)
    inputs = {"thing": query.label, "area": scope.area, "closer": scope.closer}
    with span("search", "search", **inputs) as recorded:
        for tiles in searcher.passes():
            searcher.scan(tiles)
            searcher.check_candidates()
            if searcher.is_sure():
                break
        searcher.explain(recorded, found := searcher.result())
        return found


def confidence(score: float, pixels_searched: float) -> float:
    """The chance that a checked place shows the thing. docs/accuracy.md says how it was fitted.

    The more ground is searched, the better its best look-alike, so the bar rises with the area.
    """
    megapixels = min(max(pixels_searched / 1e6, 6), 50)
    return float(expit(1.2 * (score + 3.3 - 0.6 * np.log(megapixels))))


class _Searcher:
    def __init__(self, index: ImageIndex, query: Query, scope: Scope) -> None:
        self._index, self._query, self._scope = index, query, scope
        self._bounds = index.raster.bounds
        self._levels = [index.tiles_on(scope.area, n) for n in range(len(index.levels))]
        seen = scope.area.area * index.raster.coverage.share(scope.area)
        self._seen, self._checks = seen, _CHECKS * ceil(seen / _PIXELS_CHECKED)
        self._views: dict[Box, View] = {}
        self._candidates: list[Spot] = []
        self._checked: list[Spot] = []
        self._matches: list[tuple[float, Finding]] = []
        self._tiles: list[View] = []
        self._dropped: list[tuple[Box, float, str]] = []

    def passes(self) -> Iterator[list[Box]]:
        """The tiles to scan, pass by pass. Each pass is chosen from the heat found so far."""
        fine = list(self._levels)
        survey = fine.pop()
        while len(fine) > 2 or (fine and len(survey) + len(fine[-1]) <= _SURVEY_TILES):
            survey = survey + fine.pop()
        yield survey
        if len(fine) == 2:
            half_resolution = self._hottest_first(1)
            # Where the question says where to look, the thing is seldom far down the list.
            least = _SURVEY_TILES // (2 if self._scope.area == self._bounds else 4)
            first = max(len(half_resolution) // 4, least)
            yield half_resolution[:first]
            yield half_resolution[first:]
        if fine and self._scope.closer:
            least, total = _CLOSER_TILES
            coarser = sum(len(level) for level in self._levels[1:])
            yield self._hottest_first(0)[: max(least, total - coarser, coarser // 8)]

    def scan(self, tiles: list[Box]) -> None:
        for view in self._look(tiles, f"Searching for {self._query.label}"):
            self._tiles.append(view)
            self._candidates += [s for s in hot_spots(view, most=2) if self._in_scope(s.box)]
        self._candidates.sort(key=self._promise, reverse=True)

    def check_candidates(self) -> None:
        """Look at the best unchecked candidates again: as a crop, then with more context."""
        batch: list[Spot] = []
        for spot in self._candidates:
            if len(batch) >= self._checks:
                break
            # A finer view that shows a place much more clearly earns it another check.
            bar = self._promise(spot) - _RECHECK_GAIN
            earlier = [*batch, *(old for old in self._checked if self._promise(old) >= bar)]
            if not any(spot.same_place(other) for other in earlier):
                batch.append(spot)
        self._checked += batch

        least = _MIN_CROP * self._index.encoder.info.side
        crops = self._recentred([(s, max(_CROP_ZOOM * s.box.longer_side, least)) for s in batch])
        hopeful = [
            (spot, crop)
            for spot, crop in zip(batch, crops, strict=True)
            if _score(spot, crop) > _WORTH_A_SECOND_LOOK
        ]
        self._dropped += [
            (crop.box, confidence(score, self._seen), "its crop did not look like it")
            for spot, crop in zip(batch, crops, strict=True)
            if (score := _score(spot, crop)) <= _WORTH_A_SECOND_LOOK
        ]
        wider = self._recentred([(c, _CONTEXT_ZOOM * c.view.window.width) for _, c in hopeful])
        scored = [(_score(*pair, wide), pair[1]) for pair, wide in zip(hopeful, wider, strict=True)]
        for score, crop in sorted(scored, key=lambda entry: -entry[0]):
            # Outlining costs encoder passes, and one object is often a candidate many times.
            if not any(best > score and f.box.holds(crop.box.centre) for best, f in self._matches):
                self._keep(score, crop)

    def is_sure(self) -> bool:
        return any(score >= _SURE and finding.fits for score, finding in self._matches)

    def result(self) -> Search:
        findings: list[Finding] = []
        ranked = sorted(self._matches, key=lambda m: (m[1].fits, m[0]), reverse=True)
        for _, finding in ranked:
            if not any(finding.box.is_mostly_shared(better.box) for better in findings):
                findings.append(finding)
        finest = next(level for level in self._levels if self._views.keys() >= {*level})
        return Search(
            findings=findings,
            area=self._scope.area,
            pixels_per_sample=max(finest[0].longer_side / self._index.encoder.info.side, 1),
        )

    def explain(self, span: Span, result: Search) -> None:
        def why(one: Finding) -> str:
            if not any(one is other for other in result.findings):
                return "overlaps a better match"
            return weak(one.confidence) or ("" if one.fits else "not the colour or place asked for")

        label, tiles = self._query.label, len(self._tiles)
        verdicts = ((one.box, one.confidence, why(one)) for _, one in self._matches)
        span.weigh(label, [*verdicts, *self._dropped])
        span.heat = packed(self._tiles)
        span.outputs = brief({"confidence": result.confidence, "tiles": tiles})
        span.summary = (
            f"Looked for '{label}' in {tiles} tiles, everywhere at 1/{result.pixels_per_sample:.2g}"
            f" resolution, and checked {len(self._checked)} places. The best that fits scored"
            f" {result.confidence:.2f}{', which ended the search' * self.is_sure()}."
        )

    def _keep(self, score: float, spot: Spot) -> None:
        scope, box, shape = self._scope, spot.box.rounded(), None
        chance = confidence(score, self._seen)
        if chance >= ABSENT:
            traced = self._trace(spot)
            box, shape = traced.box, traced.shape
        hue = max((support(shape.colours, c) for c in scope.colours), default=1) if shape else 1
        if not self._in_scope(box):
            self._dropped.append((box, chance, "outside the area asked about"))
        elif shape and scope.rejects and scope.rejects(box):
            self._dropped.append((box, chance, "ruled out by your marks"))
        else:
            fits = hue >= _MIN_COLOUR_SUPPORT and scope.well_placed(box)
            finding = Finding(box=box, confidence=chance, shape=shape, fits=fits)
            self._matches.append((score - _COLOUR_PENALTY * max(1 - hue, 0), finding))

    def _trace(self, spot: Spot) -> Outline:
        """The figure within an outline, if that alone still looks like the thing."""
        views = [*self._views.values()]
        whole, figure = outlines(self._index.raster, spot, views, self._scope.colours)
        if not figure:
            return whole
        boxes = whole.box, figure.box
        windows = [box.square(max(1.3 * box.longer_side, 48), self._bounds) for box in boxes]
        wide, close = self._look(windows, "Checking candidates")
        return figure if close.whole > wide.whole - _FIGURE_ALLOWANCE else whole

    def _look(self, windows: list[Box], message: str) -> list[View]:
        self._views |= {v.window: v for v in self._query.views(self._index, windows, message)}
        return [self._views[window] for window in windows]

    def _recentred(self, spots_and_sides: list[tuple[Spot, float]]) -> list[Spot]:
        windows = [spot.box.square(side, self._bounds) for spot, side in spots_and_sides]
        return [hot_spots(view)[0] for view in self._look(windows, "Checking candidates")]

    def _in_scope(self, box: Box) -> bool:
        scope, centre = self._scope, box.centre
        return (
            scope.area.grown(scope.slack).holds(centre)
            and (scope.shape is None or shapely.intersects_xy(scope.shape, *centre))
            and self._index.raster.coverage.holds(centre)
        )

    def _promise(self, spot: Spot) -> float:
        return spot.promise + _PLACE_BONUS * self._scope.well_placed(spot.box)

    def _hottest_first(self, level: int) -> list[Box]:
        """Order a level by the heat that the level above it found in each tile."""

        def heat(tile: Box) -> float:
            above = filter(None, map(self._views.get, self._index.tiles_on(tile, level + 1)))
            peak = max((view.peak_in(tile) for view in above), default=-np.inf)
            return peak + _PLACE_BONUS * self._scope.well_placed(tile)

        return sorted(self._levels[level], key=heat, reverse=True)


def _score(candidate: Spot, *crops: Spot) -> float:
    """A weighted mean of log-odds. Of a crop, the whole picture says more than any patch does."""
    total = candidate.peak + candidate.view.whole / 2 + sum(crop.view.whole for crop in crops)
    return total / (1.5 + len(crops))
