"""The models and stores that the tools work with. Each loads on first use."""

from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import shapely

from skyloupe.core.areas import Area
from skyloupe.core.errors import StoreError
from skyloupe.core.lazy import loaded_once
from skyloupe.core.settings import Settings
from skyloupe.formats.areas import areas_file, read_areas
from skyloupe.imagery.files import stamp
from skyloupe.imagery.raster import Raster
from skyloupe.models.chats import Chats
from skyloupe.models.encoder import Encoder, torch_device
from skyloupe.models.segmenter import Segmenter
from skyloupe.models.sentences import SentenceEncoder
from skyloupe.models.spec import revision
from skyloupe.stores.cache import Cache, Hold
from skyloupe.stores.images import OPEN_IMAGES, Images, StoredImage
from skyloupe.stores.index import ImageIndex
from skyloupe.stores.library import Library
from skyloupe.stores.objects import ObjectStore
from skyloupe.stores.texts import TextVectors
from skyloupe.tools.detection import DETECTOR_VERSION
from skyloupe.tools.lexicon import Lexicon
from skyloupe.tools.patchify import tile_pyramid
from skyloupe.tools.vocabulary import Vocabulary

if TYPE_CHECKING:
    from skyloupe.models.box_detector import BoxDetector


class Toolkit:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.chats = Chats(settings)
        self.cache = Cache(settings)
        self.images = Images(settings, self.cache)
        self.inputs: set[Path] = set()
        """The files that have been read, which no output may replace."""
        self._areas = lru_cache(1)(lambda source, raster, stamps: read_areas(source, raster))
        self._indexes = lru_cache(OPEN_IMAGES)(self._open_index)

    @loaded_once
    def encoder(self) -> Encoder:
        return Encoder.load(self.settings, self._models.folder)

    @loaded_once
    def segmenter(self) -> Segmenter:
        return Segmenter.load(self.settings, self._models.folder)

    @loaded_once
    def detector(self) -> "BoxDetector | None":
        """The one that the user named, if any."""
        if not self.settings.detector:
            return None
        from skyloupe.models.box_detector import BoxDetector

        return BoxDetector(self.settings.detector, self.settings)

    @loaded_once
    def vocabulary(self) -> Vocabulary:
        return Vocabulary.load(self.settings.vocabulary)

    @loaded_once
    def texts(self) -> TextVectors:
        return TextVectors(self.encoder.texts, lambda: self.encoder.info.key, self._models.folder)

    @loaded_once
    def sentences(self) -> TextVectors:
        model = SentenceEncoder(self.settings.sentence_model)
        return TextVectors(model, model.key, self._models.folder)

    @loaded_once
    def lexicon(self) -> Lexicon:
        return Lexicon(self.vocabulary, self.texts, self.encoder.info.logit_scale)

    @loaded_once
    def library(self) -> Library:
        return Library(self.settings, self.sentences)

    def open(self, image: str | Path) -> StoredImage:
        """The image as its file is now. Each piece of work on an image starts with this."""
        opened = self.images.get(image, current=True)
        self.inputs.update(opened.raster.inputs)
        return opened

    def raster(self, image: str | Path) -> Raster:
        """The image as it was last opened."""
        return self.images.get(image).raster

    def areas(self, image: str | Path, source: str | None) -> list[Area]:
        if not source:
            return []
        path = areas_file(source)[0]
        self.inputs.add(path.absolute())
        parts = (path.with_suffix(end) for end in (path.suffix, ".dbf", ".prj", ".gpkg-wal"))
        stamps = tuple(stamp(part) for part in parts if part.is_file())
        return self._areas(source, self.raster(image), stamps)

    def polygon(self, image: str | Path, source: str | None) -> shapely.Geometry | None:
        """All the areas as one shape, in pixels."""
        return (
            shapely.union_all([one.pixels for one in self.areas(image, source)]) if source else None
        )

    def objects(self, image: str | Path) -> ObjectStore:
        settings, opened = self.settings, self.images.get(image)
        raster, examples = opened.raster, self.library.revision
        fixed = (
            DETECTOR_VERSION,
            self.encoder.info.key,
            torch_device(settings),
            settings.detector_threshold,
            (raster.bounds, raster.orientation, raster.metres_per_pixel),
            self.vocabulary.things,
            examples and (examples, settings.proxy),
        )
        names = settings.segmenter, settings.detector, examples and settings.sentence_model
        return ObjectStore(
            opened.shelf("objects"), lambda: (fixed, [(n, revision(n)) for n in names if n])
        )

    def index(self, image: str | Path) -> ImageIndex:
        return self._indexes(self.images.get(image))

    def forget_images(self) -> None:
        """Close the open images, and drop what is held of them in memory."""
        self._indexes.cache_clear()
        self._areas.cache_clear()
        self.images.clear()

    def close(self) -> None:
        self.chats.close()
        self.forget_images()
        if self.inputs:
            with suppress(StoreError):  # it must not hide the error that ended the work
                self.cache.trim()

    @loaded_once
    def _models(self) -> Hold:
        return self.cache.hold_models()

    def _open_index(self, image: StoredImage) -> ImageIndex:
        raster = image.raster
        levels = tile_pyramid(raster.bounds, self.encoder.info.side)
        return ImageIndex(
            raster, self.encoder, [*map(raster.coverage.with_data, levels)], image.hold
        )
