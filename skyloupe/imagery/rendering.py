"""How a file's values become the 8-bit picture that models and people see."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel
from rasterio.enums import ColorInterp

from skyloupe.imagery.bands import Bands, choose_bands
from skyloupe.imagery.source import Mask, Source, Values

Pixels = NDArray[np.uint8]
"""Height x width x 3. Within this package a fourth channel is 0 where there is no data."""

_PERCENTILES = 0.1, 99.9  # tighter ones clip the rare bright things that people ask about
_COLOUR_CAST = 1.25  # bands whose highlights differ by more are stretched apart
_DIMMEST_MEDIAN, _LEAST_GAMMA = 0.35, 0.4
_DECIBELS = -70, 70  # light is never much below 0, unless it is counted in thousands
_LEAST_FILL = 0.005  # of the image


class Rendering(BaseModel, frozen=True, ser_json_inf_nan="constants"):
    """Chosen once for the whole image, so that every tile is rendered alike."""

    bands: Bands
    alpha: int | None = None
    """The band that is 0 where there is no data."""
    nodata: float | None = None
    palette: list[tuple[int, int, int, int]] | None = None
    stretch: list[tuple[float, float]] | None = None
    """For each band, the values that become black and white."""
    gamma: float = 1
    inverted: bool = False
    """The file says that 0 is white."""
    has_plain_levels: bool = True
    """Black and white are those of an ordinary picture, and so may be an untagged collar's."""

    @classmethod
    def of(cls, source: Source, wanted: Sequence[int] | None = None) -> Self:
        with source.opened() as dataset:
            if wanted and max(wanted) > dataset.count:
                raise source.file.error(f"it has no band {max(wanted)}, only {dataset.count}")
            bands, meanings = choose_bands(dataset, wanted), dataset.colorinterp
            first = bands.numbers[0]
            alpha = meanings.index(ColorInterp.alpha) + 1 if ColorInterp.alpha in meanings else None
            plain = cls(
                bands=bands,
                alpha=None if alpha in bands.numbers else alpha,
                nodata=dataset.nodatavals[first - 1],
                inverted=dataset.tags(ns="IMAGE_STRUCTURE").get("MINISWHITE") == "YES",
                palette=[*dataset.colormap(first).values()]
                if bands.numbers == (first,) and meanings[first - 1] == ColorInterp.palette
                else None,
            )
            is_bytes = all(dataset.dtypes[band - 1] == "uint8" for band in bands.numbers)
            bits = int(dataset.tags(first, ns="IMAGE_STRUCTURE").get("NBITS", 8))
        ready = bool(plain.palette) or (is_bytes and bits == 8)
        if ready and not plain.alpha:
            return plain
        values, unmasked = source.sample(plain.needed)
        if plain.alpha and not _is_transparency(values[-1]):
            plain = plain.model_copy(update={"alpha": None})
        if ready:
            return plain
        return plain._fitted(_real(values[: len(bands.numbers), plain._valid(values, unmasked)]))

    @property
    def needed(self) -> list[int]:
        return [*self.bands.numbers, *filter(None, [self.alpha])]

    @property
    def is_grey(self) -> bool:
        return len({*self.bands.numbers}) == 1 and not self.palette

    def render(self, values: Values, unmasked: Mask) -> Pixels:
        """Red, green, blue and validity, from the `needed` bands as `Source.read` gives them."""
        valid, shown = self._valid(values, unmasked), values[: len(self.bands.numbers)]
        if self.palette:
            shown = np.array(self.palette, np.uint8).T.take(shown[0], 1, mode="clip")
            valid &= shown[3] > 0
        elif self.stretch:
            low, high = np.array(self.stretch, np.float32).T[..., None, None]
            with np.errstate(over="ignore", invalid="ignore"):  # nodata may be near infinite
                scaled = np.fmax(_real(shown).astype(np.float32) - low, 0) / (high - low)
            shown = (np.minimum(scaled, 1) ** self.gamma * 255 + 0.5).astype(np.uint8)
        shown = 255 - shown if self.inverted and not self.palette else shown
        picture = np.empty((*valid.shape, 4), np.uint8)
        keep = valid
        if self.nodata == 255 and not (self.palette or self.stretch):
            keep = valid | (values == 255).all(0)  # it also marks every glaring roof and wing
        for channel in range(3):
            picture[..., channel] = shown[channel % len(shown)] * keep
        picture[..., 3] = valid * np.uint8(255)
        return picture

    def _valid(self, values: Values, unmasked: Mask) -> Mask:
        shown = values[: len(self.bands.numbers)]
        valid = unmasked & (values[-1] > 0) if self.alpha else unmasked.copy()
        if self.nodata is not None:  # in one band alone, it is only a deep shadow
            with np.errstate(over="ignore"):
                valid &= (shown != self.nodata).any(0)
        return valid & np.isfinite(shown).all(0) if values.dtype.kind in "fc" else valid

    def _fitted(self, sample: Values) -> Self:
        """With a stretch that suits `sample`, which is bands x pixels."""
        bands = self.bands
        if not sample.size:
            return self.model_copy(update={"stretch": [(0, 1)] * len(bands.numbers)})
        sample = sample.astype(np.float64)
        # A collar that is not tagged, and saturation, lie at the very ends of the range.
        ends = {end: (sample == end).all(0) for end in (sample.min(), sample.max())}
        fills = (end for end, at in ends.items() if _is_fill(end) and at.mean() > _LEAST_FILL)
        nodata = next(map(float, fills), None) if self.nodata is None else self.nodata
        inner = ~np.any([*ends.values()], axis=0)
        sample = sample[:, inner] if inner.any() else sample
        if (
            bands.guessed
            and _DECIBELS[0] < np.percentile(sample, 5) < -3 < sample.max() < _DECIBELS[1]
        ):
            bands, sample = Bands((1,), "as radar, since it has negative values", True), sample[:1]
        if white := _white_of_8_bits(sample):
            # Black and white are then left to be judged as in any 8-bit picture.
            nodata = self.nodata if 0 <= (nodata or 0) <= 1.01 * white else nodata
            stretch = [(0.0, white)] * len(sample)
            return self.model_copy(update={"bands": bands, "stretch": stretch, "nodata": nodata})
        low, high = np.percentile(sample, _PERCENTILES, axis=1)
        if high.max() <= _COLOUR_CAST * high.min():
            low[:], high[:] = low.min(), high.max()
        flat = high <= low  # one value: black if it is 0, and else white
        low[flat] -= np.abs(low[flat])
        high = np.where(high > low, high, 1)
        median = np.median((np.median(sample, axis=1) - low) / (high - low))
        gamma = np.log(_DIMMEST_MEDIAN) / np.log(np.clip(median, 1e-3, _DIMMEST_MEDIAN))
        stretch = [*zip(low.tolist(), high.tolist(), strict=True)]
        update = {"bands": bands, "stretch": stretch, "gamma": max(float(gamma), _LEAST_GAMMA)}
        nodata = nodata if inner.any() else self.nodata
        return self.model_copy(update=update | {"nodata": nodata, "has_plain_levels": False})


def _is_fill(value: float) -> bool:
    """Whether programs fill the ground that was not seen with this value."""
    return value in (0, 32767, 65535) or value <= -999 or value > 1e30


def _is_transparency(band: Values) -> bool:
    """Real alpha piles up at its two ends. Near-infrared is often tagged as alpha."""
    lit = band[band > 0]
    return not lit.size or bool((lit == lit.max()).mean() > 0.25)


def _white_of_8_bits(sample: Values) -> float | None:
    """If these are 8-bit levels that were only scaled up or down, what 255 became."""
    levels = np.unique(sample)
    if not 32 <= len(levels) <= 256 or levels[0] < 0:
        return None
    steps = np.diff(levels)
    white = 255 * float(steps[steps < 1.5 * np.median(steps)].mean())
    return white if 0.5 * white <= levels[-1] <= 1.01 * white else None


def _real(values: Values) -> Values:
    """Complex radar returns are shown as their amplitude."""
    return np.abs(values) if np.iscomplexobj(values) else values
