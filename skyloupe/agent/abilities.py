"""What an assistant can do with an agent. MCP and LangChain take their tools from these methods,
so each docstring and argument is written for a model to read."""

import threading
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Annotated, TypeVar, cast

from cachetools import FIFOCache
from pydantic import Field

from skyloupe.agent.replies import PAGE, AnswerPage, ImagePage, ScenePage, Sight
from skyloupe.core.answer import Answer
from skyloupe.core.errors import InputError
from skyloupe.imagery.drawing import draw_small, draw_view
from skyloupe.imagery.folder import ImageFile
from skyloupe.imagery.jpeg import as_jpeg
from skyloupe.tools.answering.inventory import list_contents
from skyloupe.tools.pointing import read_box

if TYPE_CHECKING:
    from skyloupe.agent.agent import Agent

T = TypeVar("T")
ImageName = Annotated[str, Field(description="A name from list_images, such as 'port.tif'.")]
Offset = Annotated[int, Field(ge=0, description="0 at first; then the last `next_offset`.")]
PixelBox = Annotated[list[float], Field(min_length=4, max_length=4)]

_IMAGES_A_PAGE = 100
_PAGED_RESULTS = 8  # kept, so that further pages are of the same result and add no turn


class Abilities:
    def __init__(self, agent: "Agent") -> None:
        if not agent.settings.folder:
            raise InputError("Set `folder`: a model that picks the files must be kept to one.")
        self._agent, self._lock = agent, threading.Lock()
        self._paged = FIFOCache[Hashable, object](_PAGED_RESULTS)

    def list_images(
        self,
        contains: Annotated[str, Field(description="Only names that hold this text.")] = "",
        offset: Offset = 0,
    ) -> ImagePage:
        """List the aerial, satellite and drone images that the other tools can open."""
        folder = self._agent.settings.folder
        assert folder
        names = [name for name in self._agent.images() if contains.casefold() in name.casefold()]
        shown = names[offset : offset + _IMAGES_A_PAGE]
        files = [ImageFile(name=name, bytes=(folder / name).stat().st_size) for name in shown]
        page = ImagePage(text=f"Images: {len(names)}.", images=files)
        return page.at(offset, len(names), _IMAGES_A_PAGE)

    def ask(
        self,
        image: ImageName,
        question: Annotated[str, Field(description="One question, in plain English.")],
        choices: Annotated[list[str] | None, Field(description="Answers to pick from.")] = None,
        thread: Annotated[
            str | None,
            Field(description="Any name. Questions that share it can refer to earlier ones."),
        ] = None,
        offset: Offset = 0,
    ) -> AnswerPage:
        """Answer a question about a large overhead image, with boxes and coordinates as evidence.

        It can locate, count, measure, compare and describe things, with conditions on colour, size
        and place: "How many white boats over 20 m are near the pier?". With a `thread`, follow-ups
        work: "only the red ones", "what is next to it?". Tell the user when the status is `unsure`;
        `not_found` means that it searched and the thing is not there.
        """
        asked = image, question, choices
        answer = self._once(
            ("ask", repr(asked), thread), offset, lambda: self._agent.ask(*asked, thread=thread)
        )
        return self._page(image, answer, offset)

    def find(
        self,
        image: ImageName,
        thing: Annotated[str, Field(description="Such as 'red ship' or 'pool next to a school'.")],
    ) -> AnswerPage:
        """Find the best place for one thing: its pixel box, latitude and longitude.

        This is the quickest search, and stops at the first sure match. To get every one, use `ask`
        with "How many ...?".
        """
        if not thing.strip():
            raise InputError("Name the thing to find.")
        return self._page(image, self._agent.ask(image, f"Find {thing}"), 0)

    def scene_graph(
        self,
        image: ImageName,
        things: Annotated[
            list[str] | None,
            Field(max_length=12, description="Plain nouns, such as ['ship', 'pier']."),
        ] = None,
        offset: Offset = 0,
    ) -> ScenePage:
        """List every object of some kinds, with sizes, colours and relations such as "next to".

        With no `things` it lists whatever is most clearly there, which is the slowest call.
        """
        asked = image, tuple(things or ())
        scene = self._once(("scene", asked), offset, lambda: self._agent.scene(*asked))
        page = ScenePage.of(scene, list_contents(scene).text, offset)
        raster = self._agent.toolkit.images.get(image).viewed
        page.picture = as_jpeg(draw_small(raster, scene.objects, offset))
        return page

    def view(
        self,
        image: ImageName,
        box: Annotated[
            PixelBox | None, Field(description="[x1, y1, x2, y2] in pixels; else the whole image.")
        ] = None,
    ) -> Sight:
        """Look at a region of an image yourself, to check evidence or see detail.

        Pixels count from the top left. Give a box a few times the size of the object.
        """
        raster = self._agent.toolkit.open(image).viewed
        shown, size = read_box(box or raster.bounds, raster).rounded(), raster.bounds[2:]
        scale = f", at {raster.metres_per_pixel:.3g} m a pixel" if raster.metres_per_pixel else ""
        return Sight(
            text="Pixels {} of an image of {} x {}{}.".format([*shown], *size, scale),
            box=shown,
            lonlat=raster.lonlat(shown.centre),
            image_size=size,
            picture=as_jpeg(draw_view(raster, shown)),
        )

    def _page(self, image: str, answer: Answer, offset: int) -> AnswerPage:
        page = AnswerPage.of(answer, offset)
        page.picture = self._agent.small_picture(image, answer, offset) if page.evidence else None
        return page

    def _once(self, key: Hashable, offset: int, work: Callable[[], T]) -> T:
        with self._lock:
            if offset and (kept := self._paged.get(key)):
                return cast(T, kept)
        result = work()
        with self._lock:
            self._paged.pop(key, None)
            if len(getattr(result, "evidence", None) or getattr(result, "objects", ())) > PAGE:
                self._paged[key] = result
        return result
