"""A search's heat as a see-through layer to lay over its image."""

from math import isqrt

import numpy as np
from PIL import Image

from skyloupe.core.geometry import Box
from skyloupe.core.trace import Heat

_COLD, _HOT = -5, 2  # log-odds
_COLOURS = np.array([
    (60, 10, 110, 0), (130, 30, 140, 120), (230, 80, 60, 170), (255, 190, 30, 200),
    (255, 255, 130, 215),
])  # fmt: skip


def heat_layer(heat: Heat, bounds: Box, size: tuple[int, int]) -> Image.Image:
    """RGBA. Where windows of several sizes were looked at, their mean."""
    total, count = np.zeros((2, size[1], size[0]), np.float32)
    side = isqrt(len(heat.eighths) // max(len(heat.windows), 1))
    grids = np.frombuffer(heat.eighths, np.int8).reshape(len(heat.windows), side, side) / 8
    for window, grid in zip(heat.windows, grids, strict=True):
        x1, y1, x2, y2 = map(int, Box(0, 0, *size).part(bounds.fractions(window)).rounded())
        if (shape := total[y1:y2, x1:x2].shape) and min(shape):
            # Shrunk, a small object would be averaged away.
            grid = np.full_like(grid, grid.max()) if min(shape) < side / 2 else grid
            picture = Image.fromarray(grid.astype(np.float32))
            total[y1:y2, x1:x2] += np.asarray(
                picture.resize(shape[::-1], Image.Resampling.BILINEAR)
            )
            count[y1:y2, x1:x2] += 1
    mean = np.where(count, total / count.clip(1), _COLD)
    steps = np.linspace(_COLD, _HOT, len(_COLOURS))
    channels = [np.interp(mean, steps, channel) for channel in _COLOURS.T]
    return Image.fromarray(np.dstack(channels).astype(np.uint8))
