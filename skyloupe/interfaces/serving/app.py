"""The HTTP application."""

from importlib.metadata import version
from typing import Literal

from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import ASGIApp

from skyloupe.agent.agent import Agent
from skyloupe.core.errors import SkyloupeError
from skyloupe.interfaces.serving.completions import completion_routes
from skyloupe.interfaces.serving.guard import Guard, Policy, refusal
from skyloupe.interfaces.serving.page import add_page
from skyloupe.interfaces.serving.pictures import picture_routes
from skyloupe.interfaces.serving.rest import rest_routes
from skyloupe.interfaces.serving.turns import turn_routes
from skyloupe.interfaces.serving.uploads import upload_routes
from skyloupe.interfaces.serving.work import UNEXPECTED, status_of


class Health(BaseModel):
    status: Literal["ok"] = "ok"
    version: str
    under_way: int


def build_app(agent: Agent, policy: Policy, public_url: str | None = None) -> ASGIApp:
    app = FastAPI(
        title="Skyloupe",
        summary="Ask a question of a huge overhead image, and get an answer with evidence.",
        version=version("skyloupe"),
        redoc_url=None,
    )
    # The guard checks the token; this only puts it in the OpenAPI description.
    token = [Depends(HTTPBearer(auto_error=False))]
    for routes in picture_routes(agent), turn_routes(agent), rest_routes(agent):
        app.include_router(routes, prefix="/api", dependencies=token)
    app.include_router(upload_routes(agent, policy), prefix="/api", dependencies=token)
    app.include_router(completion_routes(agent, public_url), dependencies=token)
    add_page(app, policy)

    @app.get("/health")
    async def health() -> Health:
        return Health(version=app.version, under_way=len(agent.jobs))

    @app.exception_handler(SkyloupeError)
    async def failed(request: Request, error: SkyloupeError) -> Response:
        status = status_of(error)
        message = str(error).encode(errors="replace").decode()
        return refusal(status, message, **{"retry_after": "5"} if status == 429 else {})

    @app.exception_handler(Exception)
    async def crashed(request: Request, error: Exception) -> Response:
        return refusal(500, UNEXPECTED)

    @app.exception_handler(HTTPException)
    async def refused(request: Request, error: HTTPException) -> Response:
        return refusal(error.status_code, error.detail)

    @app.exception_handler(RequestValidationError)
    async def malformed(request: Request, error: RequestValidationError) -> Response:
        """FastAPI's own reply would echo the request, attachments and all."""
        first = error.errors()[0]
        return refusal(422, f"{'.'.join(map(str, first['loc']))}: {first['msg']}.")

    return Guard(app, policy)
