"""Sliding a detector that the user names over a large image."""

import json
from collections.abc import Callable, Sequence

import numpy as np
import shapely
import xxhash
from numpy.typing import NDArray

from skyloupe.core.findings import Census, Finding
from skyloupe.core.geometry import Box
from skyloupe.core.progress import report
from skyloupe.core.rectangles import survivors
from skyloupe.imagery.raster import Raster
from skyloupe.imagery.rendering import Pixels
from skyloupe.stores.objects import ObjectStore
from skyloupe.tools.patchify import overlapping_tiles
from skyloupe.tools.shapes import shape_in

Detect = Callable[[Pixels, Sequence[str]], list[tuple[str, Box, float]]]

_TILE_PX, _OVERLAP, _ZOOM_STEP = 800, 0.2, 3
_EDGE = 0.01  # of a tile: a box this near its edge is cut off
_SAME_IOU, _SAME_SHARE = 0.5, 0.85


def slide(raster: Raster, detect: Detect, labels: Sequence[str], area: Box) -> dict[str, Census]:
    """A census for each label. Coarser tiles catch the objects that no fine one holds whole."""
    bounds, side, tiles = raster.bounds, _TILE_PX, list[tuple[Box, float]]()
    padded = area.grown(_OVERLAP * side).clipped(bounds)
    while side == _TILE_PX or side / _ZOOM_STEP < padded.longer_side:
        least = _OVERLAP * side / _ZOOM_STEP / 2 if side > _TILE_PX else 0
        tiles += [
            (tile, least)
            for tile in raster.coverage.with_data(overlapping_tiles(padded, side, _OVERLAP))
        ]
        side *= _ZOOM_STEP

    found: dict[str, list[Finding]] = {label: [] for label in labels}
    for done, (tile, least) in enumerate(tiles):
        report("Detecting", done, len(tiles))
        picture = raster.view(tile, _TILE_PX)
        frame = Box(0, 0, picture.shape[1], picture.shape[0])
        inner = np.where(np.equal(tile, bounds), tile, tile.grown(-_EDGE * tile.longer_side))
        for label, at, score in detect(picture, labels):
            box = tile.part(frame.fractions(at))
            box = box.clipped(tile).rounded()
            whole = box == box.clipped(Box(*inner))
            if whole and min(box.width, box.height) > 1 and box.longer_side >= least:
                found[label].append(Finding(box=box, confidence=score))
    return {
        label: Census(
            findings=[
                one.model_copy(update={"shape": shape_in(raster, one.box)})
                for one in distinct(findings)
                if area.holds(one.box.centre) and raster.coverage.holds(one.box.centre)
            ],
            area=area,
        )
        for label, findings in found.items()
    }


def remembering(detect: Detect, store: ObjectStore) -> Detect:
    """The same detector, which never looks twice at a tile, so that a stopped run resumes."""

    def recall(picture: Pixels, labels: Sequence[str]) -> list[tuple[str, Box, float]]:
        asked = xxhash.xxh3_128_hexdigest(picture.tobytes()), picture.shape, [*labels]
        if stored := store.get(*asked):
            return [(label, Box(*box), score) for label, box, score in json.loads(stored)]
        store.put(json.dumps(found := detect(picture, labels)), *asked)
        return found

    return recall


def distinct(findings: Sequence[Finding]) -> list[Finding]:
    """The findings, surest first, without those that are a surer one seen again."""
    tree = shapely.STRtree([shapely.box(*one.box) for one in findings])

    def seen_again(n: int) -> NDArray[np.intp]:
        near = tree.query(tree.geometries[n])
        return np.compress([_is_same(findings[n].box, findings[m].box) for m in near], near)

    return [findings[n] for n in survivors(np.array([f.confidence for f in findings]), seen_again)]


def _is_same(one: Box, other: Box) -> bool:
    is_inside = one.overlap(other) > _SAME_SHARE * min(one.area, other.area)
    return is_inside or one.iou(other) > _SAME_IOU
