"""Polygons from GeoJSON, a GeoPackage or a Shapefile, in any CRS."""

import re
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from pyproj import Transformer
from pyproj.exceptions import ProjError

from skyloupe.core.areas import Area
from skyloupe.core.errors import InputError, one_line
from skyloupe.imagery.raster import Raster

MAX_AREAS = 100_000
_SUFFIXES = ".geojson", ".json", ".gpkg", ".shp", ".zip"
_SEGMENTS = 32  # at least this many to a perimeter, as straight edges bend in another CRS


def areas_file(source: str) -> tuple[Path, str | None]:
    """The file and the layer that `parcels.gpkg` or `parcels.gpkg:2024` names."""
    match = re.fullmatch(r"(.+\.(?:gpkg|zip)):(.+)", source, re.IGNORECASE)
    return Path(match[1] if match else source).expanduser(), match[2] if match else None


def read_areas(source: str, raster: Raster) -> list[Area]:
    from pyogrio.errors import DataLayerError, DataSourceError

    try:
        if not raster.georeference:
            raise ValueError(f"{raster.path} is not georeferenced, so they cannot be placed on it")
        crs, ids, shapes = _read(*areas_file(source))
        to_lonlat = Transformer.from_crs(crs, "EPSG:4326", always_xy=True).transform
        lonlat = shapely.transform(shapes, to_lonlat, interleaved=False)
        if not (np.abs(shapely.get_coordinates(lonlat)) <= (360, 90)).all():
            raise ValueError(f"the coordinates do not fit the file's CRS, {crs}")
    except (ValueError, DataSourceError, DataLayerError, ProjError) as error:
        raise InputError(f"Cannot use the areas in {source}: {one_line(error)}") from None
    dense = shapely.segmentize(shapes, np.maximum(shapely.length(shapes) / _SEGMENTS, 1e-9))
    dense = shapely.transform(dense, to_lonlat, interleaved=False)
    pixels = shapely.transform(dense, raster.georeference.pixels, interleaved=False)
    pixels[~np.isfinite(shapely.area(pixels))] = shapely.Polygon()
    return [*map(Area, ids, lonlat, _valid(pixels))]


def _read(path: Path, layer: str | None) -> tuple[str, list[int | str], Any]:
    import pyogrio

    if not path.is_file():
        raise ValueError("there is no such file")
    if path.suffix.lower() not in _SUFFIXES:
        raise ValueError("give a GeoJSON, GeoPackage or Shapefile")
    layers = [name for name, kind in pyogrio.list_layers(path) if kind]
    if len(layers) > 1 and not layer:
        raise ValueError(
            f"name one of its layers ({', '.join(layers)}), as in {path.name}:{layers[0]}"
        )
    meta, numbers, wkb, columns = pyogrio.raw.read(
        path,
        layer or next(iter(layers), None),
        force_2d=True,
        max_features=MAX_AREAS + 1,
        return_fids=True,
    )
    if len(numbers) > MAX_AREAS:
        raise ValueError(f"there are more than {MAX_AREAS:,} features, which is the limit")
    shapes = shapely.from_wkb([] if wkb is None else wkb, on_invalid="fix")
    shapes[shapely.is_missing(shapes)] = shapely.Polygon()
    if (others := np.flatnonzero(shapely.get_dimensions(shapes) < 2)).size:
        raise ValueError(
            f"feature {numbers[others[0]]} is a {shapes[others[0]].geom_type}, not a polygon"
        )
    if shapely.is_empty(shapes).all():
        raise ValueError("it holds no polygon")
    if not meta["crs"]:
        raise ValueError("it does not say which CRS it is in; a Shapefile needs its .prj file")
    return meta["crs"], _ids(dict(zip(meta["fields"], columns, strict=True)), numbers), shapes


def _ids(fields: dict[str, Any], numbers: Any) -> list[int | str]:
    """A field called `id`; else a full, unique one such as `parcel_id` or `name`; else the FID."""
    for pattern in ("id", ".*id|apn|pin|.*_no|.*code|ref", ".*name"):
        for name, column in fields.items():
            values = [_plain(value) for value in column.tolist()]
            usable = None not in values and (pattern == "id" or len({*values}) == len(values))
            if re.fullmatch(pattern, name, re.IGNORECASE) and usable:
                return [value for value in values if value is not None]
    return [int(number) for number in numbers]


def _plain(value: object) -> int | str | None:
    if isinstance(value, float):
        return None if np.isnan(value) else int(value) if value.is_integer() else str(value)
    return value if isinstance(value, int | None) else str(value)


_valid = partial(shapely.make_valid, method="structure", keep_collapsed=False)
