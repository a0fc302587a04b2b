"""Failures that a user can act on. Each message is one line that names the cause."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class SkyloupeError(Exception):
    """Base of every error that Skyloupe raises on purpose."""


class InputError(SkyloupeError):
    """A question, setting or label file is not usable."""


class ImageError(SkyloupeError):
    """An image cannot be read."""


class MissingError(ImageError, InputError):
    """There is no such image, or no such thing of one."""


class ForbiddenError(ImageError):
    """An image is outside the folder that callers are kept to."""


class BusyError(SkyloupeError):
    """Too many questions are under way to take another."""


class ModelError(SkyloupeError):
    """A model cannot be loaded."""


class ServerError(SkyloupeError):
    """A model server or Qdrant server did not give a usable reply."""


class StoreError(SkyloupeError):
    """Stored data cannot be opened or written."""


@contextmanager
def needing_extra(name: str) -> Iterator[None]:
    """About the imports of an optional feature."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(f"This needs {error.name}: install skyloupe[{name}].") from None


def check_format(path: Path, found: int, known: int) -> None:
    if found > known:
        raise StoreError(f"{path} was written by a newer Skyloupe (format {found}).")


def one_line(error: object, limit: int = 300) -> str:
    """Another library's message, made fit to quote in ours."""
    return " ".join(str(error).split())[:limit]
