"""The MCP server: an agent's abilities as tools, whose long calls outlive a client's time-out."""

import asyncio
import inspect
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import Annotated, Any

from starlette.types import ASGIApp

from skyloupe.agent.abilities import Abilities, ImageName
from skyloupe.agent.agent import Agent
from skyloupe.agent.jobs import Job, Jobs
from skyloupe.agent.replies import Reply
from skyloupe.core.errors import SkyloupeError, needing_extra
from skyloupe.core.progress import Progress
from skyloupe.interfaces.serving.guard import Guard, Policy
from skyloupe.interfaces.serving.work import outcome, steps_of

with needing_extra("mcp"):
    from mcp.server.mcpserver import Context, Image, MCPServer
    from mcp.server.mcpserver.exceptions import ToolError
    from mcp.server.transport_security import TransportSecuritySettings
    from mcp.types import CallToolResult, ContentBlock, TextContent, ToolAnnotations

_INSTRUCTIONS = (
    "Answers questions about large aerial, satellite and drone images, with evidence. Start with"
    " list_images. The first question on an image can take minutes: when a result's status is"
    " `working`, make the very same call again until it is done."
)
_UNCLAIMED_SECONDS = 900  # then work that nobody came back for is stopped, and its result dropped


@dataclass
class _Call:
    job: Job[Reply]
    arguments: dict[str, Any]
    waiting: int = 0
    expiry: asyncio.TimerHandle | None = None


class _Calls:
    """The work under way, by its tool and arguments, so that the same call picks it up."""

    def __init__(self, jobs: Jobs, patience: float) -> None:
        self._jobs, self._patience, self._calls = jobs, patience, dict[str, _Call]()

    async def wait(
        self, method: Callable[..., Reply], arguments: dict[str, Any], context: Context
    ) -> Reply | Progress:
        """The result, or else how far it has come."""
        key = json.dumps([method.__name__, arguments], sort_keys=True)
        if not (call := self._calls.get(key)):
            # Once a thread moves on, the same words may mean something else.
            if thread := arguments.get("thread"):
                self._drop_all(
                    lambda old: not old.waiting and old.arguments.get("thread") == thread
                )
            job = self._jobs.start(partial(method, **arguments))
            call = self._calls[key] = _Call(job, arguments)
        if call.expiry:
            call.expiry.cancel()
        call.waiting, is_left = call.waiting + 1, False
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(self._patience):
                    # The protocol wants a figure that only ever rises, which a step's does not.
                    events = count(1)
                    async for step in steps_of(call.job):
                        await context.report_progress(next(events), None, step.words)
            is_left = not call.job.future.done()
            return call.job.latest if is_left else outcome(call.job)
        finally:
            call.waiting -= 1
            if is_left and not call.waiting:
                later = asyncio.get_running_loop().call_later
                call.expiry = later(_UNCLAIMED_SECONDS, self._drop, key, call)
            elif not call.waiting:  # it is done, or its last caller has cancelled
                self._drop(key, call)

    def cancel(self, image: str) -> int:
        return self._drop_all(lambda call: Path(call.arguments.get("image", "")) == Path(image))

    def _drop_all(self, is_doomed: Callable[[_Call], bool]) -> int:
        doomed = {key: call for key, call in self._calls.items() if is_doomed(call)}
        for key, call in doomed.items():
            self._drop(key, call)
        return len(doomed)

    def _drop(self, key: str, call: _Call) -> None:
        call.job.stop()
        if self._calls.get(key) is call:
            del self._calls[key]


def build_server(agent: Agent, patience: float = 40) -> MCPServer:
    """After `patience` seconds, a call replies that it is still working."""
    server = MCPServer(
        "skyloupe", instructions=_INSTRUCTIONS, version=version("skyloupe"), log_level="WARNING"
    )
    able, calls = Abilities(agent), _Calls(agent.jobs, patience)
    harmless = ToolAnnotations(read_only_hint=True, open_world_hint=agent.settings.allow_urls)
    for method in (able.list_images, able.ask, able.find, able.scene_graph, able.view):
        tool = _tool(method, calls)
        server.add_tool(tool, method.__name__, None, inspect.getdoc(method), harmless)

    @server.tool(annotations=harmless)
    async def cancel(image: ImageName) -> str:
        """Stop the calls on an image that are still `working`. What they have done is kept."""
        return f"Calls stopped: {calls.cancel(image)}."

    return server


def http_app(server: MCPServer, policy: Policy) -> ASGIApp:
    # The SDK checks Host and Origin only on loopback; the guard does so everywhere.
    unchecked = TransportSecuritySettings(enable_dns_rebinding_protection=False)
    return Guard(server.streamable_http_app(transport_security=unchecked), policy)


def _tool(method: Callable[..., Reply], calls: _Calls) -> Callable[..., Any]:
    signature = inspect.signature(method)
    kind: type[Reply] = signature.return_annotation

    async def tool(context: Context, **arguments: Any) -> CallToolResult:
        try:
            reply = await calls.wait(method, arguments, context)
        except SkyloupeError as error:
            raise ToolError(str(error)) from error
        if isinstance(reply, Progress):
            text = f"Still working. {reply.words}. Make the same call again to get the result."
            reply = kind(text=text, status="working")
        words = reply.text if reply.status == "working" else reply.words()
        content: list[ContentBlock] = [TextContent(text=words)]
        if reply.picture:
            content.append(Image(data=reply.picture, format="jpeg").to_image_content())
        return CallToolResult(content=content, structured_content=reply.model_dump(mode="json"))

    context = inspect.Parameter("context", inspect.Parameter.KEYWORD_ONLY, annotation=Context)
    parameters = [*signature.parameters.values(), context]
    returns = Annotated[CallToolResult, kind]
    tool.__signature__ = inspect.Signature(parameters, return_annotation=returns)  # type: ignore[attr-defined]
    tool.__name__ = method.__name__
    return tool
