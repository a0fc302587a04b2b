"""`Agent`: ask questions of images, index them, and teach it examples."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Self, TypedDict, Unpack, cast

import langsmith

from skyloupe.agent.teacher import Teacher
from skyloupe.core.answer import Answer
from skyloupe.core.errors import InputError
from skyloupe.core.progress import Listener, Progress
from skyloupe.core.scene import Scene
from skyloupe.core.settings import Settings
from skyloupe.formats.exports import export
from skyloupe.graphs.graph import build_graph
from skyloupe.graphs.state import Question, Result
from skyloupe.imagery.drawing import draw_answer, draw_overview, save_picture
from skyloupe.imagery.info import ImageInfo
from skyloupe.imagery.raster import Raster
from skyloupe.tools.patchify import paper_patches
from skyloupe.tools.pointing import MORE_LIKE_THIS
from skyloupe.tools.toolkit import Toolkit

Choices = Sequence[str] | None
Areas = str | Path | None
Like = str | Path | Sequence[float] | None


class Options(TypedDict, total=False):
    within: Areas
    each: bool
    like: Like


class Agent(Teacher):
    """Answers questions about overhead images. Takes any setting as a keyword.

    Models load on first use. Close the agent, or use it in a `with` block, to stop the local
    model server; that also stops when the process ends.
    """

    def __init__(self, **settings: Any) -> None:
        super().__init__(Toolkit(Settings.load(**settings)))
        self.graph = build_graph(self.toolkit)

    def ask(
        self,
        image: str | Path,
        question: str = "",
        choices: Choices = None,
        *,
        within: Areas = None,
        each: bool = False,
        like: Like = None,
        on_progress: Listener | None = None,
    ) -> Answer:
        """`within` limits the question to the polygons in a file; `each` adds a row for each.
        `like`, a box or a picture's file, shows the thing; with no question, all are found."""
        asked = Question(image=str(image), question=question, choices=choices, each=each)
        if like is not None:
            written = str(like) if isinstance(like, str | Path) else ",".join(map(str, like))
            asked["like"], asked["question"] = written, question or MORE_LIKE_THIS
            self.toolkit.inputs.add(Path(written).expanduser().absolute())
        return self._invoke(asked, within, on_progress)["answer"]

    def scene(
        self,
        image: str | Path,
        things: Sequence[str] = (),
        *,
        within: Areas = None,
        on_progress: Listener | None = None,
    ) -> Scene:
        """The scene graph of the things named or, with none, of what is most clearly there."""
        if self.settings.method != "skyloupe":
            raise InputError("Only the method 'skyloupe' gives a scene graph by itself.")
        names = [things] if isinstance(things, str) else list(things)
        asked = Question(image=str(image), question="What is in this image?", things=names)
        return self._invoke(asked, within, on_progress)["scene"]

    def export(self, image: str | Path, result: Answer | Scene, path: str | Path) -> None:
        """Write .geojson, .gpkg, .csv, .coco.json or .json, going by the file's name."""
        raster = self._source_of(result, image)
        export(result, raster, Path(path).expanduser(), [*self.toolkit.inputs])

    def info(self, image: str | Path, picture: str | Path | None = None) -> ImageInfo:
        """How an image is read. `picture` saves it as the models see it."""
        opened = self.toolkit.open(image)
        if picture:
            overview = draw_overview(opened.raster)
            save_picture(overview, Path(picture).expanduser(), [*self.toolkit.inputs])
        return ImageInfo.of(opened.viewed)

    def stream(
        self, image: str | Path, question: str, choices: Choices = None, **options: Unpack[Options]
    ) -> Iterator[Progress | Answer]:
        """Progress events as the work goes on, and last the answer. Leaving early stops it."""
        run = _Run(partial(self.ask, image, question, choices, **options))
        try:
            while not isinstance(event := run.next(), Answer):
                yield event
            yield event
        finally:
            run.stop()

    async def astream(
        self, image: str | Path, question: str, choices: Choices = None, **options: Unpack[Options]
    ) -> AsyncIterator[Progress | Answer]:
        """`stream`, without blocking the event loop."""
        run = _Run(partial(self.ask, image, question, choices, **options))
        try:
            while not isinstance(event := await asyncio.to_thread(run.next), Answer):
                yield event
            yield event
        finally:
            run.stop()

    async def aask(
        self, image: str | Path, question: str, choices: Choices = None, **options: Unpack[Options]
    ) -> Answer:
        """`ask`, without blocking the event loop. Cancelling it stops the work."""
        *_, answer = [event async for event in self.astream(image, question, choices, **options)]
        assert isinstance(answer, Answer)
        return answer

    def index(self, image: str | Path, full: bool = False) -> Path:
        """Encode an image ahead of its questions, and return the index file.

        Tiles at full resolution are three quarters of the work and seldom needed, so they are
        left to be encoded on demand unless `full` is set.
        """
        self.toolkit.open(image)
        index = self.toolkit.index(image)
        if self.settings.method == "imagerag":
            patches = paper_patches(index.raster.bounds, self.settings.patching)
            windows = index.raster.coverage.with_data(patches)
        else:
            finest, *coarser = index.levels
            levels = [*reversed(coarser), finest if full or not coarser else []]
            windows = [tile for level in levels for tile in level]
        for _ in index.grids(windows, "Indexing"):
            pass
        return index.path

    def draw(self, image: str | Path, question: str, answer: Answer, path: str | Path) -> None:
        """Save a picture of the answer: the overview with its evidence boxed, and the crops."""
        picture = draw_answer(self._source_of(answer, image), question, answer)
        save_picture(picture, Path(path).expanduser(), [*self.toolkit.inputs])

    def close(self) -> None:
        self.toolkit.close()

    def _source_of(self, result: Answer | Scene, image: str | Path) -> Raster:
        """The image that a result is about, in the pixels of its boxes."""
        opened, record = self.toolkit.images.get(image), result.provenance
        if record and record.image != opened.fingerprint:
            raise InputError(
                f"This result is not from {opened.viewed.name} as it is now read: the file or"
                " the setting `bands` differs."
            )
        self.toolkit.inputs.update(opened.viewed.inputs)
        return opened.viewed

    def _invoke(self, asked: Question, within: Areas, on_progress: Listener | None) -> Result:
        asked["within"] = None if within is None else str(within)
        # A LANGSMITH_TRACING meant for another program would upload the question and its answer.
        with langsmith.tracing_context(enabled=False):
            result = self.graph.invoke(asked, {"configurable": {"on_progress": on_progress}})
        return cast(Result, result)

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

    def __init__(self, ask: Callable[..., Answer]) -> None:
        self._events: SimpleQueue[Progress | Answer | BaseException] = SimpleQueue()
        self._stopped = threading.Event()

        def work() -> None:
            try:
                self._events.put(ask(on_progress=self._hear))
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
