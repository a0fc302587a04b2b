"""From labelled images to the library's examples."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from skyloupe.core.progress import report
from skyloupe.core.settings import Settings
from skyloupe.formats.labels.records import LabelledImage
from skyloupe.imagery.examples import example_jpeg, example_pixels
from skyloupe.imagery.raster import Raster
from skyloupe.imagery.source import Source
from skyloupe.stores.cache import Cache
from skyloupe.stores.images import IN_MEMORY_PIXELS, StoredImage
from skyloupe.stores.library import Example


def open_example(path: Path, settings: Settings) -> Raster:
    """A labelled image. Only a large one leaves anything in the cache."""
    source = Source(path)
    if source.width * source.height > IN_MEMORY_PIXELS:
        return StoredImage(source, settings, Cache(settings)).raster
    return Raster(source, settings.gsd, settings.bands, settings.crs).squared()


def examples_in(images: Sequence[LabelledImage], settings: Settings) -> Iterator[Example]:
    for done, image in enumerate(images):
        report("Reading examples", done, len(images))
        if labels := [one for one in image.labels if not one.crowd]:
            raster = open_example(image.image, settings)
            for one in labels:
                pixels = example_pixels(raster, None if one.corners is None else one.box)
                yield Example(one.kind, one.text, image.image.name, example_jpeg(pixels))
