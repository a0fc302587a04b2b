"""The routes of a conversation that is checked and corrected: turns, marks and exports."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, Self

import shapely
from fastapi import APIRouter, Request
from fastapi.responses import Response
from pydantic import BaseModel, Field
from sse_starlette import EventSourceResponse

from skyloupe.agent.abilities import PixelBox
from skyloupe.agent.agent import Agent
from skyloupe.core.answer import Answer
from skyloupe.core.conversation import Turn
from skyloupe.core.errors import InputError, MissingError
from skyloupe.formats.areas import is_drawn
from skyloupe.interfaces.serving.rest import Asked
from skyloupe.interfaces.serving.work import done_for, streamed

_MEDIA = {"geojson": "application/geo+json", "csv": "text/csv", "png": "image/png"}


class AskedInThread(Asked):
    thread: str


class ShownTurn(BaseModel):
    run: str
    question: str
    answer: Answer
    within: list[tuple[float, float]] | None = Field(description="The polygon, in pixels.")
    names: dict[str, str] = Field(description="For each label of the evidence, its bare noun.")
    is_count: bool
    marks: str = Field(description="The version of the image's marks that it heeded.")

    @classmethod
    def of(cls, turn: Turn) -> Self:
        plan, area = (turn.focus.asked, turn.focus.within) if turn.focus else (None, None)
        sought = plan.sought if plan else []
        names = {one.phrase: one.name for one in sought if not (one.like and one.name == "match")}
        told = {one.phrase for one in sought}
        names |= {one.label: one.label for one in turn.answer.evidence if one.label not in told}
        corners = shapely.from_wkt(area).exterior.coords[:-1] if area and is_drawn(area) else None
        is_count = bool(plan and plan.intent == "count")
        marks = turn.answer.provenance.models.get("marks", "") if turn.answer.provenance else ""
        return cls(**dict(turn), within=corners, names=names, is_count=is_count, marks=marks)


class Mark(BaseModel):
    image: str
    box: PixelBox
    label: str = Field(max_length=100)
    right: bool = Field(description="True for a thing that was missed, false for a wrong box.")


class KeptMark(Mark):
    id: str


class Marks(BaseModel):
    version: str
    marks: list[KeptMark]


def turn_routes(agent: Agent) -> APIRouter:
    api, kit, jobs = APIRouter(), agent.toolkit, agent.jobs

    @api.get("/turns")
    async def turns(request: Request, image: str, thread: str) -> list[ShownTurn]:
        """A thread's turns that are about this image, as it now is."""

        def read() -> list[ShownTurn]:
            now = kit.open(image).fingerprint
            told = ((turn, turn.answer.provenance) for turn in agent.history(thread))
            return [ShownTurn.of(turn) for turn, record in told if record and record.image == now]

        return await done_for(request, jobs, read)

    @api.post("/turns", response_class=EventSourceResponse)
    async def ask(asked: AskedInThread) -> EventSourceResponse:
        """Server-sent events: `progress`, and then `turn` or `error`."""
        return streamed(jobs, lambda: ShownTurn.of(agent.take_turn(**dict(asked))), "turn")

    @api.post("/threads/{thread}/{run}/again", response_class=EventSourceResponse)
    async def again(thread: str, run: str) -> EventSourceResponse:
        """Answer a turn afresh, as after a mark. The events are those of a new turn."""
        turn = partial(agent.run.threads.turn, thread, run)
        return streamed(jobs, lambda: ShownTurn.of(agent.ask_again(thread, turn())), "turn")

    @api.get("/threads/{thread}/{run}.{ending}", response_class=Response)
    async def export(
        request: Request, thread: str, run: str, ending: Literal["geojson", "csv", "png"]
    ) -> Response:
        """A turn's objects, or its picture."""

        def write(path: Path) -> None:
            turn = agent.run.threads.turn(thread, run)
            if ending == "png":
                agent.draw(turn.image, turn.question, turn.answer, path)
            else:
                agent.export(turn.image, turn.answer, path)

        data = await done_for(request, jobs, partial(_written, f"answer.{ending}", write))
        return Response(data, media_type=_MEDIA[ending])

    @api.get("/marks")
    async def marks(request: Request, image: str) -> Marks:
        now = (await done_for(request, jobs, partial(kit.open, image))).fingerprint
        kept = [
            KeptMark(image=image, box=[*one.box], label=one.label[:100], right=one.is_right, id=id)
            for one, id in kit.library.marks_and_ids(now)
        ]
        return Marks(version=kit.library.marks_version(now), marks=kept)

    @api.post("/marks")
    async def mark(request: Request, marked: Mark) -> KeptMark:
        """Correct a box. The library learns it, and later answers heed it."""
        id = await done_for(request, jobs, partial(agent.mark, **dict(marked)))
        return KeptMark(id=id, **dict(marked))

    @api.delete("/marks/{id}", status_code=204)
    def undo(id: str, image: str) -> None:
        kit.library.unmark(kit.open(image).fingerprint, id)

    @api.get("/labels", response_class=Response)
    async def labels(request: Request, image: str) -> Response:
        """COCO labels of every object of the kinds that were corrected in an image. Training takes
        whatever has no box for background, so the corrections alone would mislead it."""

        def write(path: Path) -> None:
            if not (marks := kit.library.marks(kit.open(image).fingerprint)):
                raise MissingError("Nothing has been corrected in this image.")
            names = sorted({one.label for one in marks})
            if not (scene := agent.scene(image, names)).objects:
                raise InputError(f"No {' or '.join(names)} is left to label.")
            agent.export(image, scene, path)

        data = await done_for(request, jobs, partial(_written, "labels.coco.json", write))
        return Response(data, media_type="application/json")

    return api


def _written(name: str, write: Callable[[Path], None]) -> bytes:
    with TemporaryDirectory() as folder:
        write(path := Path(folder, name))
        return path.read_bytes()
