"""Telling the format of labels from their files, and checking them against their images."""

import json
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from skyloupe.core.errors import InputError
from skyloupe.core.geometry import Box
from skyloupe.formats.features import split_layer
from skyloupe.formats.labels.coco import read_coco
from skyloupe.formats.labels.finder import Finder, files_in, is_image, is_mask, mask_stem
from skyloupe.formats.labels.genome import read_genome
from skyloupe.formats.labels.mapped import read_mapped
from skyloupe.formats.labels.masks import read_mask
from skyloupe.formats.labels.per_image import ClassNames, is_names_file, read_lines, read_voc
from skyloupe.formats.labels.records import Label, LabelledImage, blaming, clean_text, read_text
from skyloupe.formats.labels.tables import read_table
from skyloupe.imagery.raster import viewed_size

_ROWS = re.compile(rb"imagesource|gsd|([-\d.,]+\s+){4}")
_MAPS = ".geojson", ".gpkg", ".shp", ".zip"
_TABLES = ".csv", ".tsv", ".jsonl", ".ndjson"


def read_labels(
    source: str | Path, label: str | None = None, images: str | Path | None = None
) -> list[LabelledImage]:
    """All the labels in a file or a folder, or else an error that names the row at fault.

    `label` names everything that is found. `images` is their folder, or the raster under a map's
    polygons, if that is not beside the labels.
    """
    source, folder = Path(source).expanduser(), Path(images).expanduser() if images else None
    for path in filter(None, (split_layer(str(source))[0], folder)):
        if not path.exists():
            raise InputError(f"Cannot read {path}: there is no such file or folder.")
    with blaming("The label"):
        label = None if label is None else clean_text(label)
    if source.suffix.lower() in (".yaml", ".yml"):
        source = source.parent
    reader = _Reader(Finder(source, folder), label)
    found = _merged(reader.folder(source) if source.is_dir() else reader.file(source))
    if not any(image.labels for image in found):
        raise InputError(f"Found no images with labels in {source}.")
    for image in found:
        _check(image)
        if label:
            image.labels = [replace(one, text=label, kind="label") for one in image.labels]
    return found


class _Reader:
    def __init__(self, finder: Finder, label: str | None) -> None:
        self._finder, self._label, self._names = finder, label, ClassNames(label)

    def file(self, path: Path) -> list[LabelledImage]:
        suffix, finder = split_layer(str(path))[0].suffix.lower(), self._finder
        if suffix == ".json":
            if (found := self._json(path)) is None:
                raise InputError(f"{path} is not COCO, GeoJSON or Visual Genome.")
            return found
        if suffix in _MAPS:
            return read_mapped(path, finder, self._label)
        if suffix == ".xml":
            return [read_voc(path, finder)]
        if suffix == ".txt" and finder.has(path.stem):
            return [read_lines(path, finder, self._names)]
        if is_mask(path) and finder.has(mask_stem(path)):
            return [read_mask(path, finder, self._names)]
        if not is_image(path):
            return read_table(path, finder)
        if not self._label:
            raise InputError(f"Give a label for {path}, or add its folder.")
        return [LabelledImage(path, [Label(self._label)])]

    def folder(self, root: Path) -> list[LabelledImage]:
        """By the first of these formats that it holds, as a set is often saved in several."""
        files = files_in(root)

        def ending(*suffixes: str) -> list[Path]:
            return [path for path in files if path.suffix.lower() in suffixes]

        if found := [image for path in ending(".json") for image in self._json(path) or []]:
            return found
        annotations = [path for path in ending(".xml") if b"<annotation" in _start(path)]
        texts = [path for path in ending(".txt") if not is_names_file(path)]
        # Beside a folder's label files, one whose image is gone is an error and not a README.
        folders = {path.parent for path in texts if self._finder.has(path.stem)}
        texts = [
            t
            for t in texts
            if t.parent in folders and (self._finder.has(t.stem) or _ROWS.match(_start(t)))
        ]
        if texts and not annotations:
            return [read_lines(path, self._finder, self._names) for path in texts]
        tables = [
            t for t in ending(*_TABLES) if t.stem == "metadata" or b"xmin" in _start(t).lower()
        ]
        # A class folder may itself be called "masks"; those of true masks have their pictures.
        masks = [*filter(is_mask, files)]
        masks = masks if any(self._finder.has(mask_stem(path)) for path in masks) else []
        if masks and not (annotations or ending(*_MAPS[:3])):
            return [read_mask(path, self._finder, self._names) for path in masks]
        if chosen := annotations or ending(*_MAPS[:3]) or tables:
            return [image for path in chosen for image in self.file(path)]
        # An image's class is the folder that it is in, so `train/ship` and `val/ship` are one.
        return [
            LabelledImage(
                path, [Label(clean_text(self._label or path.absolute().parent.resolve().name))]
            )
            for path in filter(is_image, files)
        ]

    def _json(self, path: Path) -> list[LabelledImage] | None:
        with blaming(path):
            document = json.loads(read_text(path))
        first = document[0] if isinstance(document, list) and document else document
        keys = first.keys() if isinstance(first, dict) else set()
        if "features" in keys:
            return read_mapped(path, self._finder, self._label)
        if "relationships" in keys:
            return read_genome(path, document if first is not document else [first], self._finder)
        return read_coco(path, document, self._finder) if "annotations" in keys else None


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(1024).lstrip(b"\xef\xbb\xbf \r\n")


def _merged(images: Iterable[LabelledImage]) -> list[LabelledImage]:
    merged: dict[Path, LabelledImage] = {}
    for image in images:
        if (first := merged.setdefault(image.image.resolve(), image)) is not image:
            shift = len(first.labels)
            first.relations += [(a + shift, words, b + shift) for a, words, b in image.relations]
            first.labels += image.labels
    return [*merged.values()]


def _check(image: LabelledImage) -> None:
    if not image.boxed:
        return
    bounds = Box(0, 0, *viewed_size(image.image))
    if image.size and tuple(image.size) != bounds[2:]:
        sizes = ("{:g} x {:g}".format(*size) for size in (image.size, bounds[2:]))
        raise InputError(
            "{}: it was made for an image of {} px, but {name} is shown at {}.".format(
                image.boxed[0].place, *sizes, name=image.image
            )
        )
    for one in image.boxed:
        if not one.box.overlap(bounds):
            raise InputError(f"{one.place}: it lies outside {image.image}.")
