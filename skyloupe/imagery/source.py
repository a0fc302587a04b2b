"""An image file's own values, read by window."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from math import ceil, sqrt
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from PIL.ExifTags import Base as Tag
from PIL.PngImagePlugin import PngImageFile
from PIL.WebPImagePlugin import WebPImageFile
from rasterio import DatasetReader
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.windows import Window

from skyloupe.core.errors import ImageError
from skyloupe.core.progress import report
from skyloupe.imagery.fence import Fence
from skyloupe.imagery.files import File, locate
from skyloupe.imagery.opening import STRICT_JPEG, gdal, open_image

Values = NDArray[Any]
Mask = NDArray[np.bool_]

BLOCK = 256
_TILED_CHUNK = 8 * BLOCK
_VALUES_AT_ONCE = 2**23  # so that what one read decodes stays in GDAL's cache until it is used
_SAMPLED_PIXELS = 10**6


class Source:
    """Safe to share between threads."""

    def __init__(self, image: str | Path, fence: Fence | None = None) -> None:
        self.file = locate(image, fence)
        self._lock = threading.RLock()
        dataset, members, self.pages, has_end_marker = open_image(self.file)
        self._is_whole_jpeg = has_end_marker and dataset.driver == "JPEG"
        self._dataset: DatasetReader | None = dataset
        self.files: list[File] = [self.file, *members]
        with self.opened():
            self.width: int = dataset.width
            self.height: int = dataset.height
            rows, columns = dataset.block_shapes[0]
            self._in_tiles = dataset.driver != "VRT" and columns < self.width and rows > 1
            self.seeks: bool = self._in_tiles and dataset.driver == "GTiff"
            """Whether any window is quick to read."""
            self.by_range = bool(not self.file.path and self.seeks and dataset.overviews(1))
            """Whether it is a COG on a server, of which only what is needed is fetched."""
            self.has_map_coordinates = bool(not dataset.transform.is_identity or dataset.gcps[0])
            self.has_mask: bool = dataset.mask_flag_enums[0] == [MaskFlags.per_dataset]
            self.lacks_last_band = self._lacks_last_band(dataset)
            if dataset.driver == "GTiff" and rows > 1:  # one huge strip shows as single rows
                # What a broken download lacks is its end.
                self.read([dataset.count], Window(self.width - 1, self.height - 1, 1, 1))

    def _lacks_last_band(self, dataset: DatasetReader) -> bool:
        """Whether raw bands, stored one after another, end in zeros where the first goes on."""
        is_raw = dataset.driver in ("GTiff", "NITF", "HFA") and not dataset.compression
        if not is_raw or dataset.colorinterp[-1] == ColorInterp.alpha:
            return False
        end = Window(max(self.width - BLOCK, 0), self.height - 1, min(self.width, BLOCK), 1)
        first, last = self.read([1, dataset.count], end)[0]
        return bool(first.all() and not last.any())

    @contextmanager
    def opened(self) -> Iterator[DatasetReader]:
        # One GDAL handle used by two threads at once crashes the process.
        with self._lock, gdal(self.file):
            self._dataset = self._dataset or open_image(self.file)[0]
            yield self._dataset

    def close(self) -> None:
        """Free the decoder's memory. The file is opened again if it is needed."""
        with self._lock:
            if self._dataset:
                self._dataset = self._dataset.close()

    @property
    def files_and_sidecars(self) -> list[File]:
        return [one for file in self.files for one in (file, *file.sidecars)]

    def has_changed(self) -> bool:
        try:
            return any(locate(one.address, self.file.fence) != one for one in self.files)
        except ImageError:  # opening it afresh gives the cause, under the caller's name for it
            return True

    def check_intact(self) -> None:
        """Pixels read after a change must not be stored as those of the file before it."""
        if not all(one.is_intact() for one in self.files):
            raise self.file.error("it changed while it was being read")

    def chunks(self) -> list[Window]:
        """The whole image in whole blocks, in an order that decodes each pixel once."""
        if self._is_whole_jpeg:
            try:
                self.read([1], Window(0, 0, 1, 1))
            except ImageError:  # libjpeg warns alike of lost pixels and of a header's stray bytes
                self.file.gdal_options[STRICT_JPEG] = False
                self.close()
        size = (_TILED_CHUNK, _TILED_CHUNK) if self._in_tiles else (self.width, BLOCK)
        return windows(self.width, self.height, *size)

    def strips(self, window: Window, bands: int) -> list[Window]:
        """A window in parts that are small enough to read at once."""
        rows = max(_VALUES_AT_ONCE // (window.width * bands), 1)
        return [
            Window(window.col_off, window.row_off + part.row_off, window.width, part.height)
            for part in windows(window.width, window.height, window.width, rows)
        ]

    def read(self, bands: Sequence[int], window: Window, shrink: int = 1) -> tuple[Values, Mask]:
        """Bands x rows x columns, and which pixels the file's mask band lets through."""
        shape = ceil(window.height / shrink), ceil(window.width / shrink)
        with self.opened() as dataset:
            # One by one, as a VRT's bands may differ in type.
            if len({dataset.dtypes[band - 1] for band in bands}) > 1:
                values = np.stack([dataset.read(n, window=window, out_shape=shape) for n in bands])
            else:
                values = dataset.read([*bands], window=window, out_shape=(len(bands), *shape))
            if not self.has_mask:
                return values, np.ones(shape, bool)
            return values, dataset.read_masks(1, window=window, out_shape=shape) > 0

    def sample(self, bands: Sequence[int]) -> tuple[Values, Mask]:
        """As `read`, for a million pixels evenly spread, all in one row."""
        step = ceil(sqrt(self.width * self.height / _SAMPLED_PIXELS))
        if self.by_range:
            values, unmasked = self.read(bands, Window(0, 0, self.width, self.height), 2 * step)
            return values.reshape(len(bands), 1, -1), unmasked.reshape(1, -1)
        parts, chunks = [], self.chunks()
        for done, chunk in enumerate(chunks):
            report("Sampling the image", done, len(chunks))
            for strip in self.strips(chunk, len(bands)):
                values, unmasked = self.read(bands, strip)
                at = np.s_[..., -strip.row_off % step :: step, -strip.col_off % step :: step]
                parts.append((values[at].reshape(len(bands), -1).copy(), unmasked[at].flatten()))
        self.check_intact()
        values, unmasked = (np.concatenate(part, axis=-1) for part in zip(*parts, strict=True))
        return values[:, None], unmasked[None]

    def orientation(self) -> int:
        """EXIF's, from 1 to 8. A map is never turned: it places the pixels as stored."""
        with self.opened() as dataset:
            if self.has_map_coordinates or dataset.rpcs:
                return 1
            driver = dataset.driver
            found = dataset.tags().get("EXIF_Orientation", "1")
        headers = {"PNG": PngImageFile, "WEBP": WebPImageFile}
        if driver in ("GTiff", *headers) and self.file.path:  # GDAL gives only a JPEG's
            exif = Image.Exif()
            with suppress(Exception), self.file.path.open("rb") as stream:  # as viewers do
                if driver in headers:  # Image.open refuses large ones, and getexif decodes them
                    exif.load(headers[driver](stream).info.get("exif", b""))
                else:
                    exif.load_from_fp(stream)
                found = str(exif.get(Tag.Orientation))
        return int(found) if found in {*"12345678"} else 1


def windows(width: int, height: int, across: int, down: int) -> list[Window]:
    return [
        Window(x, y, min(across, width - x), min(down, height - y))
        for y in range(0, height, down)
        for x in range(0, width, across)
    ]
