"""Skyloupe as a model behind OpenAI's chat API."""

import json
import time
import uuid
from collections.abc import AsyncIterator
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Path, Request
from fastapi.responses import FileResponse, JSONResponse, Response
from pydantic import BaseModel, Field
from sse_starlette import EventSourceResponse

from skyloupe.agent.agent import Agent
from skyloupe.core.errors import SkyloupeError
from skyloupe.interfaces.serving.dialogue import PICTURE, Chain, Dialogue, escaped
from skyloupe.interfaces.serving.messages import Message, chore_reply
from skyloupe.interfaces.serving.work import done_for, outcome, steps_of

_MODEL = {"id": "skyloupe", "object": "model", "created": 0, "owned_by": "skyloupe"}
_USAGE = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}
_CHUNK_CHARS = 8000  # some clients refuse a long line, and a picture is one


class ChatRequest(BaseModel):
    """Tools and sampling settings are accepted, and ignored."""

    model: str = "skyloupe"
    messages: list[Message] = Field(min_length=1)
    stream: bool | None = False
    stream_options: dict[str, Any] | None = None


def completion_routes(agent: Agent, public_url: str | None) -> APIRouter:
    routes, dialogue, jobs = APIRouter(), Dialogue(agent, public_url), agent.jobs

    @routes.get("/v1/models")
    async def models() -> dict[str, Any]:
        return {"object": "list", "data": [_MODEL]}

    @routes.get("/v1/models/{name}")
    async def model(name: str) -> dict[str, Any]:
        if name != _MODEL["id"]:
            raise HTTPException(404, "The only model here is 'skyloupe'.")
        return _MODEL

    @routes.post("/v1/chat/completions")
    async def complete(request: Request, body: ChatRequest) -> Response:
        """The image is an attachment, or a file in the folder that a message names."""
        await model(body.model)
        chain: Chain | str = chore_reply(body.messages) or ""
        if not chain:
            chain = await done_for(request, jobs, partial(dialogue.chain, body.messages))
        head = {
            "id": f"chatcmpl-{uuid.uuid4().hex}",
            "created": int(time.time()),
            "model": body.model,
        }
        if body.stream:
            counts = bool((body.stream_options or {}).get("include_usage"))
            return EventSourceResponse(stream(head, chain, counts), sep="\n")
        if not isinstance(chain, str):
            chain = await done_for(request, jobs, partial(dialogue.reply, chain))
        message = {"role": "assistant", "content": chain}
        choices = [{"index": 0, "message": message, "finish_reason": "stop"}]
        return JSONResponse(
            head | {"object": "chat.completion", "choices": choices, "usage": _USAGE}
        )

    async def stream(head: dict[str, Any], chain: Chain | str, counts: bool) -> AsyncIterator[str]:
        head = head | {"object": "chat.completion.chunk"}

        def chunk(finish: str | None = None, **delta: str) -> str:
            return json.dumps(
                head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}
            )

        job, steps = None, set[str]()
        try:
            yield chunk(role="assistant", content="")
            if not isinstance(chain, str):
                # Front ends show the steps as the model's thinking.
                async for step in steps_of(job := jobs.start(partial(dialogue.reply, chain))):
                    if step.message not in steps:
                        steps.add(step.message)
                        yield chunk(reasoning_content=f"{escaped(step.message)}.\n")
                chain = outcome(job)
            for start in range(0, len(chain), _CHUNK_CHARS):
                yield chunk(content=chain[start : start + _CHUNK_CHARS])
            yield chunk("stop")
            if counts:
                yield json.dumps(head | {"choices": [], "usage": _USAGE})
        except SkyloupeError as error:
            yield json.dumps({"error": {"message": str(error), "type": "server_error"}})
        finally:
            if job:
                job.stop()
        yield "[DONE]"

    @routes.get("/pictures/{name}.jpg", include_in_schema=False)
    def picture(name: Annotated[str, Path(pattern="^[0-9a-f]{32}$")]) -> Response:
        if not (path := agent.toolkit.cache.images / name / PICTURE).is_file():
            raise HTTPException(404, "That picture is no longer kept. Ask again.")
        return FileResponse(path)

    return routes
