"""What to look for, as vectors, and how strongly a window shows it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter

from skyloupe.core.geometry import Box
from skyloupe.models.encoder import Vectors
from skyloupe.stores.index import ImageIndex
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
        vectors, coverage = np.vstack([self.target, self.rivals]), index.raster.coverage
        for window, grid in zip(windows, index.grids(windows, message), strict=True):
            heat = gaussian_filter(self._log_odds(grid.similarity(vectors)), SMOOTHING)
            if not coverage.is_full:
                heat[~coverage.patches(window, len(heat))] = min(heat.min(), _NODATA_HEAT)
            yield View(window, heat, float(self.log_odds(grid.pooled)))

    def log_odds(self, pictures: NDArray[np.floating]) -> Vectors:
        """For the vectors of pictures, or of parts of them."""
        return self._log_odds(pictures @ np.vstack([self.target, self.rivals]).T)

    def _log_odds(self, cosines: Vectors) -> Vectors:
        logits = cosines * self.logit_scale
        best = logits[..., 1:].max(-1, keepdims=True)
        rivals = best[..., 0] + np.log(np.exp(logits[..., 1:] - best).sum(-1))
        return np.asarray(logits[..., 0] - self.offset * self.logit_scale - rivals)
