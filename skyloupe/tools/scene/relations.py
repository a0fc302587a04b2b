"""Relations between neighbouring objects, from geometry, through a spatial index."""

from collections.abc import Iterator, Sequence

import numpy as np
import shapely
from scipy.spatial import KDTree

from skyloupe.core.regions import Region
from skyloupe.core.scene import Triple
from skyloupe.tools.places import NEAR
from skyloupe.tools.scene.layout import Layout

_NEIGHBOURS = 4  # so that relations grow in step with the objects, however densely they lie
_NEARBY = 3  # times as far as "next to"
_INSIDE, _OVERLAPPING = 0.8, 0.2  # of the smaller object's outline
_STRAIGHT = -0.96  # the cosine of 164 degrees
_EVEN = 1.6  # the most that two steps along a row may differ, as a ratio


def relations(layout: Layout, labels: Sequence[str], compass: bool) -> list[Triple]:
    """Triples of positions in `layout`, counted from 1."""
    if len(labels) < 2:
        return []
    gaps, nearest = KDTree(layout.centres).query(layout.centres, min(_NEIGHBOURS + 1, len(labels)))
    touching = shapely.STRtree(layout.outlines).query(layout.outlines, "intersects")
    close = np.indices(nearest.shape)[0].ravel(), nearest.ravel()
    first, second = np.unique(np.sort(np.hstack([touching, close]), axis=0), axis=1)
    first, second = first[first != second], second[first != second]
    # The smaller is the subject: a boat is next to a pier.
    size = shapely.area(layout.outlines)
    first, second = np.where(size[first] <= 1.001 * size[second], (first, second), (second, first))

    ones, others = layout.outlines[first], layout.outlines[second]
    shared = shapely.area(shapely.intersection(ones, others)) / size[first]
    reach = shapely.distance(ones, others) / (NEAR * np.maximum(*layout.length[[first, second]]))
    predicates = np.select(
        [shared >= _INSIDE, shared >= _OVERLAPPING, reach <= 1, reach <= _NEARBY],
        ["inside", "overlapping", "next to", "near"],
        "",
    )
    triples = []
    for one, other, predicate in zip(
        first.tolist(), second.tolist(), predicates.tolist(), strict=True
    ):
        if predicate:
            triples.append(Triple(one + 1, predicate, other + 1))
        if predicate in ("next to", "near"):
            way = Region.towards(*layout.centres[one] - layout.centres[other])
            words = way.model_copy(update={"compass": compass}).as_direction
            triples.append(Triple(one + 1, words, other + 1))
    return [*triples, *dict.fromkeys(_rows(layout, np.array(labels), gaps, nearest))]


def _rows(
    layout: Layout, labels: np.ndarray, gaps: np.ndarray, nearest: np.ndarray
) -> Iterator[Triple]:
    """An object is in a row with two of its kind that lie evenly on either side of it."""
    steps = (layout.centres[nearest] - layout.centres[:, None]) / np.maximum(gaps, 1e-9)[..., None]
    fellow = (labels[nearest] == labels[:, None]) & (gaps <= _NEARBY * layout.length[:, None])
    opposite = steps @ steps.transpose(0, 2, 1) < _STRAIGHT
    even = (gaps[:, :, None] <= _EVEN * gaps[:, None]) & (gaps[:, None] <= _EVEN * gaps[:, :, None])
    lined_up = (opposite & even & fellow[:, :, None] & fellow[:, None]).any(2)
    for middle, column in np.argwhere(lined_up).tolist():
        one, other = sorted((middle + 1, int(nearest[middle, column]) + 1))
        yield Triple(one, "in a row with", other)
