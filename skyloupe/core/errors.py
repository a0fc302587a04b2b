"""Failures that a user can act on. Each message is one line that names the cause."""


class SkyloupeError(Exception):
    """Base of every error that Skyloupe raises on purpose."""


class InputError(SkyloupeError):
    """A question, setting or label file is not usable."""


class ImageError(SkyloupeError):
    """An image cannot be read."""


class ModelError(SkyloupeError):
    """A model cannot be loaded."""


class ServerError(SkyloupeError):
    """A model server or Qdrant server did not give a usable reply."""


class StoreError(SkyloupeError):
    """Stored data cannot be opened or written."""


def one_line(error: object, limit: int = 300) -> str:
    """Another library's message, made fit to quote in ours."""
    return " ".join(str(error).split())[:limit]
