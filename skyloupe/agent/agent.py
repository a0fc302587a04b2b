"""`Agent`: ask questions of images, index them, and teach it examples."""

import asyncio
import os
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import aclosing, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypedDict, Unpack

from skyloupe.agent.batch import Batch, run_batch
from skyloupe.agent.diagnosis import with_earlier_work
from skyloupe.agent.jobs import Jobs
from skyloupe.agent.runner import Runner
from skyloupe.agent.teacher import Teacher
from skyloupe.core.answer import Answer, Hits
from skyloupe.core.conversation import Turn
from skyloupe.core.errors import ForbiddenError, ImageError, InputError
from skyloupe.core.progress import Listener, Progress
from skyloupe.core.scene import Scene
from skyloupe.core.settings import Settings
from skyloupe.core.trace import Trace
from skyloupe.formats.areas import as_drawn
from skyloupe.formats.exports import export
from skyloupe.formats.questions import find_images
from skyloupe.graphs.state import Question, Result
from skyloupe.imagery.drawing import (
    draw_answer,
    draw_overview,
    draw_small,
    save_picture,
)
from skyloupe.imagery.fence import is_url
from skyloupe.imagery.folder import image_names
from skyloupe.imagery.info import ImageInfo
from skyloupe.imagery.jpeg import as_jpeg
from skyloupe.imagery.raster import Raster
from skyloupe.tools.patchify import paper_patches
from skyloupe.tools.pointing import MORE_LIKE_THIS
from skyloupe.tools.toolkit import Toolkit

if TYPE_CHECKING:
    from langchain_core.tools import BaseTool

Choices = Sequence[str] | None
Areas = str | Path | Sequence[Sequence[float]] | None
Sources = str | Path | Sequence[str | Path]
Like = str | Path | Sequence[float] | None


class Options(TypedDict, total=False):
    within: Areas
    each: bool
    like: Like
    thread: str | None


class Agent(Teacher):
    """Answers questions about overhead images. Takes any setting as a keyword.

    Models load on first use. Close the agent, or use it in a `with` block, to stop the local
    model server; that also stops when the process ends.
    """

    def __init__(self, **settings: Any) -> None:
        super().__init__(Toolkit(Settings.load(**settings)))
        self.run, self.jobs = Runner(self.toolkit), Jobs()
        self.graph = self.run.graph

    def ask(
        self,
        image: str | Path,
        question: str = "",
        choices: Choices = None,
        *,
        within: Areas = None,
        each: bool = False,
        like: Like = None,
        thread: str | None = None,
        on_progress: Listener | None = None,
    ) -> Answer:
        """`within` limits the question to the polygons in a file, or to one with these corners in
        pixels; `each` adds a row for each polygon.
        `like`, a box or a picture's file, shows the thing; with no question, all are found.
        Questions in one `thread` are kept, and each may refer to the one before."""
        options = Options(within=within, each=each, like=like, thread=thread)
        return self._result(image, question, choices, options, on_progress)["answer"]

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
        asked["within"] = _written(within)
        return self.run(asked, None, on_progress)["scene"]

    def take_turn(
        self, image: str | Path, question: str, choices: Choices = None, **options: Unpack[Options]
    ) -> Turn:
        """`ask`, giving the whole turn, which `ask_again` takes."""
        return Turn.model_validate_json(self._result(image, question, choices, options)["turn"])

    def ask_again(self, thread: str, turn: Turn) -> Turn:
        """Answer a turn afresh, as after a `mark`. The new turn takes its place in the thread."""
        if not turn.focus or turn.focus.image != self.toolkit.open(turn.image).fingerprint:
            raise InputError("That question cannot be asked again: its image has changed.")
        focus = turn.focus.model_dump_json()
        asked = Question(image=turn.image, question=turn.question, focus=focus, again=turn.run)
        return Turn.model_validate_json(self.run(asked, thread)["turn"])

    def batch(
        self,
        questions: str | Path,
        images: Sources,
        out: str | Path,
        *,
        ray: str | None = None,
        workers: int | None = None,
    ) -> Batch:
        """Ask a file of questions of each image, and write .jsonl, .csv or .gpkg. It resumes."""
        paths = (Path(os.path.expanduser(path)) for path in (questions, out))  # noqa: PTH111
        return run_batch(self, next(paths), _listed(images), next(paths), ray, workers)

    def search(self, thing: str, images: Sources, top: int = 5) -> Hits:
        """The best places for a thing, across those of the images that are indexed."""
        from skyloupe.tools.collection import search_images

        return search_images(self.toolkit, thing, find_images(_listed(images)), top)

    def history(self, thread: str) -> list[Turn]:
        """A thread's questions and answers, in order."""
        return self.run.threads.turns(thread)

    def forget(self, thread: str) -> None:
        self.run.threads.delete(thread)

    def images(self) -> list[str]:
        """The names of the images in the setting `folder`."""
        if not (fence := self.toolkit.images.fence):
            raise InputError("Set `folder` to list the images in it.")
        return image_names(fence)

    def tools(self, steps: bool = False, pictures: bool = False) -> "list[BaseTool]":
        """LangChain tools for the images in `folder`. `steps` adds the graph's single steps, and
        `pictures` is for a model that takes pictures in a tool's result."""
        from skyloupe.agent.toolbelt import langchain_tools

        return langchain_tools(self, steps, pictures)

    def trace(self, run: Answer | str = "last") -> Trace:
        """The record of an answer's run, or of a run by its number."""
        traces, fence = self.toolkit.traces, self.toolkit.images.fence
        trace = traces.find(run if isinstance(run, str) else run.trace or "")
        if fence and not (fence.allows_urls if is_url(trace.image) else fence.holds(trace.image)):
            raise ForbiddenError("That run was on an image outside `folder`.")
        return with_earlier_work(trace, traces)

    def explain(self, run: Answer | str = "last") -> str:
        """A trace as one page of HTML, with its heat maps and crops."""
        from skyloupe.agent.trace_page import trace_page

        trace, raster = self.trace(run), None
        with suppress(ImageError):
            if (opened := self.toolkit.open(trace.image)).fingerprint == trace.fingerprint:
                raster = opened.viewed
        return trace_page(trace, raster)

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
        job = self.jobs.start(partial(self.ask, image, question, choices, **options))
        try:
            yield from job.events()
            yield job.future.result()
        finally:
            job.stop()

    async def astream(
        self, image: str | Path, question: str, choices: Choices = None, **options: Unpack[Options]
    ) -> AsyncIterator[Progress | Answer]:
        """`stream`, without blocking the event loop."""
        job = self.jobs.start(partial(self.ask, image, question, choices, **options))
        try:
            async with aclosing(job.aevents()) as events:
                async for event in events:
                    yield event
            yield job.future.result()
        finally:
            job.stop()

    async def aask(
        self, image: str | Path, question: str, choices: Choices = None, **options: Unpack[Options]
    ) -> Answer:
        """`ask`, without blocking the event loop. Cancelling it stops the work."""
        work = partial(self.ask, image, question, choices, **options)
        return await self.jobs.start(work).result()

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

    def small_picture(self, image: str | Path, answer: Answer, first: int = 0) -> bytes:
        """The evidence as a JPEG that suits a chat, with a few crops from `first` on."""
        return as_jpeg(draw_small(self._source_of(answer, image), answer.evidence, first))

    def close(self) -> None:
        self.jobs.stop()
        self.run.close()
        self.toolkit.close()

    def _result(
        self,
        image: str | Path,
        question: str,
        choices: Choices,
        options: Options,
        on_progress: Listener | None = None,
    ) -> Result:
        asked = Question(image=str(image), question=question, choices=choices)
        asked["within"], asked["each"] = _written(options.get("within")), options.get("each", False)
        if (like := options.get("like")) is not None:
            written = str(like) if isinstance(like, str | Path) else ",".join(map(str, like))
            asked["like"], asked["question"] = written, question or MORE_LIKE_THIS
            if isinstance(like, str | Path):
                self.toolkit.inputs.add(Path(like).expanduser().absolute())
        return self.run(asked, options.get("thread"), on_progress)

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

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.close)


def _listed(images: Sources) -> list[str]:
    return [str(images)] if isinstance(images, str | Path) else [*map(str, images)]


def _written(within: Areas) -> str | None:
    if isinstance(within, str | Path):
        return str(within)
    return None if within is None else as_drawn(within) if len(within) else ""
