"""A drawn scene for the demo and the tests. It is no photograph: never measure accuracy on it."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import rasterio
from PIL import Image, ImageDraw, ImageFilter
from rasterio.transform import from_origin

from skyloupe.core.geometry import Box

WIDTH, HEIGHT, METRES_PER_PIXEL = 4096, 3072, 0.5
# In the Gulf of Guinea, so that it passes for nowhere.
_CRS, _ORIGIN = "EPSG:32631", (500_000, 300_000)
_OVERSAMPLE = 3
_SHORE_X = 2900

Pen = ImageDraw.ImageDraw
Painter = Callable[[Pen, float, float], None]


def _airplane(pen: Pen, w: float, h: float) -> None:
    def mirrored(points: list[tuple[float, float]], colour: str) -> None:
        for side in (-1, 1):
            pen.polygon([((0.5 + side * x) * w, y * h) for x, y in points], colour)

    mirrored([(0, 0.33), (0.48, 0.59), (0.48, 0.63), (0.16, 0.54), (0, 0.54)], "#d9dde2")
    mirrored([(0, 0.85), (0.18, 0.96), (0.18, 0.995), (0, 0.96)], "#d9dde2")
    mirrored([(0.14, 0.34), (0.185, 0.34), (0.18, 0.44), (0.145, 0.44)], "#aab2bc")
    mirrored([(0, 0), (0.025, 0.02), (0.047, 0.1), (0.047, 0.78), (0.012, 1), (0, 1)], "#fbfbfb")
    mirrored([(0, 0.04), (0.025, 0.055), (0.025, 0.07), (0, 0.055)], "#222a33")


def _ship(pen: Pen, w: float, h: float) -> None:
    hull = [(0.5, 0), (0.85, 0.06), (1, 0.15), (1, 0.97), (0.85, 1)]
    pen.polygon([(x * w, y * h) for x, y in hull + [(1 - x, y) for x, y in hull[::-1]]], "#a8322a")
    for top in np.arange(0.15, 0.75, 0.125):
        pen.rectangle((0.2 * w, top * h, 0.8 * w, (top + 0.1) * h), "#b9463a", "#5d1d19", 4)
    pen.rectangle((0.06 * w, 0.82 * h, 0.94 * w, 0.88 * h), "#f1f1ee")
    pen.rectangle((0.38 * w, 0.89 * h, 0.62 * w, 0.94 * h), "#30343a")


def _tennis_courts(pen: Pen, w: float, h: float) -> None:
    pen.rectangle((0, 0, w, h), "#4f8560", "#2c3a30", 4)
    for left in np.arange(0.05, 0.9, 0.24):
        x1, y1, x2, y2 = court = Box(left * w, 0.14 * h, (left + 0.18) * w, 0.86 * h)
        pen.rectangle(court, "#35609f", "white", 3)
        pen.rectangle(court.part(Box(0.125, 0, 0.875, 1)), None, "white", 3)
        pen.rectangle(court.part(Box(0.125, 0.23, 0.875, 0.77)), None, "white", 3)
        pen.line(court.part(Box(0.5, 0.23, 0.5, 0.77)), "white", 3)
        pen.line((x1 - 6, (y1 + y2) / 2, x2 + 6, (y1 + y2) / 2), "#22262b", 4)


def _running_track(pen: Pen, w: float, h: float) -> None:
    track = Box(0, 0, w, h)
    pen.rounded_rectangle(track, h / 2, "#b0503f")
    for inset in np.linspace(0.02, 0.13, 6) * h:
        pen.rounded_rectangle(track.grown(-inset), h / 2 - inset, None, "#e4c8bd", 2)
    pen.rounded_rectangle(track.grown(-0.14 * h), 0.36 * h, "#4d8440")
    pen.rectangle(track.part(Box(0.22, 0.21, 0.78, 0.79)), None, "#e8efe4", 3)
    pen.line(track.part(Box(0.5, 0.21, 0.5, 0.79)), "#e8efe4", 3)
    pen.circle((w / 2, h / 2), 0.09 * h, None, "#e8efe4", 3)


def _calibration_target(pen: Pen, w: float, h: float) -> None:
    pen.rectangle((0, 0, w, h), "#ecebe4")
    for start in range(0, 360, 30):
        pen.pieslice((0.04 * w, 0.04 * h, 0.96 * w, 0.96 * h), start, start + 15, "#1c1c1f")


@dataclass(frozen=True)
class Feature:
    paint: Painter
    centre: tuple[int, int]
    size: tuple[int, int]
    degrees: float = 0

    def picture(self) -> Image.Image:
        large = Image.new("RGBA", (self.size[0] * _OVERSAMPLE, self.size[1] * _OVERSAMPLE))
        self.paint(ImageDraw.Draw(large), *large.size)
        return large.rotate(self.degrees, Image.Resampling.BICUBIC, True).reduce(_OVERSAMPLE)

    @property
    def box(self) -> Box:
        (x, y), (width, height) = self.centre, self.picture().size
        return Box(x - width / 2, y - height / 2, x + width / 2, y + height / 2).rounded()


FEATURES = {
    "airplane": Feature(_airplane, (760, 640), (110, 120), 25),
    "ship": Feature(_ship, (3560, 2300), (52, 300), -35),
    "tennis courts": Feature(_tennis_courts, (2240, 2560), (200, 96)),
    "running track": Feature(_running_track, (700, 2480), (350, 190)),
    "calibration target": Feature(_calibration_target, (2380, 700), (110, 110), 10),
}


def write_scene(path: Path) -> None:
    """Write the scene as a tiled, georeferenced GeoTIFF. It is the same every time."""
    chance = random.Random(0)
    scene = ground((WIDTH, HEIGHT), 0)
    pen = ImageDraw.Draw(scene)
    shore = [(_SHORE_X + 110 * np.sin(y / 330), y) for y in range(0, HEIGHT + 32, 32)]
    pen.polygon([*shore, (WIDTH, HEIGHT), (WIDTH, 0)], "#24485f")
    pen.line(shore, "#cdbf9c", 34)
    pen.rectangle((140, 250, 2000, 340), "#55585c")
    pen.rectangle((520, 340, 1100, 820), "#8a8b89")
    for x in range(200, 1940, 90):
        pen.line((x, 295, x + 45, 295), "#e8e8e8", 3)
    _town(pen, chance)
    for feature in FEATURES.values():
        _stamp(scene, feature)

    profile = {"width": WIDTH, "height": HEIGHT, "count": 3, "dtype": "uint8", "crs": _CRS}
    transform = from_origin(*_ORIGIN, METRES_PER_PIXEL, METRES_PER_PIXEL)
    with rasterio.open(path, "w", "GTiff", transform=transform, tiled=True, **profile) as file:
        file.write(np.asarray(scene.filter(ImageFilter.GaussianBlur(0.5))).transpose(2, 0, 1))


def write_examples(folder: Path, name: str = "calibration target") -> None:
    """Write five small pictures of one of the `FEATURES`, each turned another way."""
    folder.mkdir(parents=True, exist_ok=True)
    feature = FEATURES[name]
    side = int(max(feature.size) * 1.6)
    for number in range(5):
        picture = ground((side, side), number + 1)
        _stamp(picture, Feature(feature.paint, (side // 2, side // 2), feature.size, 37 * number))
        picture.save(folder / f"{number}.png")


def ground(size: tuple[int, int], seed: int) -> Image.Image:
    noise = np.random.default_rng(seed)
    shade = np.zeros(size[::-1], dtype=np.float32)
    for cell, strength in ((240, 7), (30, 4), (3, 3)):
        coarse = noise.normal(0, strength, (size[1] // cell + 2, size[0] // cell + 2))
        shade += Image.fromarray(coarse.astype(np.float32)).resize(size)
    return Image.fromarray(
        (shade[..., None] + np.array([104, 122, 78], np.float32)).astype(np.uint8)
    )


def _town(pen: Pen, chance: random.Random) -> None:
    for y in range(1200, 2101, 180):
        pen.line((0, y, 2700, y), "#66686b", 20)
        for x in range(40, 2640, 58):
            for top in (y - 62, y + 26):
                roof = chance.choice(["#9b6b55", "#7d7f84", "#a89c8c", "#64605e"])
                house = Box(x, top, x + chance.randint(30, 44), top + chance.randint(26, 36))
                pen.rectangle([edge + 4 for edge in house], "#39432f")
                pen.rectangle(house, roof)
                pen.line(house.part(Box(0, 0.5, 1, 0.5)), "#4b4642")
    for x in (20, 890, 1760, 2700):
        pen.line((x, 1200, x, 2100), "#66686b", 20)
    for _ in range(1500):
        x, y = chance.randint(0, 2700), chance.randrange(1290, 2200, 180) + chance.randint(-20, 20)
        pen.circle((x, y), chance.randint(6, 13), chance.choice(["#33512d", "#3f6034", "#2b4527"]))


def _stamp(ground: Image.Image, feature: Feature) -> None:
    picture, (left, top) = feature.picture(), map(int, feature.box[:2])
    shadow = picture.getchannel("A").point(lambda alpha: alpha // 2)
    ground.paste("black", (left + 3, top + 3), shadow)
    ground.paste(picture, (left, top), picture)
