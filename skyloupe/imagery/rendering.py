"""How a file's bands become the 8-bit RGB picture that models and people see."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from rasterio import DatasetReader
from rasterio.enums import ColorInterp

Pixels = NDArray[np.uint8]
"""Height x width x 3."""

_STRETCH_PERCENTILES = (1, 99)
_STRETCH_SAMPLE_PX = 1024


@dataclass(frozen=True)
class Rendering:
    """Chosen once for the whole image, so that every tile is rendered alike."""

    bands: list[int]
    palette: NDArray[np.uint8] | None = None
    stretch: tuple[float, float] | None = None

    @classmethod
    def of(cls, dataset: DatasetReader) -> Self:
        meanings = list(dataset.colorinterp)
        if meanings[0] == ColorInterp.palette:
            colours = dataset.colormap(1)
            return cls([1], np.array([colours[n][:3] for n in sorted(colours)], dtype=np.uint8))
        rgb = (ColorInterp.red, ColorInterp.green, ColorInterp.blue)
        if all(colour in meanings for colour in rgb):
            bands = [meanings.index(colour) + 1 for colour in rgb]
        else:
            bands = [1, 2, 3] if dataset.count >= 3 else [1]
        if dataset.dtypes[0] == "uint8":
            return cls(bands)
        shape = [min(side, _STRETCH_SAMPLE_PX) for side in dataset.shape]
        sample = _real(dataset.read(bands, out_shape=(len(bands), *shape), masked=True))
        valid = np.ma.masked_invalid(sample).compressed()
        low, high = np.percentile(valid, _STRETCH_PERCENTILES) if valid.size else (0, 1)
        return cls(bands, stretch=(float(low), float(high if high > low else low + 1)))

    @property
    def indexed(self) -> bool:
        """Whether values are palette positions, which must not be blended."""
        return self.palette is not None

    def to_rgb(self, values: NDArray[Any]) -> Pixels:
        """Render `values`, which is bands x height x width."""
        if self.palette is not None:
            return np.asarray(self.palette.take(values[0], axis=0, mode="clip"))
        if self.stretch:
            low, high = self.stretch
            scaled = np.nan_to_num((_real(values).astype(np.float32) - low) / (high - low))
            values = (scaled.clip(0, 1) * 255).round()
        rgb = np.broadcast_to(values, (3, *values.shape[1:])).transpose(1, 2, 0)
        return np.ascontiguousarray(rgb, dtype=np.uint8)


def _real(values: NDArray[Any]) -> NDArray[Any]:
    """Complex radar returns are shown as their amplitude."""
    return np.abs(values) if np.iscomplexobj(values) else values
