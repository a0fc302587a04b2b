"""Made-up detections, for the tests of what is done with them."""

import numpy as np
from rasterio.transform import from_origin

from skyloupe.core.findings import Finding, Shape
from skyloupe.core.geometry import Box
from skyloupe.imagery.colour import COLOURS

UTM = {"crs": "EPSG:32631", "transform": from_origin(500_000, 300_000, 0.5, 0.5)}


def thing(x, y, length=20, width=8, degrees=0, colour="white", chance=0.95):
    along = np.array([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])
    lines = [
        np.add((x, y), np.outer((-0.5, 0.5), axis * size)).tolist()
        for axis, size in ((along, length), (along[::-1] * (-1, 1), width))
    ]
    colours = {name: float(name == colour) for name in COLOURS}
    shape = Shape(length=lines[0], width=lines[1], area=length * width, colours=colours)
    finding = Finding(box=Box(0, 0, 1, 1), confidence=chance, shape=shape)
    finding.box = Box(*np.min(finding.corners, 0), *np.max(finding.corners, 0)).rounded()
    return finding


HARBOUR = {
    "pier": [thing(200, 200, 200, 10)],
    "boat": [
        thing(150, 175, 20, 8, 90),
        thing(180, 160, 50, 14, 90),
        thing(250, 330, 60, 16, 45, "red"),
        thing(900, 785, 100, 24, 30),
        thing(100, 900, 24, 8, 0, "blue"),
    ],
}
