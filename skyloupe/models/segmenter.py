"""The seam between Skyloupe and the model that outlines whatever lies under a point."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from skyloupe.core.settings import Settings
from skyloupe.imagery.rendering import Pixels
from skyloupe.models.encoder import Vectors, torch_device
from skyloupe.models.spec import EncoderSpec

SIDE, PATCH_PX = 448, 16
PATCHES = SIDE // PATCH_PX
WINDOW = 10
"""A mask covers this many patches each way, so an object may be about 140 px across."""
CELLS_PER_PATCH = 4
_BATCH = 16  # points; more no longer fit in a core's cache

Tower = Callable[..., list[Vectors]]


@dataclass(frozen=True)
class Segmented:
    logits: Vectors
    """points x 3 x rows x columns: for each point, a part, a whole and something larger."""
    ious: Vectors
    """points x 3: how good the model expects each mask to be."""
    corners: NDArray[np.intp]
    """points x 2: the column and row of the patch at which the point's masks start."""
    patches: Vectors
    """What each patch of the picture looks like, in reading order."""


class Segmenter:
    def __init__(self, pictures: Tower, masks: Tower, workers: int) -> None:
        self._pictures, self._masks = pictures, masks
        self.workers = workers
        """How many threads should call it at once."""
        self._turns = threading.Semaphore(workers)  # bounds the memory of many questions at once

    @classmethod
    def load(cls, settings: Settings, folder: Path) -> "Segmenter":
        if device := torch_device(settings):
            from skyloupe.models.sam import TorchTower, load_sam

            pictures, masks = (TorchTower(tower, device) for tower in load_sam(settings.segmenter))
            return cls(pictures, masks, workers=1)
        from skyloupe.models import onnx_runtime as onnx

        spec = EncoderSpec(name=settings.segmenter)
        folder = onnx.converted(spec, ("segmenter",), folder)
        first, second = (onnx.open_session(folder / name) for name in (onnx.IMAGE, onnx.MASKS))
        return cls(partial(onnx.run, first), partial(onnx.run, second), onnx.usable_cores())

    def segment(self, picture: Pixels, points: NDArray[np.intp]) -> Segmented:
        """Masks for the centres of the patches at `points`, given as columns and rows."""
        with self._turns:
            return self._segment(picture, points)

    def _segment(self, picture: Pixels, points: NDArray[np.intp]) -> Segmented:
        *maps, patches = self._pictures(picture[None])
        corners = np.clip(points - WINDOW // 2 + points % 2, 0, PATCHES - WINDOW)
        within = ((points - corners + 0.5) * PATCH_PX).astype(np.float32)
        decoded = [
            self._masks(
                *(_windows(one[0], corners[start : start + _BATCH]) for one in maps),
                within[start : start + _BATCH],
            )
            for start in range(0, len(points), _BATCH)
        ]
        logits, ious = map(np.concatenate, zip(*decoded, strict=True))
        return Segmented(logits, ious, corners, patches.reshape(PATCHES**2, -1))


def _windows(features: Vectors, corners: NDArray[np.intp]) -> Vectors:
    step = features.shape[-1] // PATCHES
    side = WINDOW * step
    return np.stack([features[:, y : y + side, x : x + side] for x, y in corners * step])
