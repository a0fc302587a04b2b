"""Objects laid out on the ground: their sizes, the gaps between them, and their evidence."""

from collections.abc import Sequence

import numpy as np
import shapely

from skyloupe.core.answer import Evidence
from skyloupe.core.findings import Finding
from skyloupe.core.plan import Measure
from skyloupe.core.rectangles import Numbers
from skyloupe.imagery.raster import Raster


class Layout:
    """In ground metres, east and south; in pixels if the image has no scale, or if asked."""

    def __init__(self, raster: Raster, findings: Sequence[Finding], pixels: bool = False) -> None:
        self._raster, self.findings = raster, findings
        in_pixels = np.reshape([one.corners for one in findings], (-1, 4, 2))
        corners = in_pixels if pixels else raster.to_ground(in_pixels)
        self.outlines = shapely.polygons(corners)
        self.centres: Numbers = corners.mean(1)
        sides = np.diff(corners[:, :3], axis=1)
        lengths = np.linalg.norm(sides, axis=-1)
        self.length: Numbers = lengths.max(1)
        self.width: Numbers = lengths.min(1)
        east, south = sides[np.arange(len(sides)), lengths.argmax(1)].T
        self.heading: Numbers = np.degrees(np.arctan2(east, -south)).round() % 180
        stretch = shapely.area(self.outlines) / shapely.area(shapely.polygons(in_pixels))
        self.area: Numbers = stretch * [f.shape.area if f.shape else f.box.area for f in findings]

    def measure(self, by: Measure, start: Numbers | float = 0) -> Numbers:
        """A distance is from the point `start` to each centre."""
        if by == "distance":
            return np.asarray(np.linalg.norm(self.centres - start, axis=1))
        return {"length": self.length, "width": self.width, "area": self.area}[by]

    def evidence(self, labels: Sequence[str]) -> list[Evidence]:
        raster, listed = self._raster, []
        for n, (label, one) in enumerate(zip(labels, self.findings, strict=True)):
            score, lonlat = round(one.confidence, 3), raster.lonlat(one.box.centre)
            listed.append(
                evidence := Evidence(label=label, score=score, box=one.box, lonlat=lonlat)
            )
            if one.shape:
                evidence.corners = [(round(x, 1), round(y, 1)) for x, y in one.corners]
                evidence.colour, evidence.unit = one.shape.colour, raster.unit
                sizes = (rounded(values[n]) for values in (self.length, self.width, self.area))
                evidence.length, evidence.width, evidence.area = sizes
                evidence.heading = float(self.heading[n])
        return listed


def rounded(size: float) -> float:
    """To three figures, which is more than any outline can vouch for."""
    return float(f"{size:.3g}")
