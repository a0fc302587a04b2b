"""Work in the background, which can be followed and stopped."""

import asyncio
import threading
from collections.abc import AsyncGenerator, Callable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

from skyloupe.core.errors import BusyError
from skyloupe.core.progress import Progress, listening

T = TypeVar("T")
Follower = Callable[[Progress | None], object]

MOST_AT_ONCE = 128


class Job(Generic[T]):
    """It stops at its next progress event if told to. What it has stored by then is kept."""

    def __init__(self, work: Callable[[], T], pool: ThreadPoolExecutor) -> None:
        self.latest = Progress(message="Starting")
        self._stopped, self._lock = False, threading.Lock()
        self._followers: list[Follower] = []
        self._unheard: list[Progress] | None = []
        self.future: Future[T] = pool.submit(self._run, work)
        self.future.add_done_callback(lambda _: self._tell(None))

    def stop(self) -> None:
        self._stopped = True
        self.future.cancel()

    def events(self) -> Iterator[Progress]:
        """Until the work ends."""
        queue: SimpleQueue[Progress | None] = SimpleQueue()
        self._follow(queue.put)
        yield from iter(queue.get, None)

    async def aevents(self) -> AsyncGenerator[Progress, None]:
        loop, queue = asyncio.get_running_loop(), asyncio.Queue[Progress | None]()

        def follower(event: Progress | None) -> None:
            with suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(queue.put_nowait, event)

        self._follow(follower)
        try:
            while event := await queue.get():
                yield event
        finally:
            with self._lock:
                self._followers.remove(follower)

    async def result(self) -> T:
        """Cancelling the wait stops the work."""
        try:
            return await asyncio.wrap_future(self.future)
        finally:
            self.stop()

    def _run(self, work: Callable[[], T]) -> T:
        with listening(self._hear):
            return work()

    def _hear(self, event: Progress) -> None:
        if self._stopped:
            raise CancelledError
        self.latest = event
        self._tell(event)

    def _tell(self, event: Progress | None) -> None:
        with self._lock:
            if event and self._unheard is not None:
                self._unheard = [*self._unheard[-99:], event]
            for follower in self._followers:
                follower(event)

    def _follow(self, follower: Follower) -> None:
        """The first follower also hears the events that it came too late for."""
        with self._lock:
            for event in [*(self._unheard or []), *[None] * self.future.done()]:
                follower(event)
            self._unheard = None
            self._followers.append(follower)


class Jobs:
    """All run at once and share the models a tile at a time, so none waits for a long one."""

    def __init__(self) -> None:
        self.limit: int | None = None
        """With so many under way, another is refused."""
        self._pool = ThreadPoolExecutor(MOST_AT_ONCE, thread_name_prefix="skyloupe-question")
        self._live: set[Job[Any]] = set()
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._live)

    def check_room(self) -> None:
        if self.limit and len(self) >= self.limit:
            raise BusyError(f"{self.limit} requests are under way, which is the limit. Try again.")

    def start(self, work: Callable[[], T]) -> Job[T]:
        with self._lock:
            self.check_room()
            self._live.add(job := Job(work, self._pool))
        job.future.add_done_callback(lambda _: self._live.discard(job))
        return job

    def stop(self) -> None:
        """Stop them all, and wait until they have."""
        live = self._live.copy()
        for job in live:
            job.stop()
        wait([job.future for job in live if not job.future.cancelled()])
