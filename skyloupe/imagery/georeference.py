"""From pixels to places on Earth."""

from dataclasses import dataclass
from math import isfinite
from typing import Self

from affine import Affine
from pyproj import Geod, Transformer
from pyproj.exceptions import ProjError
from rasterio import DatasetReader

Point = tuple[float, float]
_WGS84 = Geod(ellps="WGS84")


@dataclass(frozen=True)
class Georeference:
    pixel_to_map: Affine
    map_to_lonlat: Transformer

    @classmethod
    def of(cls, dataset: DatasetReader) -> Self | None:
        """None when the file does not say where on Earth it is."""
        if not dataset.crs or dataset.transform.is_identity:
            return None
        try:
            to_lonlat = Transformer.from_crs(dataset.crs.to_wkt(), "EPSG:4326", always_xy=True)
        except ProjError:  # a local grid, such as a building site's
            return None
        return cls(dataset.transform, to_lonlat)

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
