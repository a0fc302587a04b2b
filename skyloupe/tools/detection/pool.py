"""The proposals gathered so far, how they overlap, and what crops of them showed."""

from collections.abc import Iterable
from operator import attrgetter

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy import sparse

from skyloupe.core.geometry import Box
from skyloupe.models.encoder import Vectors
from skyloupe.tools.detection.proposals import Harvest, Proposal

Numbers = NDArray[np.float64]
Indices = NDArray[np.intp]

_SAMPLED_TILES = 48  # the first, and so the hottest, stand for all
_CLASH = 0.35  # of the smaller one's hull: two proposals that share more are not both objects


class Pool:
    def __init__(self) -> None:
        self.proposals: list[Proposal] = []
        self.tiles: set[Box] = set()
        self.patches: list[Vectors] = []
        self.patch_heat: list[Vectors] = []
        self.checks: dict[int, float] = {}
        """The log-odds of each proposal that was encoded as a crop."""
        self.inside = sparse.coo_array((0, 0))
        """The share of the row's hull that lies in the column's."""

    def add(self, tiles: list[Box], harvests: Iterable[Harvest]) -> None:
        known = len(self.proposals)
        for harvest in harvests:
            self.proposals += harvest.proposals
            if len(self.patches) < _SAMPLED_TILES:
                self.patches.append(harvest.patches)
                self.patch_heat.append(harvest.heat)
        self.tiles.update(tiles)

        hulls = np.array([proposal.hull for proposal in self.proposals], dtype=object)
        new, other = shapely.STRtree(hulls).query(hulls[known:], "intersects")
        new, other = (new + known)[other < new + known], other[other < new + known]
        shared = shapely.area(shapely.intersection(hulls[new], hulls[other]))
        rows, columns = np.r_[new, other], np.r_[other, new]
        shares = np.r_[self.inside.data, np.tile(shared, 2) / shapely.area(hulls)[rows]]
        pairs = np.r_[self.inside.row, rows], np.r_[self.inside.col, columns]
        self.inside = sparse.coo_array((shares, pairs), shape=(len(hulls),) * 2)

    def column(self, attribute: str) -> Numbers:
        return np.array([*map(attrgetter(attribute), self.proposals)])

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
        clashes, left, kept = self.clashes, np.ones(len(scores), dtype=bool), []
        for n in np.argsort(-scores, kind="stable"):
            if left[n]:
                kept.append(n)
                left[clashes.indices[clashes.indptr[n] : clashes.indptr[n + 1]]] = False
        return np.array(kept, dtype=np.intp)
