"""The polygons that limit a question."""

from dataclasses import dataclass
from functools import cached_property

import shapely


@dataclass(frozen=True)
class Area:
    id: int | str
    lonlat: shapely.Geometry
    pixels: shapely.Geometry
    """Empty if the feature has no shape, or none that the image's map projection can show."""


class Areas(list[Area]):
    @cached_property
    def union(self) -> shapely.Geometry | None:
        """In pixels. None if there are no areas."""
        return shapely.union_all([one.pixels for one in self]) if self else None
