"""The polygons that limit a question."""

from dataclasses import dataclass

import shapely


@dataclass(frozen=True)
class Area:
    id: int | str
    lonlat: shapely.Geometry
    pixels: shapely.Geometry
    """Empty if the feature has no shape, or none that the image's map projection can show."""
