"""Progress events: reported from anywhere, heard by whoever is listening in this context."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from pydantic import BaseModel


class Progress(BaseModel):
    """What Skyloupe is doing now. `done` and `total` are set when the work can be counted."""

    message: str
    done: int | None = None
    total: int | None = None
    node: str | None = None
    """The graph node that is running."""


Listener = Callable[[Progress], None]
_listener: ContextVar[Listener | None] = ContextVar("skyloupe_progress", default=None)


def report(message: str, done: int | None = None, total: int | None = None) -> None:
    if listener := _listener.get():
        listener(Progress(message=message, done=done, total=total))


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Send the block's progress to `listener`. An exception that it raises stops the work."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
