"""Random crops of sheets, with what the detector should make of each."""

from collections.abc import Sequence
from math import cos, pi, sin
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter

from skyloupe.core.rectangles import Numbers, to_numbers
from skyloupe.models.centre_net import STRIDE, USUAL_LOG_SIZE
from skyloupe.training.sheets import Sheet

Floats = NDArray[np.float32]
Place = tuple[Sheet, Numbers]

_BATCH_PIXELS = 12 * 128**2
_ON_OBJECTS, _ON_MISTAKES = 0.6, 0.25  # of the crops; the rest are anywhere
_SPREAD, _LEAST_SPREAD = 0.13, 0.6  # of an object's side; in cells


class Batch(NamedTuple):
    pictures: Floats
    heat: Floats
    """1 at each centre, falling away about it."""
    judged: Floats
    """0 in crowds."""
    numbers: Floats
    trust: Floats
    """How much each of `numbers` counts."""


class Cropper:
    def __init__(self, sheets: Sequence[Sheet], classes: int, side: int, seed: int) -> None:
        self._sheets, self._classes, self._side = sheets, classes, side
        self._random = np.random.default_rng(seed)
        self.mistakes: list[Place] = []
        """Places that the detector got wrong."""
        self._objects = [(s, centre) for s in sheets for centre in s.corners[s.own].mean(1)]
        kinds = np.concatenate([sheet.classes[sheet.own] for sheet in sheets])
        rarity = np.bincount(kinds)[kinds] ** -0.5
        areas = np.array([sheet.picture.width * sheet.picture.height for sheet in sheets])
        self._object_chances, self._sheet_chances = rarity / rarity.sum(), areas / areas.sum()

    def batch(self, zooms: tuple[float, float]) -> Batch:
        crops = [self._crop(zooms) for _ in range(max(_BATCH_PIXELS // self._side**2, 4))]
        return Batch(*map(np.stack, zip(*crops, strict=True)))

    def _place(self) -> Place:
        random, draw = self._random, self._random.random()
        if draw < _ON_OBJECTS:
            return self._objects[random.choice(len(self._objects), p=self._object_chances)]
        if draw < _ON_OBJECTS + _ON_MISTAKES and self.mistakes:
            return self.mistakes[random.integers(len(self.mistakes))]
        sheet = self._sheets[random.choice(len(self._sheets), p=self._sheet_chances)]
        return sheet, random.uniform(0, sheet.picture.size)

    def _crop(self, zooms: tuple[float, float]) -> tuple[Floats, ...]:
        random, side, (sheet, point) = self._random, self._side, self._place()
        is_upright = random.random() < 0.5
        angle = pi / 2 * (random.integers(4) if is_upright else random.uniform(0, 4))
        mirror = random.choice([-1, 1]), 1
        turn = np.array([[cos(angle), -sin(angle)], [sin(angle), cos(angle)]]) * mirror
        to_sheet = turn / np.exp(random.uniform(*np.log(zooms)))
        origin = point - to_sheet @ random.uniform(0.15 * side, 0.85 * side, 2)
        picture = sheet.picture.transform(
            (side, side),
            Image.Transform.AFFINE,
            np.column_stack([to_sheet, origin]).ravel().tolist(),
            Image.Resampling.BICUBIC,
        )
        corners = (sheet.corners - origin) @ np.linalg.inv(to_sheet).T
        seen = ((corners.max(1) > 0) & (corners.min(1) < side)).all(1)
        # An upright box says nothing of the shape that its object has once it is turned.
        shaped = sheet.oriented[seen] | is_upright
        targets = _targets(
            corners[seen], sheet.classes[seen], shaped, self._classes, side // STRIDE
        )
        return self._weathered(picture), *targets

    def _weathered(self, picture: Image.Image) -> Floats:
        """As another sensor, in other light, might show it."""
        random = self._random
        if random.random() < 0.15:
            picture = picture.filter(ImageFilter.GaussianBlur(random.uniform(0.4, 1.1)))
        pixels = np.asarray(picture, np.float32)
        grey = pixels.mean(-1, keepdims=True)
        pixels = grey + (pixels - grey) * (random.uniform(0.6, 1.4) * (random.random() > 0.05))
        if random.random() < 0.25:  # haze, dust or a low sun
            usual = pixels.mean((0, 1))
            pixels = (pixels - usual) * random.uniform(0.3, 0.8) + usual * random.uniform(0.7, 1.4)
        gain = np.exp(random.normal(0, 0.16) + random.normal(0, 0.035, 3))
        return np.asarray((pixels - 120) * gain + 120 + random.normal(0, 14), np.float32).clip(
            0, 255
        )


def _targets(
    corners: Numbers, kinds: NDArray[np.intp], shaped: NDArray[np.bool_], classes: int, cells: int
) -> tuple[Floats, ...]:
    heat = np.zeros((classes, cells, cells), np.float32)
    judged = np.ones((1, cells, cells), np.float32)
    numbers, trust = np.zeros((2, 5, cells, cells), np.float32)
    grid = np.moveaxis(np.indices((cells, cells))[::-1], 0, -1) + 0.5
    for own, kind, has_shape, five in zip(
        corners / STRIDE, kinds, shaped, to_numbers(corners), strict=True
    ):
        centre, sides = own.mean(0), np.diff(own[:3], axis=0)
        if kind < 0:
            judged[0, ((grid >= own.min(0)) & (grid <= own.max(0))).all(-1)] = 0
            continue
        spread = _SPREAD**2 * sides.T @ sides + _LEAST_SPREAD**2 * np.eye(2)
        steps = grid - (np.floor(centre) + 0.5)
        blob = np.exp(-0.5 * ((steps @ np.linalg.inv(spread)) * steps).sum(-1))
        mine = (blob > 0.3) & (blob > heat.max(0))
        heat[kind] = np.maximum(heat[kind], blob)
        numbers[:2, mine] = (centre - grid[mine]).T
        numbers[2:, mine] = (five[2:] - (USUAL_LOG_SIZE, 0, 0))[:, None]
        known = np.array([0.5, 0.5, 2, 1.5, 1.5] if has_shape else [0.5, 0.5, 0.5, 0, 0])
        trust[:, mine] = known[:, None] * blob[mine] / max(blob[mine].sum(), 1)
    return heat, judged, numbers, trust
