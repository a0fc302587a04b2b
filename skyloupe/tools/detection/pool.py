"""The proposals gathered so far, how they overlap, and what crops of them showed."""

from collections.abc import Iterable
from operator import attrgetter

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy import sparse

from skyloupe.core.geometry import Box
from skyloupe.core.rectangles import Numbers, survivors
from skyloupe.models.encoder import Vectors, unit
from skyloupe.tools.detection.proposals import Harvest, Proposal

Indices = NDArray[np.intp]

_SAMPLED_TILES = 48  # the first, and so the hottest, stand for all
_RIDGE, _WHITENING_FLOOR = 1, 2  # in units of the patch vectors' mean variance
_CLASH = 0.35  # of the smaller one's hull: two proposals that share more are not both objects


class Pool:
    def __init__(self) -> None:
        self.proposals: list[Proposal] = []
        self.tiles: set[Box] = set()
        self._patches: list[Vectors] = []
        self._patch_heat: list[Vectors] = []
        self.checks: dict[int, float] = {}
        """The log-odds of each proposal that was encoded as a crop."""
        self.inside = sparse.coo_array((0, 0))
        """The share of the row's hull that lies in the column's."""
        self.looks: Vectors = np.zeros((0, 0), np.float32)
        """Unit vectors whose products say how alike two proposals look."""
        self.probe: Numbers = np.zeros(0)
        """How hot each proposal's look predicts it to be."""
        self._columns: dict[str, Numbers] = {}

    def add(self, tiles: list[Box], harvests: Iterable[Harvest]) -> None:
        known = len(self.proposals)
        for harvest in harvests:
            self.proposals += harvest.proposals
            if len(self._patches) < _SAMPLED_TILES:
                self._patches.append(harvest.patches)
                self._patch_heat.append(harvest.heat)
        self.tiles.update(tiles)
        if len(self.proposals) > known:
            self._columns.clear()
            self._find_overlaps(known)
            self._learn_looks()

    def _find_overlaps(self, known: int) -> None:
        hulls = np.array([proposal.hull for proposal in self.proposals], dtype=object)
        new, other = shapely.STRtree(hulls).query(hulls[known:], "intersects")
        new, other = (new + known)[other < new + known], other[other < new + known]
        shared = shapely.area(shapely.intersection(hulls[new], hulls[other]))
        rows, columns = np.r_[new, other], np.r_[other, new]
        shares = np.r_[self.inside.data, np.tile(shared, 2) / shapely.area(hulls)[rows]]
        pairs = np.r_[self.inside.row, rows], np.r_[self.inside.col, columns]
        self.inside = sparse.coo_array((shares, pairs), shape=(len(hulls),) * 2)

    def _learn_looks(self) -> None:
        patches, heat = np.concatenate(self._patches), np.concatenate(self._patch_heat)
        mean = patches.mean(0)
        patches -= mean
        variances, axes = np.linalg.eigh(patches.T @ patches)
        variances, usual = variances.clip(0), variances.mean() + 1e-6
        looks = (self.column("look") - mean) @ axes
        # Whitening plays down what all this image's patches have in common.
        self.looks = unit(looks / np.sqrt(variances + _WHITENING_FLOOR * usual))
        # Heat is blurred and noisy. What a ridge regression on the patches makes of it is neither.
        hottest = np.maximum(heat - np.percentile(heat, 85), 0)
        weights = hottest @ patches @ axes / (variances + _RIDGE * usual)
        self.probe = looks @ weights + hottest.mean()

    def column(self, attribute: str) -> Numbers:
        if attribute not in self._columns:
            self._columns[attribute] = np.array([*map(attrgetter(attribute), self.proposals)])
        return self._columns[attribute]

    @property
    def clashes(self) -> sparse.csr_array:
        return sparse.csr_array(self.inside.maximum(self.inside.T) > _CLASH)

    @property
    def nested(self) -> tuple[Indices, Indices]:
        """Pairs of a proposal and a clearly larger one that holds most of it."""
        pairs, area = self.inside, self.column("shape.area")
        held = (pairs.data > 0.7) & (area[pairs.col] > 1.4 * area[pairs.row])
        return pairs.row[held], pairs.col[held]

    def separate(self, scores: Numbers) -> Indices:
        """The proposals left when each, from the best down, rules out those that it overlaps."""
        clashes = self.clashes
        starts, others = clashes.indptr, clashes.indices
        return survivors(scores, lambda n: others[starts[n] : starts[n + 1]])
