"""Polygons and their fields from GeoJSON, a GeoPackage or a Shapefile, in any CRS."""

import json
import re
import zipfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from pyproj import Transformer
from pyproj.exceptions import ProjError

from skyloupe.imagery.georeference import Georeference

MAX_FEATURES, MAX_VERTICES, MAX_JSON_BYTES = 100_000, 10_000_000, 500 * 10**6
# GDAL goes by contents, and would follow a VRT under any name to other files and URLs.
_SIGNATURES = {".gpkg": b"SQLite format 3\0", ".shp": b"\0\0'\n"}
_SEGMENTS = 32  # at least this many to a perimeter, as straight edges bend in another CRS


@dataclass(frozen=True)
class Features:
    ids: list[int]
    fields: dict[str, Any]
    shapes: Any
    """In the file's own CRS."""
    to_lonlat: Transformer

    def in_lonlat(self, shapes: Any = None) -> Any:
        shapes = self.shapes if shapes is None else shapes
        return shapely.transform(shapes, self.to_lonlat.transform, interleaved=False)

    def in_pixels(self, place: Georeference) -> Any:
        steps = np.maximum(shapely.length(self.shapes) / _SEGMENTS, 1e-9)
        dense = self.in_lonlat(shapely.segmentize(self.shapes, steps))
        pixels = shapely.transform(dense, place.to_pixels, interleaved=False)
        pixels[~np.isfinite(shapely.area(pixels))] = shapely.Polygon()
        return shapely.make_valid(pixels, method="structure", keep_collapsed=False)


def split_layer(source: str) -> tuple[Path, str | None]:
    """The file and the layer that `parcels.gpkg` or `parcels.gpkg:2024` names."""
    match = re.fullmatch(r"(.+\.(?:gpkg|zip)):(.+)", source, re.IGNORECASE)
    return Path(match[1] if match else source).expanduser(), match[2] if match else None


def read_features(path: Path, layer: str | None) -> Features:
    """Raises `ValueError`, with the cause in words."""
    from pyogrio.errors import DataLayerError, DataSourceError

    try:
        features = _read(path, layer)
    except (
        RecursionError,
        zipfile.BadZipFile,
        DataSourceError,
        DataLayerError,
        ProjError,
    ) as error:
        raise ValueError(error) from None
    if not (np.abs(shapely.get_coordinates(features.in_lonlat())) <= (360, 90)).all():
        raise ValueError("the coordinates do not fit the file's CRS")
    return features


def _read(path: Path, layer: str | None) -> Features:
    import pyogrio

    if not path.is_file():
        raise ValueError("there is no such file")
    name = _checked_name(path, layer)
    layers = [one for one, kind in pyogrio.list_layers(name) if kind]
    meta, numbers, wkb, columns = pyogrio.raw.read(
        name,
        _chosen(layers, layer, path),
        force_2d=True,
        max_features=MAX_FEATURES + 1,
        return_fids=True,
    )
    if len(numbers) > MAX_FEATURES:
        raise ValueError(f"there are more than {MAX_FEATURES:,} features, which is the limit")
    shapes = shapely.from_wkb([] if wkb is None else wkb, on_invalid="fix")
    shapes[shapely.is_missing(shapes)] = shapely.Polygon()
    if shapely.get_num_coordinates(shapes).sum() > MAX_VERTICES:
        raise ValueError(f"they have more than {MAX_VERTICES:,} vertices, which is the limit")
    if (others := np.flatnonzero(shapely.get_dimensions(shapes) < 2)).size:
        raise ValueError(
            f"feature {numbers[others[0]]} is a {shapes[others[0]].geom_type}, not a polygon"
        )
    if shapely.is_empty(shapes).all():
        raise ValueError("it holds no polygon")
    if not meta["crs"]:
        raise ValueError("it does not say which CRS it is in; a Shapefile needs its .prj file")
    fields = dict(zip(meta["fields"], columns, strict=True))
    to_lonlat = Transformer.from_crs(meta["crs"], "EPSG:4326", always_xy=True)
    return Features(numbers.tolist(), fields, shapes, to_lonlat)


def _checked_name(path: Path, layer: str | None) -> str:
    """A name under which GDAL reads the file as what its suffix says, or not at all."""
    suffix = path.suffix.lower()
    if suffix in (".geojson", ".json"):
        if path.stat().st_size > MAX_JSON_BYTES:
            raise ValueError(f"it is over {MAX_JSON_BYTES // 10**6} MB, the limit for GeoJSON")
        json.loads(path.read_text("utf-8-sig", "replace"), object_pairs_hook=_refuse_links)
        return f"GeoJSON:{path.absolute()}"
    if suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            members = {
                member.stem: member
                for member in map(partial(zipfile.Path, archive), archive.namelist())
                if member.suffix.lower() in _SIGNATURES and not member.name.startswith(".")
            }
            member = members[_chosen([*members], layer, path)]
            _check_signature(member)
        return f"/vsizip/{{{path.absolute()}}}/{member.at}"
    if suffix not in _SIGNATURES:
        raise ValueError("give a GeoJSON, GeoPackage or Shapefile")
    _check_signature(path)
    return str(path.absolute())


def _check_signature(path: Path | zipfile.Path) -> None:
    with path.open("rb") as file:
        if not file.read(16).startswith(_SIGNATURES[path.suffix.lower()]):
            raise ValueError(f"{path.name} is not the kind of file that its name says")


def _chosen(layers: list[str], layer: str | None, path: Path) -> str:
    if not layers:
        raise ValueError("it holds no polygon")
    if layer in layers or (not layer and len(layers) == 1):
        return layer or layers[0]
    raise ValueError(f"name one of its layers ({', '.join(layers)}), as in {path.name}:{layers[0]}")


def _refuse_links(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """GDAL fetches a CRS that is given as a link. Keeps only the types, to save memory."""
    for key, value in pairs:
        if key.lower() == "crs" and isinstance(value, dict) and value.get("linked"):
            raise ValueError("its CRS is a link; give it by name, or save it in WGS 84")
    kinds = (str(value).lower() for key, value in pairs if key.lower() == "type")
    return {"linked": any(kind.startswith(("link", "url")) for kind in kinds)}
