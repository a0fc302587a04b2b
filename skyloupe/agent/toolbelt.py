"""An agent's abilities and steps as LangChain tools."""

import base64
import inspect
from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any

from langchain_core.tools import BaseTool, StructuredTool, ToolException
from pydantic import create_model
from pydantic_core import to_json

from skyloupe.agent.abilities import Abilities
from skyloupe.agent.replies import Reply
from skyloupe.agent.steps import Steps
from skyloupe.core.errors import SkyloupeError

if TYPE_CHECKING:
    from skyloupe.agent.agent import Agent


def langchain_tools(agent: "Agent", steps: bool, pictures: bool) -> list[BaseTool]:
    able, stepper = Abilities(agent), Steps(agent.toolkit)
    methods: list[Callable[..., object]] = [able.list_images, able.ask, able.find, able.scene_graph]
    methods += [able.view] * pictures
    if steps:
        methods += [stepper.plan, stepper.patchify, stepper.text_image_retrieval]
        methods += [stepper.library_lookup, stepper.image_image_retrieval]
    return [_tool(agent, method, pictures) for method in methods]


def _tool(agent: "Agent", method: Callable[..., object], pictures: bool) -> BaseTool:
    @wraps(method)
    def run(**arguments: Any) -> tuple[object, object]:
        try:
            result = method(**arguments)
        except SkyloupeError as error:  # the model can read it, and try again
            raise ToolException(str(error)) from error
        if not isinstance(result, Reply):
            return to_json(result, inf_nan_mode="null").decode(), None
        content: object = result.words()
        if pictures and result.picture:
            data = base64.b64encode(result.picture).decode()
            picture = {"type": "image", "base64": data, "mime_type": "image/jpeg"}
            content = [{"type": "text", "text": content}, picture]
        return content, result.model_dump(mode="json")

    async def arun(**arguments: Any) -> tuple[object, object]:
        return await agent.jobs.start(lambda: run(**arguments)).result()

    fields: dict[str, Any] = {
        name: (one.annotation, ... if one.default is one.empty else one.default)
        for name, one in inspect.signature(method).parameters.items()
    }
    return StructuredTool(
        name=method.__name__,
        description=inspect.getdoc(method) or "",
        args_schema=create_model(method.__name__, **fields),
        func=run,
        coroutine=arun,
        response_format="content_and_artifact",
        handle_tool_error=True,
    )
