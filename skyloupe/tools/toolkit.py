"""The models and stores that the tools work with. Each loads on first use."""

from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, cast
from weakref import WeakKeyDictionary

from skyloupe.core.areas import Areas
from skyloupe.core.errors import InputError, StoreError
from skyloupe.core.lazy import loaded_once
from skyloupe.core.locks import KeyedLocks
from skyloupe.core.settings import Settings
from skyloupe.formats.areas import drawn_area, is_drawn, read_areas
from skyloupe.formats.features import split_layer
from skyloupe.imagery.files import stamp
from skyloupe.imagery.raster import Raster
from skyloupe.models.chats import Chats
from skyloupe.models.encoder import Encoder, best_device, torch_device
from skyloupe.models.segmenter import Segmenter
from skyloupe.models.sentences import SentenceEncoder
from skyloupe.models.spec import revision
from skyloupe.stores.cache import Cache, Hold
from skyloupe.stores.images import Images, StoredImage
from skyloupe.stores.index import ImageIndex
from skyloupe.stores.library import Library
from skyloupe.stores.objects import ObjectStore
from skyloupe.stores.texts import TextVectors
from skyloupe.stores.traces import Traces
from skyloupe.stores.trained import TrainedModel, TrainedModels
from skyloupe.tools.detection import DETECTOR_VERSION
from skyloupe.tools.lexicon import Lexicon
from skyloupe.tools.patchify import tile_pyramid
from skyloupe.tools.vocabulary import Vocabulary

if TYPE_CHECKING:
    from skyloupe.models.box_detector import BoxDetector
    from skyloupe.models.centre_net import ReadyNet
    from skyloupe.models.relation_net import RelationJudge

_LOADED_MODELS = 8


class Toolkit:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.chats = Chats(settings, self._adapter)
        self.cache = Cache(settings)
        self.images = Images(settings, self.cache)
        self.trained = TrainedModels(settings)
        self.inputs: set[Path] = set()
        """The files that have been read, which no output may replace."""
        self._areas = lru_cache(1)(lambda source, raster, stamps: Areas(read_areas(source, raster)))
        self._loaded = lru_cache(_LOADED_MODELS)(self._load)
        self._indexes: WeakKeyDictionary[StoredImage, ImageIndex] = WeakKeyDictionary()
        self.alone = KeyedLocks()
        """Held about long work whose result is stored, so that two threads do not both do it."""
        self.traces = Traces(settings)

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

    def areas(self, image: str | Path, source: str | None) -> Areas:
        if not source:
            return Areas()
        if is_drawn(source):
            return Areas([drawn_area(source, self.raster(image))])
        path = split_layer(source)[0]
        self.inputs.add(path.absolute())
        parts = (path.with_suffix(end) for end in (path.suffix, ".dbf", ".prj", ".gpkg-wal"))
        stamps = tuple(stamp(part) for part in parts if part.is_file())
        return self._areas(source, self.raster(image), stamps)

    def objects(self, image: str | Path) -> ObjectStore:
        settings, opened = self.settings, self.images.get(image)
        raster, names = opened.raster, (settings.segmenter, settings.detector)

        def basis() -> object:
            return (
                DETECTOR_VERSION,
                self.encoder.info.key,
                [(name, revision(name)) for name in names if name],
                torch_device(settings),
                settings.detector_threshold,
                (raster.bounds, raster.orientation, raster.metres_per_pixel),
                self.vocabulary.things,
            )

        return ObjectStore(opened.shelf("objects"), basis)

    def trained_objects(self, image: str | Path, model: TrainedModel) -> ObjectStore:
        opened = self.images.get(image)
        raster = opened.raster
        basis = DETECTOR_VERSION, model, raster.bounds, raster.orientation, raster.metres_per_pixel
        return ObjectStore(opened.shelf("objects"), lambda: basis)

    def ready(self, model: TrainedModel) -> "ReadyNet":
        return cast("ReadyNet", self._loaded(model.name, model.weights))

    def relation_judge(self, model: TrainedModel) -> "RelationJudge":
        return cast("RelationJudge", self._loaded(model.name, model.weights))

    def index(self, image: str | Path) -> ImageIndex:
        with self.alone(opened := self.images.get(image)):
            if opened not in self._indexes:
                self._indexes[opened] = self._open_index(opened)
            return self._indexes[opened]

    def forget_images(self) -> None:
        """Close the open images, and drop what is held of them in memory."""
        self._indexes.clear()
        self._areas.cache_clear()
        self.images.clear()

    def close(self) -> None:
        self.chats.close()
        self.traces.close()
        self.forget_images()
        if self.inputs:
            with suppress(StoreError):  # it must not hide the error that ended the work
                self.cache.trim()

    @loaded_once
    def _models(self) -> Hold:
        return self.cache.hold_models()

    def _load(self, name: str, digest: str) -> object:
        from skyloupe.models.backbone import load_weights
        from skyloupe.models.centre_net import CentreNet, ReadyNet
        from skyloupe.models.relation_net import RelationJudge

        weights = self.trained.weights(model := self.trained.named(name))
        if model.kind == "relations":
            return RelationJudge(weights, name)
        load_weights(network := CentreNet(len(model.classes)), weights, name)
        return ReadyNet(network, model.oriented, best_device(self.settings.device))

    def _adapter(self, base: str) -> Path | None:
        """The file of the answerer that the settings name."""
        if not (name := self.settings.answerer):
            return None
        if (model := self.trained.named(name)).kind != "answerer" or model.base != base:
            raise InputError(
                f"'{name}' is a {model.kind} for {model.base}, not an answerer for {base}."
            )
        return self.trained.path(name)

    def _open_index(self, image: StoredImage) -> ImageIndex:
        raster = image.raster
        levels = tile_pyramid(raster.bounds, self.encoder.info.side)
        return ImageIndex(
            raster, self.encoder, [*map(raster.coverage.with_data, levels)], image.hold
        )
