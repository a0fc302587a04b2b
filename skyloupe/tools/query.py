"""What to look for, as vectors, and how strongly a window shows it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter

from skyloupe.core.geometry import Box
from skyloupe.models.encoder import Vectors
from skyloupe.stores.index import ImageIndex
from skyloupe.stores.token_grid import TokenGrid
from skyloupe.tools.spots import View

# In patches. A transformer parks whole-picture summaries in lone background patches; a real
# object lights up its neighbours too.
SMOOTHING = 0.7
_NODATA_HEAT = -8  # log-odds


@dataclass(frozen=True)
class Query:
    """A target and its rivals. Scores are the log-odds of the target against all the rivals,
    so they do not depend on the size of the image or on how often the target occurs in it."""

    label: str
    target: Vectors
    rivals: Vectors
    logit_scale: float
    offset: float = 0.0
    """Taken from the target's cosine."""

    def views(self, index: ImageIndex, windows: Sequence[Box], message: str) -> Iterator[View]:
        coverage = index.raster.coverage
        for window, grid in zip(windows, index.grids(windows, message), strict=True):
            view = self.view(window, grid)
            if not coverage.is_full:
                blank = ~coverage.patches(window, len(view.heat))
                view.heat[blank] = min(view.heat.min(), _NODATA_HEAT)
            yield view

    def view(self, window: Box, grid: TokenGrid) -> View:
        heat = gaussian_filter(self._log_odds(grid.similarity(self._vectors)), SMOOTHING)
        return View(window, heat, float(self.log_odds(grid.pooled)))

    def log_odds(self, pictures: NDArray[np.floating]) -> Vectors:
        """For the vectors of pictures, or of parts of them."""
        return self._log_odds(pictures @ self._vectors.T)

    @cached_property
    def _vectors(self) -> Vectors:
        return np.vstack([self.target, self.rivals])

    def _log_odds(self, cosines: Vectors) -> Vectors:
        logits = cosines * self.logit_scale
        best = logits[..., 1:].max(-1, keepdims=True)
        rivals = best[..., 0] + np.log(np.exp(logits[..., 1:] - best).sum(-1))
        return np.asarray(logits[..., 0] - self.offset * self.logit_scale - rivals)
