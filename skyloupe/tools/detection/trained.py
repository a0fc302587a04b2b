"""Running a trained detector over an image of any size and resolution."""

import json
from math import ceil
from typing import TYPE_CHECKING

import numpy as np

from skyloupe.core.findings import Census, Finding
from skyloupe.core.geometry import Box
from skyloupe.core.progress import report
from skyloupe.core.rectangles import matched, separate, sizes
from skyloupe.imagery.raster import Raster
from skyloupe.stores.objects import ObjectStore
from skyloupe.stores.trained import TrainedModel
from skyloupe.tools.patchify import even_grid
from skyloupe.tools.shapes import shape_in

if TYPE_CHECKING:
    from skyloupe.models.centre_net import Detections, ReadyNet

_TILE_PX, _MARGIN_PX = 1300, 40  # as the network sees them
_CHEAP_ZOOM = 0.5  # up to here a picture is small enough to be looked at from two sides
_MOST_ZOOM = 6
_PROBES, _PROBE_PX = 6, 192
_QUICK_PIXELS = 2.5e6  # a second
_MORE, _CLEARLY_MORE = 1.05, 1.4  # times the evidence at the trained zoom
_LOSS = 2  # an object that a larger zoom loses counts so much more against it
_USUAL_SIZES, _FEW = (0.7, 1.6), 3  # times the trained size; objects
_WORTH_KEEPING = 0.2  # a chance; weaker than `FOUND`, so that a count can give its range
_STEEPNESS = 2.5  # the focal loss leaves scores nearer the threshold than the odds are


def detect_trained(
    raster: Raster, model: TrainedModel, ready: "ReadyNet", area: Box, store: ObjectStore
) -> dict[str, Census]:
    """A census for each of the model's classes."""
    sweep = _Sweep(raster, model, ready, area, store)
    if model.gsd and raster.metres_per_pixel:
        zoom = min(model.zoom * raster.metres_per_pixel / model.gsd, _MOST_ZOOM)
    else:
        zoom = sweep.best_zoom()
    found = sweep.everywhere(zoom)
    odds = (
        found.scores / (1.001 - found.scores) * (1 - model.threshold) / model.threshold
    ) ** _STEEPNESS
    censuses = {
        name: Census(
            area=area,
            pixels_per_sample=max(1 / zoom, 1),
            source="trained",
            notes=[f"'{name}' was found by the trained detector '{model.name}'."],
        )
        for name in model.classes
    }
    for corners, kind, chance in zip(found.corners, found.classes, odds / (1 + odds), strict=True):
        box = Box(*corners.min(0), *corners.max(0)).clipped(raster.bounds).rounded()
        if chance >= _WORTH_KEEPING and box.area and raster.coverage.holds(box.centre):
            shape = shape_in(raster, box, corners if model.oriented else None)
            censuses[model.classes[kind]].findings.append(
                Finding(box=box, confidence=chance, shape=shape)
            )
    return censuses


class _Sweep:
    def __init__(
        self, raster: Raster, model: TrainedModel, ready: "ReadyNet", area: Box, store: ObjectStore
    ) -> None:
        self._raster, self._model, self._ready = raster, model, ready
        self._area, self._store, self._swept = area, store, dict[float, "Detections"]()

    def everywhere(self, zoom: float) -> "Detections":
        if zoom not in self._swept:
            counts = (
                ceil(side * zoom / _TILE_PX) for side in (self._area.width, self._area.height)
            )
            tiles = self._raster.coverage.with_data(even_grid(self._area, *counts))
            self._swept[zoom] = self._within(tiles, zoom)
        return self._swept[zoom]

    def best_zoom(self) -> float:
        """For an image of unknown scale: the trained zoom, unless another shows clearly more."""
        trained = self._model.zoom
        first = self.everywhere(trained)
        own = self._evidence(first)
        size = self._usual_size(first)
        is_lost, gains = own < _FEW, {trained: 1.0}
        smaller = (1 / 2, 1 / 4) if is_lost or size > _USUAL_SIZES[1] else ()
        larger = (2, 3.5) if is_lost or size < _USUAL_SIZES[0] else ()
        for zoom in (trained * step for step in (*smaller, *larger)):
            if zoom > _MOST_ZOOM:
                break
            # Objects of an unusual size are a reason to change; with none, look-alikes may be all.
            bar, before = _CLEARLY_MORE if is_lost else _MORE, first
            if zoom < trained or self._area.area * zoom**2 <= _QUICK_PIXELS:
                found = self.everywhere(zoom)
            else:  # only the most promising places
                probes = self._probes(first, _PROBE_PX / zoom)
                inside = [any(p.holds(centre) for p in probes) for centre in first.corners.mean(1)]
                bar, before = _CLEARLY_MORE, first.where(np.array(inside, bool))
                found = self._within(probes, zoom)
            rival = self._evidence(before) + 0.5
            if zoom > trained:
                # Enlarged ground is full of look-alikes, but the right zoom keeps what was seen.
                rival += _LOSS * self._lost(before, found) + 0.5 * (zoom / trained - 1)
            gains[zoom] = self._evidence(found) / rival / bar
        return max(gains, key=gains.__getitem__)

    def _evidence(self, found: "Detections") -> float:
        """About how many sure objects there are."""
        threshold = self._model.threshold
        return float(((found.scores - threshold) / (0.6 * (1 - threshold))).clip(0, 1).sum())

    def _lost(self, before: "Detections", after: "Detections") -> float:
        """The evidence of the objects that are not found again as the same class."""
        kinds = ((before.where(before.classes == k), after.classes == k) for k in {*before.classes})
        return sum(
            self._evidence(old.where(~matched(old.corners.mean(1), after.corners[same])))
            for old, same in kinds
        )

    def _usual_size(self, found: "Detections") -> float:
        sure = found.corners[found.scores >= self._model.threshold]
        return (
            float(np.median(sizes(sure))) * self._model.zoom / self._model.size if len(sure) else 0
        )

    def _probes(self, found: "Detections", side: float) -> list[Box]:
        probes: list[Box] = []
        for x, y in [*found.corners.mean(1)[:200], self._area.centre]:
            probe = Box(x, y, x, y).square(side, self._area)
            if len(probes) < _PROBES and not any(map(probe.overlap, probes)):
                probes.append(probe)
        return probes

    def _within(self, tiles: list[Box], zoom: float) -> "Detections":
        from skyloupe.models.centre_net import Detections

        parts = []
        for done, tile in enumerate(tiles):
            report(f"Detecting with '{self._model.name}'", done, len(tiles))
            # Stored, so that a run that is stopped resumes.
            if stored := self._store.get(tile, zoom):
                corners, classes, scores = json.loads(stored)
                parts.append(
                    Detections(
                        np.reshape(corners, (-1, 4, 2)),
                        np.array(classes, np.intp),
                        np.array(scores),
                    )
                )
            else:
                parts.append(self._look(tile, zoom))
                self._store.put(json.dumps([part.tolist() for part in parts[-1]]), tile, zoom)
        found = Detections.joined(parts)
        return found.where(separate(found.corners, found.scores))

    def _look(self, tile: Box, zoom: float) -> "Detections":
        window = (
            tile.grown((_MARGIN_PX + self._model.size / 2) / zoom)
            .clipped(self._raster.bounds)
            .rounded()
        )
        picture = self._raster.view(window, max(round(window.longer_side * zoom), 1))
        found = self._ready(picture, turns=2 if zoom <= _CHEAP_ZOOM else 1)
        scale = np.divide((window.width, window.height), picture.shape[1::-1])
        found = found._replace(corners=found.corners * scale + window[:2])
        # A little over the edge, as the next tile may put the same centre just on this side.
        near = tile.grown(2 / zoom).clipped(self._area)
        return found.where(np.array([*map(near.holds, found.corners.mean(1))], bool))
