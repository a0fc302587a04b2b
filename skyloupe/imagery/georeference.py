"""From pixels to places on Earth: by a transform, by RPCs, or through control points."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from math import isfinite
from typing import Any, Self

import numpy as np
from pyproj import CRS, Geod, Proj, Transformer
from pyproj.exceptions import CRSError, ProjError
from rasterio import DatasetReader
from rasterio.transform import RPCTransformer

from skyloupe.core.errors import InputError
from skyloupe.core.rectangles import Numbers
from skyloupe.imagery.source import Source

Point = tuple[float, float]
Mapping = Callable[[Any, Any], tuple[Any, Any]]
"""Takes and gives two numbers, or two arrays of them."""

_WGS84 = Geod(ellps="WGS84")
_RPC_GRID = 15  # points a side; a spline through them is well within a pixel of the RPCs
_CLICK_ERROR = 3  # pixels; a spline would bend the image to fit such slips
_MAX_CONTROL_POINTS = 1000  # a spline's cost grows with their cube


@dataclass(frozen=True)
class Georeference:
    to_lonlat: Mapping
    to_pixels: Mapping
    lonlat_to_ground: Proj
    """Onto a plane that touches the Earth at the image's centre, with true north up there."""
    basis: str
    """What places the image, in words."""
    caveat: str | None = None

    @classmethod
    def of(cls, source: Source, setting: str | None = None) -> Self | None:
        """None when the file does not say where on Earth it is. `setting` is a spare CRS."""
        try:
            crs = CRS(setting) if setting else None
        except CRSError:
            raise InputError("Bad setting 'crs': give one such as EPSG:32631.") from None
        with source.opened() as dataset:
            points, points_crs = dataset.gcps
            try:
                if not dataset.transform.is_identity and (known := _crs(dataset.crs, source, crs)):
                    return cls._by_transform(dataset, known)
                if dataset.rpcs:
                    return cls._by_rpcs(dataset)
                if len(points) >= 3 and (known := _crs(points_crs, source, crs)):
                    x, y, *on_map = np.array([(p.col, p.row, p.x, p.y) for p in points]).T
                    caveat = "Places are interpolated between control points, so they are rough."
                    lonlat = _transformer(known).transform(*on_map)
                    return cls._through(
                        x, y, *lonlat, f"{len(points)} control points", caveat, _CLICK_ERROR
                    )
            except (ProjError, ValueError):  # a building site's own grid; points all in a line
                pass
        return None

    @classmethod
    def _by_transform(cls, dataset: DatasetReader, crs: CRS) -> Self | None:
        forward, affine = _transformer(crs).transform, dataset.transform
        middle = affine @ (dataset.width / 2, dataset.height / 2)
        lon, lat = forward(*middle)
        if not (affine.determinant and isfinite(lon) and abs(lat) <= 90):
            return None

        def to_pixels(lons: Any, lats: Any) -> tuple[Any, Any]:
            x, y = forward(lons, lats, direction="INVERSE")
            # Some grids run from 0 to 360 degrees.
            x = (x - middle[0] + 180) % 360 + middle[0] - 180 if crs.is_geographic else x
            column, row = ~affine @ (x, y)
            return column, row

        return cls(lambda x, y: forward(*affine @ (x, y)), to_pixels, _plane(lon, lat), crs.name)

    @classmethod
    def _by_rpcs(cls, dataset: DatasetReader) -> Self:
        heights = [point.z for point in dataset.gcps[0] if point.z]
        height = float(np.median(heights)) if heights else dataset.rpcs.height_off
        steps = np.linspace((0, 0), (dataset.width, dataset.height), _RPC_GRID).T
        x, y = (axis.ravel() for axis in np.meshgrid(*steps))
        with RPCTransformer(dataset.rpcs, RPC_PIXEL_ERROR_THRESHOLD=0.01) as model:
            lon, lat = model.xy(y, x, np.full(x.size, height), offset="ul")
        caveat = f"Places come from RPCs, for flat ground {height:.0f} m up; hills shift them."
        return cls._through(x, y, lon, lat, "RPCs", caveat, slack=0.1)

    @classmethod
    def _through(
        cls,
        x: Numbers,
        y: Numbers,
        lon: Numbers,
        lat: Numbers,
        basis: str,
        caveat: str,
        slack: float,
    ) -> Self:
        """An affine fit if that is within `slack` pixels, and else thin-plate splines.

        Both are made on a plane, which has no trouble with a pole or the antimeridian.
        """
        known = np.column_stack([x, y, lon, lat])
        known = known[np.isfinite(known).all(1) & (np.abs(lat) <= 90)]
        known = known[np.unique(known[:, :2], axis=0, return_index=True)[1]]
        known = known[np.random.default_rng(0).permutation(len(known))[:_MAX_CONTROL_POINTS]]
        middle = known[np.linalg.norm(known[:, :2] - known[:, :2].mean(0), axis=1).argmin()]
        plane = _plane(*middle[2:])
        pixels, ground = known[:, :2], np.column_stack(plane(*known[:, 2:].T))
        forward, backward = _flat(pixels, ground), _flat(ground, pixels)
        misfit = np.sqrt(np.mean((np.column_stack(backward(*ground.T)) - pixels) ** 2))
        if misfit > slack:
            forward, backward = _spline(pixels, ground), _spline(ground, pixels)
        return cls(
            lambda x, y: plane(*forward(x, y), inverse=True),
            lambda lon, lat: backward(*plane(lon, lat)),
            plane,
            basis,
            caveat,
        )

    def scaled(self, across: float, down: float) -> Self:
        """For the same image with so many times as many pixels each way."""

        def to_pixels(lon: Any, lat: Any) -> tuple[Any, Any]:
            x, y = self.to_pixels(lon, lat)
            return x * across, y * down

        return replace(
            self, to_lonlat=lambda x, y: self.to_lonlat(x / across, y / down), to_pixels=to_pixels
        )

    def ground(self, x: Numbers, y: Numbers) -> tuple[Numbers, Numbers]:
        """Metres east and south of the image's centre; true to 0.1% within 500 km of it."""
        east, north = self.lonlat_to_ground(*self.to_lonlat(x.ravel(), y.ravel()))
        return np.reshape(east, x.shape), -np.reshape(north, x.shape)

    def lonlat(self, point: Point) -> Point | None:
        """None for a point off the Earth, such as a corner of a whole-disc image."""
        lon, lat = map(float, self.to_lonlat(*point))
        return ((lon + 180) % 360 - 180, lat) if isfinite(lon) and isfinite(lat) else None

    def course(self, start: Point, end: Point) -> tuple[float, float] | None:
        """The bearing (degrees clockwise from true north) and ground metres between pixels."""
        here, there = self.lonlat(start), self.lonlat(end)
        if not (here and there):
            return None
        bearing, _, metres = _WGS84.inv(*here, *there)
        return bearing, metres


def _crs(own: Any, source: Source, setting: CRS | None) -> CRS | None:
    """The file's own, or that of its .prj, which GDAL reads for few formats, or the one set."""
    if own and not (crs := CRS(own.to_wkt())).is_engineering:
        return crs
    if prj := source.file.sidecar(".prj"):
        with suppress(CRSError):  # such as Arc/Info's; answers then say that `crs` is needed
            return CRS(prj.read_text("utf-8-sig", "replace").strip())
    return setting


def _transformer(crs: CRS) -> Transformer:
    return Transformer.from_crs(crs, "EPSG:4326", always_xy=True)


def _plane(lon: float, lat: float) -> Proj:
    return Proj(proj="aeqd", lon_0=lon, lat_0=lat, ellps="WGS84")


def _flat(known: Numbers, values: Numbers) -> Mapping:
    matrix, _, rank, _ = np.linalg.lstsq(np.column_stack([known, np.ones(len(known))]), values)
    if rank < 3:
        raise ValueError("the points are in a line")
    return _pointwise(lambda points: points @ matrix[:2] + matrix[2])


def _spline(known: Numbers, values: Numbers) -> Mapping:
    from scipy.interpolate import RBFInterpolator

    return _pointwise(RBFInterpolator(known, values, kernel="thin_plate_spline"))


def _pointwise(convert: Callable[[Numbers], Numbers]) -> Mapping:
    def at(x: Any, y: Any) -> tuple[Any, Any]:
        first, second = convert(np.column_stack([np.ravel(x), np.ravel(y)])).T
        return first.reshape(np.shape(x))[()], second.reshape(np.shape(x))[()]

    return at
