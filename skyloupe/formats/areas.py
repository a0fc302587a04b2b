"""The polygons that a question is limited to, each with an id that its user knows it by."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely

from skyloupe.core.areas import Area
from skyloupe.core.errors import InputError, one_line
from skyloupe.formats.features import read_features, split_layer
from skyloupe.imagery.raster import Raster

MAX_DRAWN_CORNERS = 1000


def as_drawn(corners: Sequence[Sequence[float]]) -> str:
    """A polygon in pixels as a viewer shows them, written so that it can stand for a file."""
    points = np.array([corner for corner in corners if len(corner) == 2], float)
    if not (3 <= len(points) == len(corners) <= MAX_DRAWN_CORNERS and (abs(points) < 1e9).all()):
        raise InputError(f"An area must have 3 to {MAX_DRAWN_CORNERS} corners, each as x, y.")
    return str(shapely.Polygon(points).wkt)


def is_drawn(source: str) -> bool:
    return source.startswith("POLYGON ((")


def drawn_area(source: str, raster: Raster) -> Area:
    """Only what is in the image counts, as a hand overshoots its edge."""
    whole = shapely.make_valid(shapely.from_wkt(source), method="structure", keep_collapsed=False)
    pixels = (whole & shapely.box(*raster.viewed)).buffer(0)
    if not pixels.area:
        raise InputError("The area that was drawn holds none of the image.")
    scale = np.divide(raster.bounds[2:], raster.viewed[2:])
    return Area(1, shapely.Polygon(), shapely.transform(pixels, lambda points: points * scale))


def read_areas(source: str, raster: Raster) -> list[Area]:
    try:
        if not raster.georeference:
            raise ValueError(f"{raster.name} is not georeferenced, so they cannot be placed on it")
        features = read_features(*split_layer(source))
    except ValueError as error:
        raise InputError(f"Cannot use the areas in {source}: {one_line(error)}") from None
    ids = _ids(features.fields, features.ids)
    return [*map(Area, ids, features.in_lonlat(), features.in_pixels(raster.georeference))]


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
