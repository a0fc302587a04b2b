"""Doing a request's work in the background, for only as long as its caller is there."""

import asyncio
import json
import logging
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import CancelledError
from contextlib import aclosing
from typing import Any, TypeVar

from pydantic import BaseModel
from sse_starlette import EventSourceResponse
from starlette.requests import Request

from skyloupe.agent.jobs import Job, Jobs
from skyloupe.core import errors
from skyloupe.core.progress import Progress

T = TypeVar("T")

UNEXPECTED = "Skyloupe failed unexpectedly. The server's log has the cause."
_EVENT_SECONDS = 0.2  # the least between two events of one step
_STATUSES = {
    errors.ForbiddenError: 403,
    errors.MissingError: 404,
    errors.BusyError: 429,
    errors.ImageError: 400,
    errors.InputError: 400,
    errors.ServerError: 502,
}


def status_of(error: BaseException) -> int:
    return next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 500)


async def done_for(request: Request, jobs: Jobs, work: Callable[[], T]) -> T:
    """The request's body must have been read."""
    job = jobs.start(work)

    async def stop_if_gone() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        job.stop()

    watcher = asyncio.create_task(stop_if_gone())
    try:
        async for _ in steps_of(job):
            pass
        return outcome(job)
    finally:
        watcher.cancel()
        job.stop()


def streamed(jobs: Jobs, work: Callable[[], BaseModel], name: str) -> EventSourceResponse:
    """Server-sent events: `progress`, and then the result under `name`, or an `error`."""
    jobs.check_room()

    async def events() -> AsyncIterator[dict[str, str]]:
        job = None
        try:
            async for step in steps_of(job := jobs.start(work)):
                yield {"event": "progress", "data": step.model_dump_json()}
            yield {"event": name, "data": outcome(job).model_dump_json()}
        except errors.SkyloupeError as error:
            yield {"event": "error", "data": json.dumps({"message": str(error)})}
        finally:
            if job:
                job.stop()

    return EventSourceResponse(events(), sep="\n")


async def steps_of(job: Job[Any]) -> AsyncIterator[Progress]:
    """Its progress until it ends, thinned to what is worth sending."""
    message, sent = "", 0.0
    async with aclosing(job.aevents()) as events:
        async for event in events:
            if event.message != message or time.monotonic() - sent > _EVENT_SECONDS:
                message, sent = event.message, time.monotonic()
                yield event


def outcome(job: Job[T]) -> T:
    try:
        return job.future.result(0)
    except CancelledError:
        raise errors.SkyloupeError("The work was stopped before it was done.") from None
    except errors.SkyloupeError:
        raise
    except Exception as error:  # a stream has begun, and must still end in a message
        logging.getLogger("skyloupe").exception("A request failed")
        raise errors.SkyloupeError(UNEXPECTED) from error
