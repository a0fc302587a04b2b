"""What the user has marked right or wrong, applied to what a search or a detector found."""

from typing import TypeVar

import numpy as np

from skyloupe.core.findings import FOUND, Finding, Search, Shape
from skyloupe.core.geometry import Box
from skyloupe.core.plan import Target
from skyloupe.core.trace import current_span
from skyloupe.imagery.examples import example_window
from skyloupe.imagery.raster import Raster
from skyloupe.models.encoder import Vectors, unit
from skyloupe.tools.names import synonyms
from skyloupe.tools.shapes import shape_in
from skyloupe.tools.toolkit import Toolkit

Found = TypeVar("Found", bound=Search)

_LOOKS_WRONG = 0.9  # a cosine with a wrong example
_CLEARLY_NEARER = 0.02
_PEERS, _MOST_CHECKED = 8, 300


class Corrections:
    """A mark settles its own place in its own image. A wrong one also rules out, in any image,
    what looks more like it than like the right examples."""

    def __init__(self, kit: Toolkit, image: str, thing: Target) -> None:
        self._kit, self._image, library = kit, image, kit.library
        self._raster = raster = kit.raster(image)
        self._name = thing.name
        marks = library.marks(kit.images.get(image).fingerprint)
        labels = synonyms({mark.label for mark in marks}, thing, kit.vocabulary)
        boxes = [
            (raster.from_viewed(m.box).rounded(), m.is_right) for m in marks if m.label in labels
        ]
        self._right = [box for box, is_right in boxes if is_right]
        self._wrong = [box for box, is_right in boxes if not is_right]
        self._unlike = synonyms(library.counts("wrong"), thing, kit.vocabulary)
        self._alike = (
            synonyms(library.counts("label"), thing, kit.vocabulary) if self._unlike else []
        )

    def rejects(self, box: Box) -> bool:
        return bool(self._rejected([box], [])[0])

    def applied(self, found: Found) -> Found:
        if not (self._right or self._unlike):
            return found
        boxes = [one.box for one in found.findings]
        peers = [one.box for one in found.findings if one.confidence >= FOUND][:_PEERS]
        kept = [
            one
            for one, no in zip(found.findings, self._rejected(boxes, peers), strict=True)
            if not no
        ]
        gone = {id(one) for one in found.findings} - {*map(id, kept)}
        why = "ruled out by your marks"
        verdicts = ((one.box, one.confidence, why) for one in found.findings if id(one) in gone)
        current_span().weigh(self._name, verdicts)
        return self.with_marked(found.model_copy(update={"findings": kept}), len(boxes) - len(kept))

    def with_marked(self, found: Found, dropped: int = 0) -> Found:
        right = [box for box in self._right if found.area.holds(box.centre)]
        note = f"Your marks added or confirmed {len(right)}, and ruled out {dropped}."
        found = found.model_copy(update={"notes": [*found.notes, *[note] * bool(right or dropped)]})
        return pinned(self._raster, found, right)

    def _rejected(self, boxes: list[Box], peers: list[Box]) -> np.ndarray:
        marked = np.array(
            [any(_same_object(b, wrong) for wrong in self._wrong) for b in boxes], bool
        )
        if not (self._unlike and boxes):
            return marked
        library, encoder = self._kit.library, self._kit.encoder
        # The least sure come last, and are the ones most worth the encoder's time.
        checked = boxes[-_MOST_CHECKED:]
        looks = self._looks(checked)
        wrong = (looks @ library.vectors("wrong", self._unlike, encoder).T).max(1)
        right = np.zeros(len(checked))
        if self._alike:
            right = (looks @ library.vectors("label", self._alike, encoder).T).max(1)
        if peers := [p for p in peers if not any(_same_object(p, w) for w in self._wrong)]:
            right = np.maximum(right, (looks @ self._looks(peers).T).max(1))
        marked[-len(checked) :] |= (wrong >= _LOOKS_WRONG) & (wrong > right + _CLEARLY_NEARER)
        return marked

    def _looks(self, boxes: list[Box]) -> Vectors:
        windows = [example_window(box, self._raster.bounds) for box in boxes]
        grids = self._kit.index(self._image).grids(windows, "Comparing with your marks")
        return unit(np.array([grid.pooled for grid in grids], np.float32))


def pinned(raster: Raster, found: Found, boxes: list[Box]) -> Found:
    """With these boxes first and beyond doubt. One that was found keeps its own outline."""
    pins, others = [], [*found.findings]
    for box in boxes:
        same = [one for one in others if _same_object(box, one.box)]
        if nearest := max(same, key=lambda one: one.box.iou(box), default=None):
            others.remove(nearest)
        own = nearest or Finding(box=box, confidence=1, shape=_shape_drawn(raster, box))
        pins.append(own.model_copy(update={"confidence": 1.0}))
    return found.model_copy(update={"findings": [*pins, *others]})


def _shape_drawn(raster: Raster, box: Box) -> Shape:
    """The object's own, unless that comes out much smaller than the box that its user drew."""
    shape = shape_in(raster, box)
    corners = np.array(Finding(box=box, confidence=1, shape=shape).corners)
    if Box(*corners.min(0), *corners.max(0)).iou(box) >= 0.5:
        return shape
    return shape_in(raster, box, np.roll(box.corners, box.height > box.width, axis=0) * 1.0)


def _same_object(one: Box, other: Box) -> bool:
    small, large = sorted((one.area, other.area))
    return one.iou(other) > 0.5 or (
        one.holds(other.centre) and other.holds(one.centre) and large < 6 * small
    )
