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
from skyloupe.formats.labels.per_image import (
    ClassNames,
    is_names_file,
    names_in,
    read_config,
    read_lines,
    read_voc,
)
from skyloupe.formats.labels.records import Label, LabelledImage, blaming, clean_text, read_text
from skyloupe.formats.labels.tables import read_table
from skyloupe.imagery.raster import viewed_size

_ROWS = re.compile(rb"imagesource|gsd|([-\d.,]+\s+){4}")
_BOX_HEADER = re.compile(rb"\A.*\b(x_?min|x1|bbox|x\W+y\b)", re.IGNORECASE)
_LAYOUT = re.compile(r"(jpeg)?images?|imgs?|(train(ing)?|val(id(ation)?)?|test)\d*", re.IGNORECASE)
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
    names = {}
    if source.suffix.lower() in (".yaml", ".yml"):
        with blaming(source):
            config = read_config(source)
            names, root = names_in(config), source.parent / str(config.get("path") or "")
        source = root if root.is_dir() else source.parent
    reader = _Reader(Finder(source, folder), ClassNames(label, names))
    found = _merged(reader.folder(source) if source.is_dir() else reader.file(source))
    if not any(image.labels for image in found):
        raise InputError(f"Found no images with labels in {source}.")
    for image in found:
        _check(image)
        if label:
            image.labels = [replace(one, text=label, kind="label") for one in image.labels]
    return found


class _Reader:
    def __init__(self, finder: Finder, names: ClassNames) -> None:
        self._finder, self._label, self._names = finder, names.label, names

    def file(self, path: Path) -> list[LabelledImage]:
        suffix, finder = split_layer(str(path))[0].suffix.lower(), self._finder
        if suffix == ".json":
            if (found := self._json(path)) is None:
                raise InputError(
                    f"{path} is not COCO, GeoJSON or Visual Genome; export it as COCO."
                )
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
        readers = self._documents, self._per_image, self._maps, self._masks
        found = next(filter(None, (read(files) for read in readers)), None)
        return found or self._by_folder(root, files)

    def _documents(self, files: list[Path]) -> list[LabelledImage]:
        return [image for path in _ending(files, ".json") for image in self._json(path) or []]

    def _per_image(self, files: list[Path]) -> list[LabelledImage]:
        finder = self._finder
        found = [read_voc(p, finder) for p in _ending(files, ".xml") if b"<annotation" in _start(p)]
        done = {image.image.stem for image in found}
        texts = [p for p in _ending(files, ".txt") if not is_names_file(p) and p.stem not in done]
        # Beside other label files, one whose image is gone is an error and not a README.
        folders = {path.parent for path in texts if finder.has(path.stem)}
        return found + [
            read_lines(path, finder, self._names)
            for path in texts
            if path.parent in folders and (finder.has(path.stem) or _ROWS.match(_start(path)))
        ]

    def _maps(self, files: list[Path]) -> list[LabelledImage]:
        maps = _ending(files, *_MAPS[:3])
        if maps[1:] and not all(self._finder.has(path.stem) for path in maps):
            raise InputError(f"Name the file of labels: it could be {maps[0]} or {maps[1]}.")
        return [image for path in maps for image in self.file(path)]

    def _masks(self, files: list[Path]) -> list[LabelledImage]:
        masks = [*filter(is_mask, files)]
        # Pascal VOC has the same objects again, numbered one by one.
        masks = [m for m in masks if m.parent.name.lower() != "segmentationobject"] or masks
        # A class folder may itself be called "masks"; true masks have their pictures.
        if not any(self._finder.has(mask_stem(path)) for path in masks):
            return []
        return [read_mask(path, self._finder, self._names) for path in masks]

    def _by_folder(self, root: Path, files: list[Path]) -> list[LabelledImage]:
        """An image's class is its folder's name, so `train/ship` and `val/ship` are one. Where
        that is no class, the labels must be in a table."""
        images, tables = [*filter(is_image, files)], _ending(files, *_TABLES)
        classes = [self._label or _class_of(path, root) for path in images]
        boxes = [t for t in tables if t.stem == "metadata" or _BOX_HEADER.search(_start(t))]
        if chosen := boxes or (tables if not all(classes) else []):
            return [image for path in chosen for image in read_table(path, self._finder)]
        if unread := [p for p in _ending(files, ".json", ".xml") if self._finder.has(p.stem)]:
            raise InputError(f"{unread[0]} is in no format that Skyloupe reads; export as COCO.")
        if not all(classes):
            raise InputError(
                f"Found no labels for {images[classes.index('')]}: give the folder that has them"
                " too, put it in a class's folder, or give a label."
            )
        return [LabelledImage(p, [Label(name)]) for p, name in zip(images, classes, strict=True)]

    def _json(self, path: Path) -> list[LabelledImage] | None:
        with blaming(path):
            document = json.loads(read_text(path))
        first = document[0] if isinstance(document, list) and document else document
        keys = first.keys() if isinstance(first, dict) else set()
        if "features" in keys:
            return read_mapped(path, self._finder, self._label)
        if "relationships" in keys:
            return read_genome(path, document if first is not document else [first], self._finder)
        return (
            read_coco(path, document, self._finder)
            if "annotations" in keys and first is document
            else None
        )


def _class_of(image: Path, root: Path) -> str:
    """Empty if its folder is only a part of a data set's layout."""
    folder = image.absolute().parent.resolve()
    if folder.name.lower() == "images" and folder.parent != root.resolve():
        folder = folder.parent
    return "" if _LAYOUT.fullmatch(folder.name) else clean_text(folder.name)


def _ending(files: list[Path], *suffixes: str) -> list[Path]:
    return [path for path in files if path.suffix.lower() in suffixes]


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(1024).lstrip(b"\xef\xbb\xbf \r\n")


def _merged(images: Iterable[LabelledImage]) -> list[LabelledImage]:
    """One entry for each image, in which a box that two files both have is given once."""
    merged: dict[Path, LabelledImage] = {}
    for image in images:
        if (first := merged.setdefault(image.image.resolve(), image)) is not image:
            shift = len(first.labels)
            first.relations += [(a + shift, words, b + shift) for a, words, b in image.relations]
            first.labels += image.labels
    for image in merged.values():
        if not image.relations:
            image.labels = [*{_identity(one): one for one in image.labels}.values()]
    return [*merged.values()]


def _identity(label: Label) -> object:
    return label.kind, label.text, label.corners is not None and label.box.rounded()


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
        if max(one.box) <= 1:
            raise InputError(f"{one.place}: its box must be in pixels, not in fractions.")
        if not one.box.overlap(bounds):
            raise InputError(f"{one.place}: it lies outside {image.image}.")
