"""COCO: boxes, polygons or captions."""

from contextlib import suppress
from math import radians
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import AliasPath, BaseModel, Field

from skyloupe.formats.labels.finder import Finder
from skyloupe.formats.labels.records import Label, LabelledImage, blaming, clean_text


class _Entry(BaseModel, coerce_numbers_to_str=True):
    id: str


class _Image(_Entry):
    file_name: str
    width: float | None = None
    height: float | None = None


class _Category(_Entry):
    name: str


class _Annotation(BaseModel, coerce_numbers_to_str=True):
    image_id: str
    category_id: str | None = None
    bbox: list[float] | None = None
    segmentation: list[list[float]] | list[float] | dict[str, Any] | None = None
    caption: str | None = None
    iscrowd: bool | None = False
    rotation: float = Field(0, validation_alias=AliasPath("attributes", "rotation"))
    """CVAT's, in degrees."""


class _Coco(BaseModel):
    images: list[_Image]
    categories: list[_Category] = []
    annotations: list[_Annotation]


def read_coco(path: Path, document: object, finder: Finder) -> list[LabelledImage]:
    with blaming(path):
        coco = _Coco.model_validate(document)
    names, images = {one.id: one.name for one in coco.categories}, dict[str, LabelledImage]()
    for entry in coco.images:
        with blaming(f"{path}, image {entry.id}"):
            if entry.id in images:
                raise ValueError("two images have this id")
            size = (entry.width, entry.height) if entry.width and entry.height else None
            images[entry.id] = LabelledImage(finder.named(entry.file_name, path), size=size)
    for number, note in enumerate(coco.annotations):
        with blaming(f"{path}: annotations.{number}") as place:
            if note.image_id not in images:
                raise ValueError(f"no image has the id {note.image_id}")
            images[note.image_id].labels.append(_label(note, names, place))
    return [*images.values()]


def _label(note: _Annotation, names: dict[str, str], place: str) -> Label:
    if note.caption:
        return Label(clean_text(note.caption), "caption", place=place)
    if (name := names.get(note.category_id or "")) is None:
        raise ValueError(f"no category has the id {note.category_id}")
    rings = note.segmentation if isinstance(note.segmentation, list) and not note.iscrowd else []
    if len(points := np.hstack([[], *rings])) >= 6:
        with suppress(ValueError):  # some tools fill it with zeros
            return Label.of_outline(name, points, place)
    if len(note.bbox or []) != 4 or not note.bbox:
        raise ValueError("it needs a polygon, or a bbox of x, y, width and height")
    x, y, width, height = note.bbox
    box = x, y, x + width, y + height
    if note.rotation:
        return Label.of_turned_box(name, box, radians(note.rotation), place)
    return Label.of_box(name, box, place, bool(note.iscrowd))
