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

    @property
    def words(self) -> str:
        share = f": {(self.done or 0) / self.total:.0%}" if self.total else ""
        left = f", about {self.seconds_left:.0f} s left" if self.seconds_left else ""
        return self.message + share + left


_WAIT_SECONDS = 0.25

Listener = Callable[[Progress], None]
_listener: ContextVar[Listener | None] = ContextVar("skyloupe_progress", default=None)


def wait_until(is_over: Callable[[float], object], message: str = "Waiting its turn") -> None:
    """`is_over` waits for up to so many seconds. The wait is reported, and so can be stopped."""
    while not is_over(_WAIT_SECONDS):
        report(message)


def report(message: str, done: int | None = None, total: int | None = None) -> None:
    if listener := _listener.get():
        listener(Progress(message=message, done=done, total=total))


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Send the block's progress to `listener`, and then to whoever was listening already.
    An exception that either raises stops the work."""
    outer = _listener.get()

    def hear(event: Progress) -> None:
        listener(event)
        if outer:
            outer(event)

    token = _listener.set(_estimating(hear))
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
