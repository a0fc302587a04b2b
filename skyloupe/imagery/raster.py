"""An image of any form and size, read by window as 8-bit RGB."""

import copy
from collections.abc import Sequence
from math import sqrt
from pathlib import Path
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from skyloupe.core.geometry import Box
from skyloupe.imagery.coverage import CELLS, Coverage
from skyloupe.imagery.georeference import Georeference
from skyloupe.imagery.pyramid import Pyramid, Shelf
from skyloupe.imagery.rendering import Pixels, Rendering
from skyloupe.imagery.source import Source

READER_VERSION = 1
"""Raise it with any change to the pixels that a file gives, so that nothing stored is reused."""

_DIM, _LIFTED = 48, 200  # a picture with nothing brighter than the first is lifted to the second
_NEARLY_SQUARE, _MOST_OBLONG = 1.05, 8
# For each EXIF orientation: swap the axes, then flip across, then flip down.
_TURNS = {
    1: (False, False, False), 2: (False, True, False), 3: (False, True, True),
    4: (False, False, True), 5: (True, False, False), 6: (True, True, False),
    7: (True, True, True), 8: (True, False, True),
}  # fmt: skip


class Raster:
    """An open image, as a viewer shows it. Safe to share between threads."""

    def __init__(
        self,
        image: str | Path | Source,
        gsd: float | None = None,
        bands: Sequence[int] | None = None,
        crs: str | None = None,
        shelf: Shelf | None = None,
    ) -> None:
        """`gsd`, `bands` and `crs` are the settings. Without a `shelf` all is held in memory."""
        self.source = source = image if isinstance(image, Source) else Source(image)
        self.name, self._gsd = source.file.name, gsd
        self.georeference = Georeference.of(source, crs)
        self.orientation = source.orientation()
        self.rendering = _rendering(source, bands, shelf)
        self._pyramid = Pyramid(source, self.rendering, shelf)
        self._set_bounds(*_turned(source, self.orientation))
        self.viewed = self.bounds
        """The bounds that users' boxes refer to. They differ from `bounds` once `squared`."""
        if not self.coverage.share(self.bounds):
            numbers = ",".join(map(str, self.rendering.bands.numbers))
            raise source.file.error(f"every pixel is nodata in the bands shown ({numbers})")

    def squared(self) -> Self:
        """The image resampled to about as many pixels, which are square on the ground."""
        across, down = self.pixel_size or (1, 1)
        ratio = min(max(across / down, 1 / _MOST_OBLONG), _MOST_OBLONG)
        if not self.georeference or max(ratio, 1 / ratio) <= _NEARLY_SQUARE:
            return self
        other, (*_, width, height) = copy.copy(self), self.bounds
        size = max(round(width * sqrt(ratio)), 1), max(round(height / sqrt(ratio)), 1)
        other.georeference = self.georeference.scaled(size[0] / width, size[1] / height)
        other._set_bounds(*size)
        return other

    def to_viewed(self, box: Box) -> Box:
        """A box in `bounds`, in the pixels that a viewer shows."""
        return box if self.viewed == self.bounds else self.viewed.part(self.bounds.fractions(box))

    def from_viewed(self, box: Box) -> Box:
        return box if self.viewed == self.bounds else self.bounds.part(self.viewed.fractions(box))

    def read(self, box: Box, size: tuple[int, int]) -> Pixels:
        """The pixels of `box`, resampled to `size` (width, height)."""
        pixels = self._picture(box, size)[..., :3]
        if self.gain > 1:
            pixels = np.minimum(pixels, 255 // self.gain) * np.uint8(self.gain)
        return np.ascontiguousarray(pixels)

    def view(self, box: Box, longer_side: int) -> Pixels:
        """The pixels of `box` in their true proportions."""
        return self.read(box, box.size_at(longer_side))

    def lonlat(self, point: tuple[float, float]) -> tuple[float, float] | None:
        return self.georeference.lonlat(point) if self.georeference else None

    @property
    def unit(self) -> Literal["m", "px"]:
        return "m" if self.georeference or self._gsd else "px"

    @property
    def axes(self) -> NDArray[np.float64]:
        """How far east and south a step right, and a step down, lead at the image's centre."""
        # Over a tenth of the image, as control points bend a spline close to them.
        reach = np.array(self.bounds[2:]) / 20
        ahead, behind = (self.to_ground(self.bounds.centre + np.diag(r)) for r in (reach, -reach))
        return np.asarray((ahead - behind) / (2 * reach[:, None]))

    @property
    def pixel_size(self) -> tuple[float, float] | None:
        """Metres across and down."""
        across, down = np.linalg.norm(self.axes, axis=1).tolist()
        return (across, down) if self.unit == "m" else None

    def to_ground(self, points: NDArray[np.float64]) -> NDArray[np.float64]:
        """Pixels as distances east and south, or else right and down, in `unit`."""
        if not self.georeference:
            return points * (self._gsd or 1)
        return np.stack(self.georeference.ground(points[..., 0], points[..., 1]), axis=-1)

    @property
    def inputs(self) -> list[Path]:
        """Every local file that the image is made of."""
        files = self.source.files_and_sidecars
        return [file.path for file in files if file.path]

    @property
    def caveats(self) -> list[str]:
        """What a reader of any answer about this image should know."""
        bands, place, notes = self.rendering.bands, self.georeference, []
        if bands.guessed:
            shown = "grey" if self.rendering.is_grey else "red, green and blue"
            numbers = ",".join(map(str, bands.numbers))
            notes.append(
                f"The file does not say which band is which. Took {numbers}"
                f" for {shown}, {bands.reason}; set `bands` if that is wrong."
            )
        if (missing := 1 - self.coverage.share(self.bounds)) >= 0.005:
            notes.append(f"{min(missing, 0.99):.0%} of the image has no data, and is left out.")
        if self.source.pages > 1:
            notes.append(f"The file holds {self.source.pages} pictures; only the largest is read.")
        if self.source.lacks_last_band:
            notes.append("The file's last band ends in zeros: its download may be unfinished.")
        if place and place.caveat:
            notes.append(place.caveat)
        if place and self._gsd:
            notes.append("`gsd` was not used: the image's georeferencing gives its scale.")
        if not place and self.source.has_map_coordinates:
            notes.append("The file's map coordinates do not place it on Earth; `crs` may be set.")
        return notes

    def _set_bounds(self, width: int, height: int) -> None:
        self.bounds = bounds = Box(0, 0, width, height)
        self.metres_per_pixel = sqrt(abs(np.linalg.det(self.axes))) if self.unit == "m" else None
        cells = bounds.size_at(min(CELLS, max(width, height)))
        overview, rendering = self._picture(bounds, cells), self.rendering
        brightest, is_plain = overview[..., :3].max(), rendering.has_plain_levels
        # Such as 11-bit data that was divided by 256.
        is_dim = is_plain and not rendering.palette and 0 < brightest < _DIM
        self.gain = _LIFTED // int(brightest) if is_dim else 1
        may_have_collar = is_plain and not is_dim and rendering.nodata is None
        self.coverage = Coverage(overview, bounds, may_have_collar)

    def _picture(self, box: Box, size: tuple[int, int]) -> Pixels:
        swap, flip_across, flip_down = _TURNS[self.orientation]
        x1, y1, x2, y2 = self.bounds.fractions(box.clipped(self.bounds))
        x1, x2 = (1 - x2, 1 - x1) if flip_across else (x1, x2)
        y1, y2 = (1 - y2, 1 - y1) if flip_down else (y1, y2)
        part = Box(y1, x1, y2, x2) if swap else Box(x1, y1, x2, y2)
        stored = Box(0, 0, self.source.width, self.source.height).part(part)
        stored = Box(*(round(edge, 6) for edge in stored))  # or whole pixels would be blended
        picture = self._pyramid.picture(stored, (size[1], size[0]) if swap else size)
        return upright(picture, self.orientation)


def upright(stored: Pixels, orientation: int) -> Pixels:
    swap, flip_across, flip_down = _TURNS[orientation]
    picture = stored.swapaxes(0, 1) if swap else stored
    return picture[:: -1 if flip_down else 1, :: -1 if flip_across else 1]


def viewed_size(image: Path) -> tuple[int, int]:
    """Width and height, from the header alone."""
    source = Source(image)
    return _turned(source, source.orientation())


def ground_scale(image: Path) -> float | None:
    """Metres a pixel, from the header alone."""
    source = Source(image)
    if not (place := Georeference.of(source)):
        return None
    x, y = np.add((source.width / 2, source.height / 2), [(0, 0), (1, 0), (0, 1)]).T
    corner = np.column_stack(place.ground(x, y))
    return sqrt(abs(np.linalg.det(corner[1:] - corner[0])))


def _turned(source: Source, orientation: int) -> tuple[int, int]:
    return (
        (source.height, source.width) if _TURNS[orientation][0] else (source.width, source.height)
    )


def _rendering(source: Source, bands: Sequence[int] | None, shelf: Shelf | None) -> Rendering:
    if stored := shelf and shelf.get(Rendering.__name__):
        return Rendering.model_validate_json(stored)
    rendering = Rendering.of(source, bands)
    if shelf:
        shelf.put({Rendering.__name__: rendering.model_dump_json().encode()})
    return rendering
