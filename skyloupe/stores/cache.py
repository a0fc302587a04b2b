"""The cache: a folder for each image and one for the models, all of which can be made again.

It deletes only folders that it made itself, and never one that any process is using.
"""

import hashlib
import re
import shutil
import uuid
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout
from pydantic import BaseModel

from skyloupe.core.errors import StoreError
from skyloupe.core.output import replacing
from skyloupe.core.settings import Settings

_LABEL = "label.txt"  # says what a folder is for; its date is that of the last use
_IMAGE_FOLDER = re.compile("[0-9a-f]{32}")
_MODELS_LABEL = "converted models and word vectors"


class Entry(BaseModel):
    name: str
    bytes: int
    used: datetime
    in_use: bool
    folder: Path


class Hold:
    """Keeps a folder from being pruned until this is dropped, or its process ends in any way."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        lock = FileLock(folder / f"{uuid.uuid4().hex}.hold", thread_local=False)
        lock.acquire()
        weakref.finalize(self, _let_go, lock)

    def touch(self) -> None:
        with suppress(OSError):
            (self.folder / _LABEL).touch()


class Cache:
    def __init__(self, settings: Settings) -> None:
        self.folder, self.cap = settings.cache_dir, int(settings.cache_gb * 1e9)
        self.images, self._models = self.folder / "images", settings.models_dir
        self.places = self.folder / "places"
        self._library = settings.library_dir.resolve()

    def hold_image(self, fingerprint: str, name: str) -> Hold:
        return self._hold(self.images / fingerprint, name)

    def keep(self, data: bytes, name: str) -> Path:
        """Save a file that came with a request or goes with a reply. It is pruned as images are."""
        hold = self._hold(self.images / hashlib.sha256(data).hexdigest()[:32], name)
        if not (path := hold.folder / name).exists():
            with replacing(path) as draft:
                draft.write_bytes(data)
            self.trim()
        return path

    def hold_models(self) -> Hold:
        return self._hold(self._models, _MODELS_LABEL)

    def entries(self) -> list[Entry]:
        """The images, most recently used first, and then the models."""
        with self._locked():
            return self._entries(models=True)

    def prune(self, keep_bytes: float = 0, models: bool = False) -> list[Entry]:
        """Delete the least recently used images until the rest fit, and return what went."""
        with self._locked():
            entries = self._entries(models)
            excess = sum(one.bytes for one in entries if one.folder != self._models) - keep_bytes
            gone = []
            for entry in reversed(entries):
                is_models = entry.folder == self._models
                has_library = self._library.is_relative_to(entry.folder.resolve())
                if (is_models or excess > 0) and not (entry.in_use or has_library):
                    self._delete(entry.folder)
                    excess -= 0 if is_models else entry.bytes
                    gone.append(entry)
            if gone:  # it holds what went, and the next search fills it again
                with suppress(Timeout), FileLock(self.places.with_suffix(".lock"), timeout=0):
                    if self.places.exists() and not self._library.is_relative_to(self.places):
                        self._delete(self.places)
            return gone

    def trim(self) -> None:
        """Bring the images within the cap."""
        self.prune(self.cap)

    def _hold(self, folder: Path, label: str) -> Hold:
        with self._locked():
            folder.mkdir(parents=True, exist_ok=True)
            hold = Hold(folder)
            with suppress(OSError):  # on a full disk, what is stored can still be read
                (folder / _LABEL).write_text(label, "utf-8", "replace")
            return hold

    def _entries(self, models: bool) -> list[Entry]:
        folders = [one for one in self.images.glob("*/") if _IMAGE_FOLDER.fullmatch(one.name)]
        images = sorted(map(_entry, folders), key=lambda one: one.used, reverse=True)
        return [*images, _entry(self._models)] if models and self._models.is_dir() else images

    def _delete(self, folder: Path) -> None:
        # Moved first: a kill must not leave a database without its journal, or half a model.
        trash = self.folder / "pruned"
        shutil.rmtree(trash, ignore_errors=True)
        if folder.is_symlink():
            folder.unlink()
        else:
            shutil.rmtree(folder.rename(trash))

    @contextmanager
    def _locked(self) -> Iterator[None]:
        try:
            with FileLock(self.folder / "cache.lock"):
                yield
        except OSError as error:
            raise StoreError(f"Cannot use the cache in {self.folder}: {error.strerror}.") from error


def _entry(folder: Path) -> Entry:
    label, size = folder / _LABEL, 0
    for file in folder.rglob("*"):
        with suppress(FileNotFoundError):  # a journal comes and goes
            size += file.stat().st_size if file.is_file() else 0
    return Entry(
        name=label.read_text("utf-8", "replace") if label.exists() else "",
        bytes=size,
        used=datetime.fromtimestamp((label if label.exists() else folder).stat().st_mtime),
        in_use=any([*map(_is_held, folder.glob("*.hold"))]),
        folder=folder,
    )


def _is_held(path: Path) -> bool:
    lock = FileLock(path, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        return True
    _let_go(lock)  # its process was killed
    return False


def _let_go(lock: BaseFileLock) -> None:
    lock.release()
    with suppress(OSError):
        Path(lock.lock_file).unlink()
