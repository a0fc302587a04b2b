"""The routes for programs: questions, scenes, threads and traces."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Path, Query, Request
from fastapi.responses import HTMLResponse
from pydantic import BaseModel, Field
from sse_starlette import EventSourceResponse

from skyloupe.agent.abilities import Abilities, PixelBox
from skyloupe.agent.agent import Agent
from skyloupe.agent.replies import ImagePage
from skyloupe.core.answer import Answer
from skyloupe.core.conversation import Turn
from skyloupe.core.scene import Scene
from skyloupe.core.trace import Trace
from skyloupe.imagery.info import ImageInfo
from skyloupe.interfaces.serving.work import done_for, streamed

# Not a run's number: one caller could then reach the picture that another attached.
TraceName = Annotated[str, Path(pattern="^([0-9a-f]{12}|[0-9a-f]{32})$")]


class Asked(BaseModel, extra="forbid"):
    image: str = Field(description="Its path within the served folder.")
    question: str = ""
    choices: list[str] | None = None
    like: PixelBox | None = Field(None, description="Find more like what is in this box.")
    within: list[tuple[float, float]] | None = Field(None, description="A polygon, in pixels.")
    thread: str | None = Field(None, description="Questions that share it can refer back.")


class SceneAsked(BaseModel, extra="forbid"):
    image: str
    things: list[str] = Field([], max_length=12, description="Else what is most clearly there.")


def rest_routes(agent: Agent) -> APIRouter:
    api, able, jobs = APIRouter(), Abilities(agent), agent.jobs

    @api.get("/images")
    def images(contains: str = "", offset: Annotated[int, Query(ge=0)] = 0) -> ImagePage:
        """The images in the folder, a hundred at a time."""
        return able.list_images(contains, offset)

    @api.get("/info")
    async def info(request: Request, image: str) -> ImageInfo:
        """How an image is read: its size, bands and place."""
        found = await done_for(request, jobs, partial(agent.info, image))
        return found.model_copy(update={"name": image})

    @api.post("/ask")
    async def ask(request: Request, asked: Asked) -> Answer:
        return await done_for(request, jobs, partial(agent.ask, **dict(asked)))

    @api.post("/ask/stream", response_class=EventSourceResponse)
    async def ask_with_progress(asked: Asked) -> EventSourceResponse:
        """Server-sent events: `progress` as the work goes on, and then `answer` or `error`."""
        return streamed(jobs, partial(agent.ask, **dict(asked)), "answer")

    @api.post("/scene")
    async def scene(request: Request, asked: SceneAsked) -> Scene:
        """Every object of some kinds, and their relations."""
        return await done_for(request, jobs, partial(agent.scene, asked.image, asked.things))

    @api.get("/threads/{thread:path}")
    def history(thread: str) -> list[Turn]:
        """A conversation's questions and answers, in order."""
        return agent.history(thread)

    @api.get("/traces/{trace}.html", response_class=HTMLResponse)
    async def explain(request: Request, trace: TraceName) -> str:
        """The run behind an answer's `trace`, as one page with its heat maps and crops."""
        return await done_for(request, jobs, partial(agent.explain, trace))

    @api.get("/traces/{trace}")
    def record(trace: TraceName) -> Trace:
        return agent.trace(trace)

    return api
