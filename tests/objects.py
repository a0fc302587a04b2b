"""Made-up detections, for the tests of what is done with them."""

from dataclasses import replace

import numpy as np
from rasterio.transform import from_origin

from skyloupe.core.findings import Census, Finding, Shape
from skyloupe.core.geometry import Box
from skyloupe.core.plan import Plan, Target
from skyloupe.imagery.colour import COLOURS
from skyloupe.imagery.sample import FEATURES
from skyloupe.tools.scene.census import CensusTaker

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
PLANES = [
    replace(FEATURES["airplane"], centre=(x, y), size=(side, side + 8), degrees=degrees)
    for x, y, side, degrees in [
        (130, 140, 80, 20), (448, 130, 80, 200), (700, 224, 110, 75), (224, 448, 84, 300),
        (520, 500, 76, 130), (780, 540, 80, 0),
    ]
]  # fmt: skip


def as_detected(agent, image, objects):
    """Store them as a detector would have, so that questions about them run no model."""
    agent.toolkit.open(image)
    taker = CensusTaker(agent.toolkit, str(image), Plan(intent="count"))
    for name, findings in objects.items():
        taker.keep(Target(name=name), Census(findings=findings, area=taker.area))
