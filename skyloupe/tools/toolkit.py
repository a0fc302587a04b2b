"""The models and stores that the tools work with. Each loads on first use."""

from functools import lru_cache
from itertools import chain
from pathlib import Path

from skyloupe.core.lazy import loaded_once
from skyloupe.core.settings import Settings
from skyloupe.imagery.raster import Raster
from skyloupe.models.chats import Chats
from skyloupe.models.encoder import Encoder
from skyloupe.stores.index import ImageIndex
from skyloupe.stores.library import Library
from skyloupe.stores.texts import TextVectors
from skyloupe.tools.lexicon import Lexicon
from skyloupe.tools.patchify import tile_pyramid
from skyloupe.tools.vocabulary import Vocabulary

_OPEN_IMAGES = 4


class Toolkit:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.chats = Chats(settings)
        self._rasters = lru_cache(_OPEN_IMAGES)(lambda path, version: Raster(path))
        self._indexes = lru_cache(_OPEN_IMAGES)(self._open_index)

    @loaded_once
    def encoder(self) -> Encoder:
        return Encoder.load(self.settings)

    @loaded_once
    def texts(self) -> TextVectors:
        return TextVectors(self.encoder, self.settings.cache_dir)

    @loaded_once
    def lexicon(self) -> Lexicon:
        vocabulary = Vocabulary.load(self.settings.vocabulary)
        return Lexicon(vocabulary, self.texts, self.encoder.info.logit_scale)

    @loaded_once
    def library(self) -> Library:
        return Library(self.settings)

    def raster(self, image: str | Path) -> Raster:
        """The open image; opened afresh if the file has changed."""
        path = Path(image).expanduser()
        stat = path.is_file() and path.stat()
        return self._rasters(path, stat and (stat.st_ino, stat.st_size, stat.st_ctime_ns))

    def index(self, image: str | Path) -> ImageIndex:
        return self._indexes(self.raster(image))

    def forget_images(self) -> None:
        """Close the open images, and drop what is held of them in memory."""
        self._indexes.cache_clear()
        self._rasters.cache_clear()

    def close(self) -> None:
        self.chats.close()
        self.forget_images()

    def _open_index(self, raster: Raster) -> ImageIndex:
        tiles = [*chain(*tile_pyramid(raster.bounds, self.encoder.info.side))]
        return ImageIndex(raster, self.encoder, tiles, self.settings.cache_dir)
