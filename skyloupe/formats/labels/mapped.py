"""Polygons on a map, in GeoJSON, a GeoPackage or a Shapefile, over one or more rasters."""

import re
from pathlib import Path

import shapely

from skyloupe.formats.features import read_features, split_layer
from skyloupe.formats.labels.finder import Finder, files_in, is_image
from skyloupe.formats.labels.records import Label, LabelledImage, blaming
from skyloupe.imagery.georeference import Georeference
from skyloupe.imagery.source import Source

_NAME_FIELDS = (
    r"(label|class|category)_?name",
    "label",
    "class",
    "category",
    "type",
    "species",
    "name",
)


def read_mapped(source: Path, finder: Finder, label: str | None) -> list[LabelledImage]:
    """Each polygon goes to every raster that holds its centre. The rest are passed over."""
    path, layer = split_layer(str(source))
    with blaming(source):
        features = read_features(path, layer)
        fields = (
            f for name in _NAME_FIELDS for f in features.fields if re.fullmatch(name, f, re.I)
        )
        if not (field := next(fields, None)) and not label:
            raise ValueError("no field is called label, class or name; give a label")
        names = (
            features.fields[field].tolist() if field and not label else [label] * len(features.ids)
        )
        images = []
        for raster in _rasters(path, finder):
            opened = Source(raster)
            if not (place := Georeference.of(opened)):
                continue
            parts, owners = shapely.get_parts(features.in_pixels(place), return_index=True)
            inside = shapely.within(
                shapely.centroid(parts), shapely.box(0, 0, opened.width, opened.height)
            )
            if inside.any():
                images.append(LabelledImage(raster))
            for part, n in zip(parts[inside], owners[inside], strict=True):
                with blaming(f"{source}, feature {features.ids[n]}") as where:
                    name = "" if names[n] is None or names[n] != names[n] else names[n]
                    images[-1].labels.append(
                        Label.of_outline(name, shapely.get_coordinates(part), where)
                    )
        if not images:
            raise ValueError(f"no georeferenced image in {finder.root} lies under its polygons")
    return images


def _rasters(path: Path, finder: Finder) -> list[Path]:
    found = [*filter(is_image, files_in(finder.root))] if finder.root.is_dir() else [finder.root]
    return [one for one in found if one.stem.lower() == path.stem.lower()] or found
