"""The built-in detector: picks a scale, then outlines outwards from the hottest ground.

As in a search, what is looked at depends only on the image and the query.
"""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import compress

import numpy as np
from scipy.spatial import KDTree
from scipy.special import expit

from skyloupe.core.findings import Census, Finding, weak
from skyloupe.core.geometry import Box
from skyloupe.core.progress import report
from skyloupe.core.rectangles import Numbers
from skyloupe.core.trace import Span, brief, span
from skyloupe.models.encoder import quiet_blas
from skyloupe.models.segmenter import PATCHES, SIDE, Segmenter
from skyloupe.stores.index import ImageIndex
from skyloupe.tools.detection.crops import check_crops
from skyloupe.tools.detection.heat import HeatMap
from skyloupe.tools.detection.pool import Indices, Pool
from skyloupe.tools.detection.proposals import propose
from skyloupe.tools.detection.scoring import Verdict, judge
from skyloupe.tools.patchify import overlapping_tiles
from skyloupe.tools.query import Query

# From an object's size in the image to how large the segmenter should see it. Small ones need the
# zoom to come apart from their neighbours; larger ones would come apart into wings and halves;
# and the largest tend to have smaller ones about them.
_IMAGE_PX, _SEEN_PX = (30, 65, 130), (52, 41, 60)
_TOO_SMALL_PX, _TOO_LARGE_PX = 30, 75
_MIN_TILE_PX = 130  # enlarging further shows only blur
_PROBE_PX = 640  # the least; a seed may be only the nose of something much larger
_ZOOM_STEP = 2.5
_OVERLAP = 0.16  # of a tile, which is more than a typical object: it is whole in some tile
_STRETCHES, _FEW_TILES = (1, 1.08, 1.16), 36
_FIRST_WAVE = 4
_PROMISE_MARGIN = 3  # log-odds below the coldest tile that held an object
_ALWAYS_MARGIN = 6  # log-odds below the hottest tile
_ABOVE_BACKGROUND = 0.3  # of the way from the usual tile's promise to the best
_NEVER_BACKGROUND = -4.5  # log-odds; in an airport, the usual tile holds airplanes
_CHECKS, _FINAL_ROUNDS = 16, 3  # crops a round
_BENEFIT_OF_DOUBT = 2  # log-odds that a crop may add
_WORTH_CHECKING = 0.12
_HOPEFUL = 0.35  # a chance
_MANY = 0.2  # of the objects; with so many too small, more may hide beside any of the others
_WORTH_KEEPING = 0.15  # a chance; weaker than `FOUND`, so that a count can give its range
_SIZE_PENALTY = 6  # log-odds for each factor of e outside the thing's usual lengths


def detect(
    index: ImageIndex,
    segmenter: Segmenter,
    query: Query,
    area: Box,
    seeds: Sequence[Box],
    lengths_px: tuple[float, float] | None = None,
    max_tiles: float = np.inf,
) -> Census:
    """Every instance in `area`, given `seeds`: places known to show the thing, best first."""
    detector = Detector(index, segmenter, query, lengths_px, max_tiles)
    inputs = {"thing": query.label, "area": area, "seeds": seeds, "lengths_px": lengths_px}
    with quiet_blas(), span("detect", "detection", **inputs) as recorded:
        census = detector.run(area, seeds)
        detector.explain(recorded)
        return census


class Detector:
    def __init__(
        self,
        index: ImageIndex,
        segmenter: Segmenter,
        query: Query,
        lengths_px: tuple[float, float] | None = None,
        max_tiles: float = np.inf,
    ) -> None:
        self._index, self._segmenter, self._query = index, segmenter, query
        self._lengths_px, self._tiles_left = lengths_px, max_tiles
        self._bounds, self._heat = index.raster.bounds, HeatMap(index, query)
        self.pool = Pool()
        self._verdict = Verdict(np.zeros(0), np.zeros(0), np.zeros(0, np.intp))

    def run(self, area: Box, seeds: Sequence[Box]) -> Census:
        size = self._usual_size(seeds)
        wanted = size * SIDE / float(np.interp(size, _IMAGE_PX, _SEEN_PX))
        side = round(min(max(wanted, _MIN_TILE_PX), self._bounds.longer_side))
        # The finest level is too dear to survey everywhere.
        level = self._heat.level_for(max(5 * size, 2 * self._index.encoder.info.side))
        if tiles := self._grid(area, side):
            self._sweep(tiles, level)

        objects = self._above(_HOPEFUL)
        seen = self.pool.column("size")[objects] * SIDE / side
        small = objects[seen < _TOO_SMALL_PX]
        many = len(small) >= max(_MANY * len(objects), _FIRST_WAVE)
        self._revisit(area, side // 2, objects if many else small)
        self._revisit(area, round(side * _ZOOM_STEP), objects[seen > _TOO_LARGE_PX])
        for _ in range(_FINAL_ROUNDS):
            self._check(self._verdict.scores)

        chances = expit(self._verdict.scores)
        return Census(
            findings=[
                Finding(box=proposal.box.rounded(), confidence=chances[n], shape=proposal.shape)
                for n in self._above(_WORTH_KEEPING)
                if area.holds((proposal := self.pool.proposals[n]).box.centre)
            ],
            area=area,
            pixels_per_sample=max(self._heat.side(level) / self._index.encoder.info.side, 1),
            complete=self._tiles_left >= 0,
        )

    def explain(self, span: Span) -> None:
        alone, chances = self._verdict.ranked, expit(self._verdict.scores)
        verdicts = ((self.pool.proposals[n].box, chances[n], weak(chances[n])) for n in alone)
        span.weigh(self._query.label, verdicts)
        span.outputs = brief({"tiles": sorted(self.pool.tiles), "crops": len(self.pool.checks)})
        span.summary = (
            f"Outlined {len(self.pool.proposals):,} shapes in {len(self.pool.tiles)} tiles,"
            f" of which {len(alone):,} overlap no better one, and took {span.kept:,} for"
            f" '{self._query.label}'."
        )

    def _usual_size(self, seeds: Sequence[Box]) -> float:
        """A seed may be one object or a crowd of them, so it is outlined at several scales."""
        widest = min(max(6 * seeds[0].longer_side, _PROBE_PX), self._bounds.longer_side)
        sides = [widest / _ZOOM_STEP**step for step in (1, 2)]
        tiles = [seeds[0].square(side, self._bounds) for side in sides if side >= _MIN_TILE_PX]
        others: list[Box] = []
        for seed in seeds:
            if not any(tile.holds(seed.centre) for tile in others):
                others.append(seed.square(widest, self._bounds))
        self._outline(list(dict.fromkeys([*tiles, *others]))[:_FIRST_WAVE])
        self._check(self._verdict.first)
        if not self.pool.proposals:
            return seeds[0].longer_side
        ranked, scores = self._verdict.ranked, self._verdict.scores
        trust = expit(scores[ranked] - min(scores.max() - 1, 0))
        sizes = self.pool.column("size")[ranked]
        return float(np.quantile(sizes, 0.35, weights=trust, method="inverted_cdf"))

    def _sweep(self, tiles: list[Box], level: int) -> None:
        """Outline ever colder tiles, for as long as those nearly as cold held objects."""
        cores = [self._core(tile) for tile in tiles]
        promise = dict(zip(tiles, self._heat.promise(cores, level), strict=True))
        usual, best = np.percentile([*promise.values()], (50, 100))
        background = min(usual + _ABOVE_BACKGROUND * (best - usual), _NEVER_BACKGROUND)
        # Without this floor, small tanks lead to white roofs, and those to a whole town.
        hopeful = (tile for tile in tiles if promise[tile] >= background)
        waiting, done = sorted(hopeful, key=promise.__getitem__, reverse=True), list[Box]()
        wave = [t for t in waiting[:_FIRST_WAVE] if promise[t] >= best - _PROMISE_MARGIN]
        while wave and self._tiles_left >= 0:
            self._outline(wave)
            if not done:
                self._check(self._verdict.scores)
            done, waiting = done + wave, [tile for tile in waiting if tile not in self.pool.tiles]
            objects = self._centres(self._above(_HOPEFUL))
            fruitful = self._nearest(tiles, objects)
            bar = min(map(promise.__getitem__, fruitful), default=np.inf) - _PROMISE_MARGIN
            bar = min(bar if {*fruitful} & {*wave} else np.inf, best - _ALWAYS_MARGIN)
            warm = [tile for tile in waiting if promise[tile] >= bar]
            warm = warm[: max(len(done) // 2, _FIRST_WAVE)]
            # A crowd that reaches into a tile probably goes on there.
            reached = KDTree(objects).query(self._middles(waiting), p=np.inf)[0]
            edge = compress(waiting, reached <= 0.5 * tiles[0].longer_side)
            wave = list(dict.fromkeys([*warm, *edge]))

    def _revisit(self, area: Box, side: int, objects: Indices) -> None:
        """Outline about some objects at a scale that suits them better."""
        if len(objects) and _MIN_TILE_PX / 1.3 <= side <= 1.3 * self._bounds.longer_side:
            self._outline(self._nearest(self._grid(area, side), self._centres(objects)))

    def _grid(self, area: Box, side: int) -> list[Box]:
        """Tiles of about `side`: a little wider, if that saves a row or a column."""
        bounds = self._bounds
        sides = [int(min(side * stretch, bounds.width, bounds.height)) for stretch in _STRETCHES]
        padded = Box.hull([area.grown(_OVERLAP * side), area.square(sides[-1], bounds)])
        grids = [overlapping_tiles(padded.clipped(bounds), one, _OVERLAP) for one in sides]
        grid = min(grids, key=len) if len(grids[0]) <= _FEW_TILES else grids[0]
        return [*compress(grid, self._index.raster.coverage.shares([*map(self._core, grid)]))]

    def _core(self, tile: Box) -> Box:
        """The part of a tile that no neighbour sees better."""
        inner = tile.grown(-_OVERLAP * min(tile.width, tile.height) / 2)
        return Box(*np.where(np.equal(tile, self._bounds), tile, inner))

    def _nearest(self, tiles: list[Box], points: Numbers) -> list[Box]:
        """The tiles in which these points lie most centrally."""
        gaps, nearest = KDTree(self._middles(tiles)).query(points, p=np.inf)
        return [tiles[n] for n in np.unique(nearest[gaps <= tiles[0].longer_side / 2])]

    def _centres(self, objects: Iterable[int]) -> Numbers:
        return self._middles(self.pool.proposals[n].box for n in objects)

    @staticmethod
    def _middles(boxes: Iterable[Box]) -> Numbers:
        return np.reshape([box.centre for box in boxes], (-1, 2))

    def _above(self, chance: float) -> Indices:
        ranked = self._verdict.ranked
        return ranked.compress(expit(self._verdict.scores[ranked]) >= chance)

    def _outline(self, tiles: list[Box]) -> None:
        allowed = int(max(min(self._tiles_left, len(tiles)), 0))
        self._tiles_left -= len(tiles)
        if not (tiles := tiles[:allowed]):
            return
        maps = self._heat.maps(tiles, PATCHES)
        workers, harvests = ThreadPoolExecutor(self._segmenter.workers), []
        try:
            outline = partial(propose, self._index.raster, self._segmenter)
            for harvest in workers.map(outline, tiles, maps):
                harvests.append(harvest)
                report(f"Outlining each {self._query.label}", len(harvests), len(tiles))
        finally:
            workers.shutdown(cancel_futures=True)
        self.pool.add(tiles, harvests)
        self._judge()

    def _check(self, scores: Numbers) -> None:
        """Look at crops of the likeliest proposals, passing over those like a checked one."""
        if not self.pool.proposals:
            return
        looks, chosen = self.pool.looks, list[int]()
        worth = expit(scores - min(scores.max(), 0) + _BENEFIT_OF_DOUBT) / 2
        worth[self._verdict.ranked] *= 2
        known = (looks @ looks[[*self.pool.checks]].T).max(1, initial=0)
        while len(chosen) < _CHECKS and (gain := worth * (1 - known**2)).max() > _WORTH_CHECKING:
            chosen.append(int(gain.argmax()))
            known = np.maximum(known, looks @ looks[chosen[-1]])
        if chosen:
            report("Checking candidates")
            hulls = [self.pool.proposals[n].hull for n in chosen]
            found = check_crops(self._index.raster, self._index.encoder, self._query, hulls)
            self.pool.checks |= zip(chosen, found, strict=True)
            self._judge()

    def _judge(self) -> None:
        if self.pool.proposals:
            lengths = self.pool.column("shape.length_px")
            usual = lengths.clip(*self._lengths_px) if self._lengths_px else lengths
            self._verdict = judge(self.pool, -_SIZE_PENALTY * np.abs(np.log(lengths / usual)))
