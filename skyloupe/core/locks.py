"""Making threads that want the same long work take turns, so that it is done once."""

import threading
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from weakref import WeakValueDictionary

from skyloupe.core.progress import wait_until


class KeyedLocks:
    def __init__(self) -> None:
        self._locks: WeakValueDictionary[Hashable, threading.Lock] = WeakValueDictionary()
        self._guard = threading.Lock()

    @contextmanager
    def __call__(self, *key: Hashable) -> Iterator[None]:
        with self._guard:
            lock = self._locks.setdefault(key, threading.Lock())
        wait_until(lambda seconds: lock.acquire(timeout=seconds))
        try:
            yield
        finally:
            lock.release()
