"""From pixels to places on Earth."""

from dataclasses import dataclass
from math import isfinite
from typing import Self

import numpy as np
from affine import Affine
from numpy.typing import NDArray
from pyproj import Geod, Proj, Transformer
from pyproj.exceptions import ProjError
from rasterio import DatasetReader

Point = tuple[float, float]
Numbers = NDArray[np.float64]
_WGS84 = Geod(ellps="WGS84")


@dataclass(frozen=True)
class Georeference:
    pixel_to_map: Affine
    map_to_lonlat: Transformer
    lonlat_to_ground: Proj
    """Onto a plane that touches the Earth at the image's centre, with true north up there."""

    @classmethod
    def of(cls, dataset: DatasetReader) -> Self | None:
        """None when the file does not say where on Earth it is."""
        if not dataset.crs or dataset.transform.is_identity:
            return None
        try:
            to_lonlat = Transformer.from_crs(dataset.crs.to_wkt(), "EPSG:4326", always_xy=True)
        except ProjError:  # a local grid, such as a building site's
            return None
        lon, lat = to_lonlat.transform(*dataset.transform @ (dataset.width / 2, dataset.height / 2))
        if not (isfinite(lon) and abs(lat) <= 90):
            return None
        return cls(
            dataset.transform, to_lonlat, Proj(proj="aeqd", lon_0=lon, lat_0=lat, ellps="WGS84")
        )

    def ground(self, x: Numbers, y: Numbers) -> tuple[Numbers, Numbers]:
        """Metres east and south of the image's centre; true to 0.1% within 500 km of it."""
        on_map = np.reshape(self.pixel_to_map[:6], (2, 3)) @ [x.ravel(), y.ravel(), np.ones(x.size)]
        east, north = self.lonlat_to_ground(*self.map_to_lonlat.transform(*on_map))
        return east.reshape(x.shape), -north.reshape(x.shape)

    def pixels(self, lon: Numbers, lat: Numbers) -> tuple[Numbers, Numbers]:
        x, y = ~self.pixel_to_map @ self.map_to_lonlat.transform(lon, lat, direction="INVERSE")
        return x, y

    def lonlat(self, point: Point) -> Point | None:
        """None for a point off the Earth, such as a corner of a whole-disc image."""
        lon, lat = self.map_to_lonlat.transform(*self.pixel_to_map @ point)
        return ((lon + 180) % 360 - 180, lat) if isfinite(lon) and isfinite(lat) else None

    def course(self, start: Point, end: Point) -> tuple[float, float] | None:
        """The bearing (degrees clockwise from true north) and ground metres between pixels."""
        here, there = self.lonlat(start), self.lonlat(end)
        if not (here and there):
            return None
        bearing, _, metres = _WGS84.inv(*here, *there)
        return bearing, metres
