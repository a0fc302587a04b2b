"""Taking times and memory."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import psutil


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


@contextmanager
def watching_memory(process: psutil.Process, only_children: bool = False) -> Iterator[list[float]]:
    """Gives a growing list of the GB that it and its children have resident, summed."""
    used, over = [0.0], threading.Event()

    def watch() -> None:
        while True:
            with suppress(psutil.NoSuchProcess):
                family = [*process.children(recursive=True), *[process] * (not only_children)]
                used.append(sum(one.memory_info().rss for one in family) / 1e9)
            if over.wait(0.2):
                return

    (watcher := threading.Thread(target=watch)).start()
    try:
        yield used
    finally:
        over.set()
        watcher.join()
