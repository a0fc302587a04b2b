"""A query's heat over any part of an image, from the index's tiles."""

from collections.abc import Sequence

from skyloupe.core.geometry import Box
from skyloupe.models.encoder import Vectors
from skyloupe.stores.index import ImageIndex
from skyloupe.tools.query import Query
from skyloupe.tools.spots import View, fuse

_WORTH_ENCODING = 0.2  # of a fine tile; where less of it is wanted, coarser views fill in
_WHOLE_WEIGHT = 0.3


class HeatMap:
    def __init__(self, index: ImageIndex, query: Query) -> None:
        self._index, self._query = index, query
        self._views: dict[Box, View] = {}

    def level_for(self, side: float) -> int:
        """The coarsest level whose tiles are at most `side` wide, or else the finest."""
        return max(sum(tiles[0].longer_side <= side for tiles in self._index.levels) - 1, 0)

    def side(self, level: int) -> float:
        return self._index.levels[level][0].longer_side

    def promise(self, boxes: Sequence[Box], level: int) -> list[float]:
        """How likely each box is to hold the thing, going by all the tiles of a level on it."""
        under = [self._index.tiles_on(box, level) for box in boxes]
        self._look([tile for tiles in under for tile in tiles])
        return [
            max(
                v.peak_in(box) + _WHOLE_WEIGHT * v.whole
                for v in map(self._views.__getitem__, tiles)
            )
            for box, tiles in zip(boxes, under, strict=True)
        ]

    def maps(self, boxes: Sequence[Box], cells: int) -> list[Vectors]:
        """A map of each box, from the tiles of about its size and those a level up."""
        under = []
        for box in boxes:
            level = self.level_for(1.2 * box.longer_side)
            coarser = min(level + 1, len(self._index.levels) - 1)
            fine = [
                tile
                for tile in self._index.tiles_on(box, level)
                if tile.overlap(box) >= _WORTH_ENCODING * min(tile.area, box.area)
            ]
            under.append([*fine, *self._index.tiles_on(box, coarser)])
        self._look([tile for tiles in under for tile in tiles])
        return [
            fuse(map(self._views.__getitem__, tiles), box, cells)
            for box, tiles in zip(boxes, under, strict=True)
        ]

    def _look(self, tiles: list[Box]) -> None:
        unseen = [tile for tile in dict.fromkeys(tiles) if tile not in self._views]
        views = self._query.views(self._index, unseen, f"Searching for {self._query.label}")
        self._views |= {view.window: view for view in views}
