"""An image on disk, read by window as 8-bit RGB."""

import hashlib
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import rasterio
import xxhash
from numpy.typing import NDArray
from rasterio.enums import Resampling
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.windows import Window

from skyloupe.core.errors import ImageError, one_line
from skyloupe.core.geometry import Box
from skyloupe.imagery.georeference import Georeference
from skyloupe.imagery.rendering import Pixels, Rendering

_GDAL_OPTIONS: dict[str, Any] = {
    "GDAL_CACHEMAX": 384 * 2**20,  # bytes; GDAL's default is 5% of the machine's memory
    "GDAL_ERROR_ON_LIBJPEG_WARNING": True,  # or a truncated JPEG reads as grey
    "GDAL_PNG_WHOLE_IMAGE_OPTIM": False,  # that fast reader does not notice truncation
}


class Raster:
    """An open image. Safe to share between threads."""

    def __init__(self, path: str | Path, gsd: float | None = None) -> None:
        """`gsd`, in metres a pixel, is the scale of an image that is not georeferenced."""
        self.path, self._gsd = Path(path), gsd
        if not self.path.is_file():
            cause = "it is a folder" if self.path.is_dir() else "there is no such file"
            raise ImageError(f"Cannot read {path}: {cause}.")
        # One GDAL handle used by two threads at once crashes the process.
        self._lock = threading.RLock()
        with self._gdal(), warnings.catch_warnings():
            warnings.simplefilter("ignore", NotGeoreferencedWarning)
            self._dataset = _open(self.path)
            if not self._dataset.count:
                raise ImageError(f"Cannot read {path}: it has no image bands.")
            self._rendering = Rendering.of(self._dataset)
            self.georeference = Georeference.of(self._dataset)
        self.bounds = Box(0, 0, self._dataset.width, self._dataset.height)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the contents, sidecars included, that survives renaming."""
        digest = xxhash.xxh3_128()
        for name in self._dataset.files:
            with Path(name).open("rb") as file:
                hashlib.file_digest(file, lambda: digest)
        return digest.hexdigest()

    def read(self, box: Box, size: tuple[int, int]) -> Pixels:
        """The pixels of `box`, resampled to `size` (width, height)."""
        box = box.clipped(self.bounds)
        with self._gdal():
            values: NDArray[np.generic] = self._dataset.read(
                self._rendering.bands,
                window=Window(box.x1, box.y1, box.width, box.height),
                out_shape=(len(self._rendering.bands), size[1], size[0]),
                resampling=Resampling.nearest if self._rendering.indexed else Resampling.bilinear,
            )
        return self._rendering.to_rgb(values)

    def view(self, box: Box, longer_side: int) -> Pixels:
        """The pixels of `box` in their true proportions."""
        scale = longer_side / box.longer_side
        return self.read(box, (max(round(box.width * scale), 1), max(round(box.height * scale), 1)))

    def lonlat(self, point: tuple[float, float]) -> tuple[float, float] | None:
        return self.georeference.lonlat(point) if self.georeference else None

    @property
    def unit(self) -> Literal["m", "px"]:
        return "m" if self.georeference or self._gsd else "px"

    @cached_property
    def metres_per_pixel(self) -> float | None:
        """At the centre of the image."""
        if self.unit == "px":
            return None
        corner = self.to_ground(np.add(self.bounds.centre, [(0, 0), (1, 0), (0, 1)]))
        return float(np.sqrt(abs(np.linalg.det(corner[1:] - corner[0]))))

    def to_ground(self, points: NDArray[np.float64]) -> NDArray[np.float64]:
        """Pixels as distances east and south, or else right and down, in `unit`."""
        if not self.georeference:
            return points * (self._gsd or 1)
        return np.stack(self.georeference.ground(points[..., 0], points[..., 1]), axis=-1)

    def close(self) -> None:
        with self._lock:
            self._dataset.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def _gdal(self) -> Iterator[None]:
        try:
            with self._lock, rasterio.Env(**_GDAL_OPTIONS):
                yield
        except RasterioError as error:
            cause = one_line(error.__cause__ or error)
            raise ImageError(f"Cannot read {self.path}: {cause}") from error


def _open(path: Path) -> rasterio.DatasetReader:
    dataset = rasterio.open(path)
    if dataset.driver == "JPEG" and dataset.tags().get("EXIF_Orientation", "1") != "1":
        dataset.close()
        return rasterio.open(path, APPLY_ORIENTATION="YES")
    return dataset
