"""The models and stores that the tools work with. Each loads on first use."""

from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import shapely

from skyloupe.core.areas import Area
from skyloupe.core.lazy import loaded_once
from skyloupe.core.settings import Settings
from skyloupe.formats.areas import areas_file, read_areas
from skyloupe.imagery.raster import Raster
from skyloupe.models.chats import Chats
from skyloupe.models.encoder import Encoder
from skyloupe.models.segmenter import Segmenter
from skyloupe.models.sentences import SentenceEncoder
from skyloupe.models.spec import EncoderSpec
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

_OPEN_IMAGES = 4


class Toolkit:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.chats = Chats(settings)
        self.inputs: set[Path] = set()
        """The files of polygons that have been read, which no export may replace."""
        self.sentences = SentenceEncoder(settings.sentence_model)
        self._rasters = lru_cache(_OPEN_IMAGES)(lambda path, version: Raster(path, settings.gsd))
        self._areas = lru_cache(1)(lambda source, raster, version: read_areas(source, raster))
        self._indexes = lru_cache(_OPEN_IMAGES)(self._open_index)

    @loaded_once
    def encoder(self) -> Encoder:
        return Encoder.load(self.settings)

    @loaded_once
    def segmenter(self) -> Segmenter:
        return Segmenter.load(self.settings)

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
        return TextVectors(self.encoder, self.settings.cache_dir)

    @loaded_once
    def lexicon(self) -> Lexicon:
        return Lexicon(self.vocabulary, self.texts, self.encoder.info.logit_scale)

    @loaded_once
    def library(self) -> Library:
        return Library(self.settings, self.sentences)

    def raster(self, image: str | Path) -> Raster:
        """The open image; opened afresh if the file has changed."""
        path = Path(image).expanduser()
        return self._rasters(path, _version(path))

    def areas(self, image: str | Path, source: str | None) -> list[Area]:
        if not source:
            return []
        path = areas_file(source)[0]
        self.inputs.add(path.absolute())
        versions = tuple(_version(path.with_suffix(end)) for end in (path.suffix, ".dbf", ".prj"))
        return self._areas(source, self.raster(image), versions)

    def polygon(self, image: str | Path, source: str | None) -> shapely.Geometry | None:
        """All the areas as one shape, in pixels."""
        return (
            shapely.union_all([one.pixels for one in self.areas(image, source)]) if source else None
        )

    def objects(self, image: str | Path) -> ObjectStore:
        settings, raster = self.settings, self.raster(image)
        models = [
            EncoderSpec(name=name) for name in (settings.segmenter, settings.detector) if name
        ]
        basis = (
            DETECTOR_VERSION,
            self.encoder.info.key,
            [(model.name, model.local_files()) for model in models],
            settings.detector_threshold,
            raster.metres_per_pixel,
            self.vocabulary.things,
            (revision := self.library.revision)
            and (revision, settings.proxy, settings.sentence_model),
        )
        return ObjectStore(raster, basis, settings.cache_dir)

    def index(self, image: str | Path) -> ImageIndex:
        return self._indexes(self.raster(image))

    def forget_images(self) -> None:
        """Close the open images, and drop what is held of them in memory."""
        self._indexes.cache_clear()
        self._areas.cache_clear()
        self._rasters.cache_clear()

    def close(self) -> None:
        self.chats.close()
        self.forget_images()

    def _open_index(self, raster: Raster) -> ImageIndex:
        levels = tile_pyramid(raster.bounds, self.encoder.info.side)
        return ImageIndex(raster, self.encoder, levels, self.settings.cache_dir)


def _version(path: Path) -> tuple[int, int, int] | None:
    stat = path.stat() if path.is_file() else None
    return stat and (stat.st_ino, stat.st_size, stat.st_ctime_ns)
