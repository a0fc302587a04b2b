"""The polygons that a question is limited to, each with an id that its user knows it by."""

import re
from typing import Any

import numpy as np

from skyloupe.core.areas import Area
from skyloupe.core.errors import InputError, one_line
from skyloupe.formats.features import read_features, split_layer
from skyloupe.imagery.raster import Raster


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
