"""Answers and scenes as GeoJSON, GeoPackage, CSV, COCO or JSON. The file's name picks which."""

import csv
import json
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from shapely.geometry import mapping

from skyloupe.core.answer import Answer, Evidence, Row
from skyloupe.core.errors import InputError, one_line
from skyloupe.core.output import check_output, replacing
from skyloupe.core.scene import Scene
from skyloupe.imagery.raster import Raster

Record = dict[str, Any]
Layer = tuple[list[str], list[Record]]

OBJECT_FIELDS = "id label score colour length width area unit heading lon lat x1 y1 x2 y2".split()
_ROW_FIELDS = "id status value unit low high confidence objects boxes text".split()
_MAPS = ".geojson", ".gpkg"
# Where the locale's delimiter is another, a cell also starts after a semicolon, tab or line end.
_FORMULA = re.compile(r'(^|[;\t\r\n])(?=[\s"]*[-=+@\uff1d\uff0b\uff0d\uff20])')
_DEGREE_PLACES = 8  # a millimetre


def check_export_path(path: Path, raster: Raster, inputs: Sequence[Path] = ()) -> None:
    """Refuse now what would otherwise fail, or do harm, after the search."""
    suffix = path.suffix.lower()
    if suffix not in (*_MAPS, ".csv", ".json"):
        problem = "end its name in .geojson, .gpkg, .csv, .coco.json or .json"
    elif suffix in _MAPS and not raster.georeference:
        problem = f"{raster.name} is not georeferenced; .csv and .coco.json give pixels"
    else:
        check_not_open(path)
        return check_output(path, [*raster.inputs, *inputs])
    raise InputError(f"Cannot export to {path}: {problem}.")


def check_not_open(path: Path) -> None:
    if path.suffix.lower() == ".gpkg" and Path(f"{path}-wal").exists():
        problem = "another program has it open, and its latest changes would be lost"
        raise InputError(f"Cannot export to {path}: {problem}.")


def export(result: Answer | Scene, raster: Raster, path: Path, inputs: Sequence[Path] = ()) -> None:
    """The file appears whole or not at all. A GeoPackage keeps its other layers."""
    check_export_path(path, raster, inputs)
    objects = result.objects if isinstance(result, Scene) else result.evidence
    layers = {"objects": _object_layer(objects, raster)}
    if isinstance(result, Answer) and result.rows is not None:
        rows = _ROW_FIELDS, [*map(_row_record, result.rows)]
        layers = {"area_answers": rows, "area_objects": layers["objects"]}
    first, name = next(iter(layers.values())), path.name.lower()
    with replacing(path) as draft:
        if name.endswith(".gpkg"):
            write_geopackage(layers, draft, path)
        elif name.endswith(".csv"):
            _write_csv(first, draft)
        elif name.endswith(".geojson"):
            draft.write_text(json.dumps(_geojson(first)))
        elif name.endswith("coco.json"):
            draft.write_text(json.dumps(_coco(objects, raster)))
        else:
            draft.write_text(result.model_dump_json(), encoding="utf-8")


def earthly_outlines(raster: Raster, answer: Answer) -> list[str | None]:
    """WKT in WGS 84, where there is any: the image's own, and then each object's."""
    outlines = shapely.box(*raster.bounds), *map(_outline, answer.evidence)
    return [placed.wkt if (placed := _on_earth(one, raster)) else None for one in outlines]


def object_record(number: int, one: Evidence, geometry: shapely.Geometry | None) -> Record:
    lon, lat = one.lonlat or (None, None)
    place = {"lon": lon, "lat": lat, "geometry": geometry}
    return {"id": number} | one.model_dump() | one.box._asdict() | place


def _object_layer(objects: Sequence[Evidence], raster: Raster) -> Layer:
    records = [
        object_record(number, one, _on_earth(_outline(one), raster))
        for number, one in enumerate(objects, 1)
    ]
    return [*OBJECT_FIELDS, *["cell"] * any("cell" in record for record in records)], records


def _row_record(row: Row) -> Record:
    low, high = row.range or (None, None)
    boxes = json.dumps([one.box for one in row.evidence])
    more = {"low": low, "high": high, "objects": len(row.evidence), "boxes": boxes}
    return row.model_dump() | more | {"geometry": shapely.from_wkt(row.wkt)}


def _outline(one: Evidence) -> shapely.Polygon:
    return shapely.Polygon(one.corners) if one.corners else shapely.box(*one.box)


def _on_earth(outline: shapely.Polygon, raster: Raster) -> shapely.Polygon | None:
    corners = [raster.lonlat(corner) for corner in outline.exterior.coords]
    if None in corners:
        return None
    lon, lat = np.array(corners).T
    # An object on the antimeridian stays in one piece, a little past 180 degrees.
    return shapely.Polygon(np.c_[np.unwrap(lon, period=360), lat].round(_DEGREE_PLACES))


def _geojson(layer: Layer) -> Record:
    fields, records = layer
    features = [
        {
            "type": "Feature",
            # RFC 7946 wants outer rings anticlockwise.
            "geometry": mapping(shapely.orient_polygons(one["geometry"]))
            if one["geometry"]
            else None,
            "properties": {field: one[field] for field in fields},
        }
        for one in records
    ]
    return {"type": "FeatureCollection", "features": features}


def write_geopackage(layers: dict[str, Layer], draft: Path, existing: Path) -> None:
    import pyogrio

    if existing.exists():
        shutil.copyfile(existing, draft)
    for name, (fields, records) in layers.items():
        columns, blanks = zip(
            *(_column([one[field] for one in records]) for field in fields), strict=True
        )
        try:
            pyogrio.raw.write(
                str(draft),
                shapely.to_wkb(np.array([one["geometry"] for one in records], dtype=object)),
                columns,
                fields,
                field_mask=blanks,
                layer=name,
                driver="GPKG",
                geometry_type="MultiPolygon",
                promote_to_multi=True,
                crs="EPSG:4326",
            )
        except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
            raise InputError(f"Cannot export to {existing}: {one_line(error)}") from None


def _column(values: list[Any]) -> tuple[Any, Any]:
    """An array of one type, and which of its places are blank."""
    filler = next((value for value in values if value is not None), "")
    filled = [filler if value is None else value for value in values]
    column = np.array(filled, None if values else str)
    blank = np.array([value is None for value in values], dtype=bool)
    return column.astype(object) if column.dtype.kind == "U" else column, blank


def _write_csv(layer: Layer, path: Path) -> None:
    fields, records = layer
    with path.open("w", encoding="utf-8", newline="") as file:
        rows = ([inert(one[field]) for field in fields] for one in records)
        csv.writer(file).writerows([fields, *rows])


def inert(value: object) -> object:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    return _FORMULA.sub(r"\1'", value) if isinstance(value, str) else value


def _coco(objects: Sequence[Evidence], raster: Raster) -> Record:
    categories = {label: n for n, label in enumerate(dict.fromkeys(o.label for o in objects), 1)}
    size = {"width": raster.bounds.width, "height": raster.bounds.height}
    return {
        "info": {"description": "Detected by Skyloupe"},
        "images": [{"id": 1, "file_name": Path(raster.name).name, **size}],
        "categories": [{"id": number, "name": label} for label, number in categories.items()],
        "annotations": [
            {
                "id": number,
                "image_id": 1,
                "category_id": categories[one.label],
                "bbox": [one.box.x1, one.box.y1, one.box.width, one.box.height],
                "segmentation": [shapely.get_coordinates(_outline(one))[:-1].ravel().tolist()],
                "area": _outline(one).area,
                "iscrowd": 0,
                "score": one.score,
            }
            for number, one in enumerate(objects, 1)
        ],
    }
