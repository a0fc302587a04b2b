"""Progress events: reported from anywhere, heard by whoever is listening in this context."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from pydantic import BaseModel


class Progress(BaseModel):
    """What Skyloupe is doing now. `done` and `total` are set when the work can be counted."""

    message: str
    done: int | None = None
    total: int | None = None
    seconds_left: float | None = None
    """Of this step, at its pace so far."""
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
    token = _listener.set(_estimating(listener))
    try:
        yield
    finally:
        _listener.reset(token)


def _estimating(listener: Listener) -> Listener:
    # Timed from a step's first event, so that what it resumed from does not count as speed.
    starts: dict[tuple[str, int], tuple[float, int]] = {}

    def hear(event: Progress) -> None:
        if event.done is not None and event.total:
            step, now = (event.message, event.total), time.monotonic()
            then, had = starts.get(step, (now, event.total))
            if event.done > had:
                event.seconds_left = (now - then) * (event.total - event.done) / (event.done - had)
            if event.done <= had or event.done == event.total:
                starts[step] = now, event.done
        listener(event)

    return hear
