"""The images that are open, each with its folder in the cache."""

import threading
import time
from pathlib import Path
from weakref import WeakValueDictionary

import xxhash
from cachetools import LRUCache

from skyloupe.core.lazy import loaded_once
from skyloupe.core.locks import KeyedLocks
from skyloupe.core.progress import report
from skyloupe.core.settings import Settings
from skyloupe.imagery.fence import Fence
from skyloupe.imagery.files import File, address_of
from skyloupe.imagery.raster import READER_VERSION, Raster
from skyloupe.imagery.source import Source
from skyloupe.stores.cache import Cache, Hold
from skyloupe.stores.database import Shelf

_KEPT_OPEN, _KEPT_PIXELS = 16, 128_000_000  # the most, beyond those that are in use
IN_MEMORY_PIXELS = 32e6  # 170 MB, and about half a second to decode
_SLOW_TO_HASH_BYTES = 200e6
_CLOCK_STEP_NS = 2e9  # the coarsest of file systems; within it a change may leave the same time


class StoredImage:
    def __init__(self, source: Source, settings: Settings, cache: Cache) -> None:
        self._source, self._cache = source, cache
        self.fingerprint = _fingerprint(source, settings, cache)
        """A hash of all that decides the image's pixels. It survives renaming."""
        is_large = source.width * source.height > IN_MEMORY_PIXELS and not source.by_range
        shelf = self.shelf("pyramid") if is_large else None
        self.viewed = Raster(source, settings.gsd, settings.bands, settings.crs, shelf)
        """In the pixels that users see."""
        self.raster = self.viewed.squared()
        """In the pixels that the tools work in."""

    @loaded_once
    def hold(self) -> Hold:
        hold = self._cache.hold_image(self.fingerprint, self._source.file.name)
        self._cache.trim()
        return hold

    def shelf(self, name: str) -> Shelf:
        return Shelf(self.hold.folder / f"{name}.sqlite", self.hold)


class Images:
    """Threads that want the same image open it once; other images do not wait for it."""

    def __init__(self, settings: Settings, cache: Cache) -> None:
        self._settings, self._cache = settings, cache
        self.fence = (
            Fence(settings.folder, cache.images, settings.allow_urls) if settings.folder else None
        )
        self._open: WeakValueDictionary[str, StoredImage] = WeakValueDictionary()
        self._recent = LRUCache[str, StoredImage](_KEPT_PIXELS, _pixels_held)
        self._opening, self._lock = KeyedLocks(), threading.Lock()

    def get(self, image: str | Path, current: bool = False) -> StoredImage:
        """The image as it was last opened or, with `current`, as its file is now."""
        address = address_of(image, self.fence)
        if not current and (opened := self._open.get(address)):
            return opened
        with self._opening(address):
            if (opened := self._open.get(address)) and not opened.raster.source.has_changed():
                opened.hold.touch()
            else:
                self._open.pop(address, None)  # so that a failure leaves no old pixels behind
                opened = StoredImage(Source(image, self.fence), self._settings, self._cache)
                self._open[address] = opened
        with self._lock:
            self._recent[address] = opened
        return opened

    def fingerprint(self, image: str | Path) -> str:
        """Without decoding it and, if it is as it was the last time, without reading it."""
        source = Source(image, self.fence)
        files = source.files_and_sidecars
        key = repr((READER_VERSION, self._settings.bands, [(f.address, f.stamp) for f in files]))
        known = _hashes(self._cache) if all(map(_is_settled, files)) else None
        if stored := known and known.get(key):
            return stored.decode()
        fingerprint = _fingerprint(source, self._settings, self._cache)
        if known:
            known.put({key: fingerprint.encode()})
        return fingerprint

    def clear(self) -> None:
        with self._lock:
            self._open.clear()
            self._recent.clear()


def _pixels_held(image: StoredImage) -> int:
    """A small image counts as an equal share, so that one cap also limits how many are open."""
    return max(int(min(image.viewed.bounds.area, IN_MEMORY_PIXELS)), _KEPT_PIXELS // _KEPT_OPEN)


def _fingerprint(source: Source, settings: Settings, cache: Cache) -> str:
    # Not the .aux.xml itself, which a GIS rewrites on merely showing the image.
    with source.opened() as dataset:
        facts = dataset.nodatavals, dataset.colorinterp, dataset.descriptions
        palette = dataset.colorinterp[0].name == "palette" and dataset.colormap(1)
    files = [
        one
        for file in source.files
        for one in (file, *file.sidecars)
        if one is file or one.name.lower().endswith((".msk", ".ige"))
    ]
    # What a VRT's members say of themselves there does reach its pixels.
    files += [one for file in source.files[1:] for one in file.sidecars]
    contents = [_hash(file, cache) for file in files]
    source.check_intact()
    basis = READER_VERSION, settings.bands, facts, palette, contents
    return xxhash.xxh3_128_hexdigest(repr(basis).encode())


def _hash(file: File, cache: Cache) -> str:
    if not file.path:
        return repr(file.stamp)
    known = _hashes(cache) if file.size > _SLOW_TO_HASH_BYTES and _is_settled(file) else None
    key = repr((file.address, file.stamp))
    if known and (digest := known.get(key)):
        return digest.hex()
    hasher = xxhash.xxh3_128()
    with file.path.open("rb") as stream:
        while block := stream.read(2**24):
            hasher.update(block)
            if file.size > _SLOW_TO_HASH_BYTES:
                report("Checking the file", stream.tell(), file.size)
    if known and file.is_intact():
        known.put({key: hasher.digest()})
    return hasher.hexdigest()


def _is_settled(file: File) -> bool:
    return bool(file.path and time.time_ns() - file.path.stat().st_ctime_ns > _CLOCK_STEP_NS)


def _hashes(cache: Cache) -> Shelf:
    return Shelf(cache.folder / "hashes.sqlite")
