"""DOTA, YOLO and Pascal VOC: a file of labels for each image."""

import re
from functools import lru_cache
from math import radians
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import yaml

from skyloupe.formats.labels.finder import Finder
from skyloupe.formats.labels.records import Label, LabelledImage, blaming, read_text
from skyloupe.imagery.raster import viewed_size

_NAME_FILES = (
    "classes.txt",
    "obj.names",
    "classes.names",
    "_darknet.labels",
    "labelmap.txt",
    "_classes.csv",
)
_NUMBER = re.compile(r"[-+]?[\d.]+(e[-+]?\d+)?", re.IGNORECASE)
_ROUNDING = 1.05  # YOLO's fractions may pass the edge a little


class ClassNames:
    """The names of numbered classes, from data.yaml or classes.txt in a folder or above it."""

    def __init__(self, label: str | None, given: dict[int, str]) -> None:
        self.label, self._given, self._cached = label, given, lru_cache(None)(_names_near)

    def near(self, path: Path) -> dict[int, str]:
        return self._given or self._cached(path.absolute().parent)

    def of(self, number: int, path: Path) -> str:
        if name := self.near(path).get(number) or self.label:
            return name
        raise ValueError(f"class {number} has no name; list it in classes.txt, or give a label")


def is_names_file(path: Path) -> bool:
    return path.name.lower() in _NAME_FILES


def read_lines(path: Path, finder: Finder, names: ClassNames) -> LabelledImage:
    """DOTA has eight pixel coordinates and then a name; YOLO a number and then fractions."""
    with blaming(path):
        image = LabelledImage(finder.named(path.stem, path))
    size = None
    for number, line in enumerate(read_text(path).splitlines(), 1):
        with blaming(f"{path}, line {number}") as place:
            key, _, value = line.strip().lower().partition(":")
            # A comma is a decimal one where spaces part the cells, and else parts them itself.
            cells = line.split() if line.split()[4:] else line.replace(",", " ").split()
            cells = [cell.rstrip(",").replace(",", ".") for cell in cells]
            if key == "gsd":
                image.gsd = (float(value) or None) if _NUMBER.fullmatch(value.strip()) else None
            elif not cells or key == "imagesource" or key.startswith(("#", "acquisition")):
                continue
            elif cells[8:] and (not _NUMBER.fullmatch(cells[8]) or float(cells[1]) > _ROUNDING):
                words = cells[8:-1] if cells[9:] and cells[-1].isdecimal() else cells[8:]
                image.labels.append(Label.of_outline(" ".join(words), cells[:8], place))
            else:
                size = size or viewed_size(image.image)
                image.labels.append(_yolo(cells, size, names, path, place))
    return image


def _yolo(
    cells: list[str], size: tuple[int, int], names: ClassNames, path: Path, place: str
) -> Label:
    kind, *values = map(float, cells)
    is_tracked = len(values) == 6 and values[5] >= 1 and values[5].is_integer()
    has_keypoints = values[6:] and len(values) % 3 == 1 and {*values[6::3]} <= {0, 1, 2}
    # A detector's output ends in its score.
    values = values[: 4 if is_tracked or has_keypoints else len(values) // 2 * 2]
    if len(values) < 4 or not kind.is_integer():
        raise ValueError("it is neither YOLO (class x y width height) nor DOTA (8 numbers, a name)")
    if max(values) > _ROUNDING:
        raise ValueError("YOLO's coordinates are fractions of the image, from 0 to 1")
    name, points = names.of(int(kind), path), np.reshape(values, (-1, 2)) * size
    if len(points) > 2:
        return Label.of_outline(name, points, place)
    return Label.of_box(name, [*points[0] - points[1] / 2, *points[0] + points[1] / 2], place)


def read_voc(path: Path, finder: Finder) -> LabelledImage:
    with blaming(path):
        root = ElementTree.parse(path).getroot()
        if root.tag != "annotation":
            raise ValueError("it is not a Pascal VOC annotation; export it as VOC or COCO")
        # Files are often renamed in pairs, which leaves the name inside out of date.
        name = path.stem if finder.has(path.stem) else root.findtext("filename") or path.stem
        width, height = (float(root.findtext(f"size/{side}") or 0) for side in ("width", "height"))
        size = (width, height) if width and height else None
        image = LabelledImage(finder.named(name, path), size=size)
    for number, entry in enumerate(root.iterfind("object"), 1):
        with blaming(f"{path}, object {number}") as place:
            image.labels.append(_voc(entry, place))
    return image


def _voc(entry: ElementTree.Element, place: str) -> Label:
    def numbers(parent: str, tags: str) -> list[float]:
        return [float(entry.findtext(f"{parent}/{tag}") or "nan") for tag in tags.split()]

    if entry.find("robndbox") is None:
        box = numbers("bndbox", "xmin ymin xmax ymax")
        angle = radians(float(entry.findtext("attributes/attribute[name='rotation']/value") or 0))
    else:  # roLabelImg's
        x, y, width, height, angle = numbers("robndbox", "cx cy w h angle")
        box = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
    return Label.of_turned_box(entry.findtext("name") or "", box, angle, place)


def read_config(path: Path) -> dict[str, Any]:
    """An Ultralytics data.yaml."""
    try:
        config = yaml.safe_load(read_text(path))
    except yaml.YAMLError as error:
        raise ValueError(f"{path} is not valid YAML: {error}") from None
    return config if isinstance(config, dict) else {}


def names_in(config: dict[str, Any]) -> dict[int, str]:
    names = config.get("names")
    pairs = (
        enumerate(names)
        if isinstance(names, list)
        else names.items()
        if isinstance(names, dict)
        else ()
    )
    return {int(number): str(name) for number, name in pairs if isinstance(name, str | int)}


def _names_near(folder: Path) -> dict[int, str]:
    for above in (folder, *folder.parents[:2]):
        found = {
            path: names
            for path in sorted(above.glob("*.y*ml"))
            if (names := names_in(read_config(path)))
        }
        if len({str(names) for names in found.values()}) > 1:
            raise ValueError(
                "{} and {} name the classes differently; give the one meant".format(*found)
            )
        if found:
            return next(iter(found.values()))
        for path in filter(Path.is_file, map(above.joinpath, _NAME_FILES)):
            lines = [line.strip() for line in read_text(path).splitlines()]
            lines = [
                line for line in lines if line and not line.lower().startswith(("#", "pixel value"))
            ]
            numbered = [re.fullmatch(r"(\d+)[\s,:;]+(\D.*)", line) for line in lines]
            return (
                {int(m[1]): m[2] for m in numbered if m}
                if all(numbered)
                else dict(enumerate(lines))
            )
    return {}
