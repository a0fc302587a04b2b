"""`Agent`: ask questions of images, index them, and teach it examples."""

import asyncio
import threading
from collections.abc import AsyncIterator, Iterator, Sequence
from concurrent.futures import CancelledError
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Self

import langsmith

from skyloupe.core.answer import Answer
from skyloupe.core.progress import Listener, Progress
from skyloupe.core.settings import Settings
from skyloupe.formats.examples import read_examples
from skyloupe.graphs.graph import build_graph
from skyloupe.graphs.state import Question
from skyloupe.imagery.drawing import save_picture
from skyloupe.stores.library import Added
from skyloupe.tools.patchify import paper_patches, tile_pyramid
from skyloupe.tools.toolkit import Toolkit

Choices = Sequence[str] | None


class Agent:
    """Answers questions about overhead images. Takes any setting as a keyword.

    Models load on first use. Close the agent, or use it in a `with` block, to stop the local
    model server; that also stops when the process ends.
    """

    def __init__(self, **settings: Any) -> None:
        self.settings = Settings.load(**settings)
        self.toolkit = Toolkit(self.settings)
        self.graph = build_graph(self.toolkit)

    def ask(
        self,
        image: str | Path,
        question: str,
        choices: Choices = None,
        *,
        on_progress: Listener | None = None,
    ) -> Answer:
        asked = Question(image=str(image), question=question, choices=choices)
        # A LANGSMITH_TRACING meant for another program would upload the question and its answer.
        with langsmith.tracing_context(enabled=False):
            result = self.graph.invoke(asked, {"configurable": {"on_progress": on_progress}})
        answer: Answer = result["answer"]
        return answer

    def stream(
        self, image: str | Path, question: str, choices: Choices = None
    ) -> Iterator[Progress | Answer]:
        """Progress events as the work goes on, and last the answer. Leaving early stops it."""
        run = _Run(self, image, question, choices)
        try:
            while not isinstance(event := run.next(), Answer):
                yield event
            yield event
        finally:
            run.stop()

    async def astream(
        self, image: str | Path, question: str, choices: Choices = None
    ) -> AsyncIterator[Progress | Answer]:
        """`stream`, without blocking the event loop."""
        run = _Run(self, image, question, choices)
        try:
            while not isinstance(event := await asyncio.to_thread(run.next), Answer):
                yield event
            yield event
        finally:
            run.stop()

    async def aask(self, image: str | Path, question: str, choices: Choices = None) -> Answer:
        """`ask`, without blocking the event loop. Cancelling it stops the work."""
        *_, answer = [event async for event in self.astream(image, question, choices)]
        assert isinstance(answer, Answer)
        return answer

    def index(self, image: str | Path, full: bool = False) -> Path:
        """Encode an image ahead of its questions, and return the index file.

        Tiles at full resolution are three quarters of the work and seldom needed, so they are
        left to be encoded on demand unless `full` is set.
        """
        index = self.toolkit.index(image)
        bounds = index.raster.bounds
        if self.settings.method == "imagerag":
            windows = paper_patches(bounds, self.settings.patching)
        else:
            finest, *coarser = tile_pyramid(bounds, index.encoder.info.side)
            levels = [*reversed(coarser), finest if full or not coarser else []]
            windows = [tile for level in levels for tile in level]
        for _ in index.grids(windows, "Indexing"):
            pass
        return index.path

    def add_examples(self, source: str | Path, label: str | None = None) -> Added:
        """Add class folders or a captions CSV to the library; with `label`, one class's images."""
        examples = read_examples(Path(source).expanduser(), label)
        return self.toolkit.library.add(examples, self.toolkit.encoder)

    def draw(self, image: str | Path, question: str, answer: Answer, path: str | Path) -> None:
        """Save a picture of the answer: the overview with its evidence boxed, and the crops."""
        save_picture(self.toolkit.raster(image), question, answer, Path(path))

    def close(self) -> None:
        self.toolkit.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.close)


class _Run:
    """One question on a thread of its own, which stops at its next progress event if told to."""

    def __init__(self, agent: Agent, image: str | Path, question: str, choices: Choices) -> None:
        self._events: SimpleQueue[Progress | Answer | BaseException] = SimpleQueue()
        self._stopped = threading.Event()

        def work() -> None:
            try:
                self._events.put(agent.ask(image, question, choices, on_progress=self._hear))
            except BaseException as error:
                self._events.put(error)

        threading.Thread(target=work, name="skyloupe-question").start()

    def next(self) -> Progress | Answer:
        if isinstance(event := self._events.get(), BaseException):
            raise event
        return event

    def stop(self) -> None:
        self._stopped.set()

    def _hear(self, event: Progress) -> None:
        if self._stopped.is_set():
            raise CancelledError
        self._events.put(event)
