"""A chat model that plays back a script, for tests of programs that use Skyloupe."""

import json
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from pydantic import Field


def tool_call(name: str, /, **arguments: object) -> AIMessage:
    """A reply that calls a tool."""
    return AIMessage("", tool_calls=[{"name": name, "args": arguments, "id": uuid.uuid4().hex}])


class ScriptedChatModel(BaseChatModel):
    """Gives `replies` in order, and fails when they run out. It can drive a tool-calling agent,
    or be `served` in place of Skyloupe's own multimodal model."""

    replies: list[str | AIMessage]
    requests: list[list[BaseMessage]] = Field(default_factory=list)
    """The messages that it was given, call by call."""

    def bind_tools(self, tools: object, **options: Any) -> Self:
        return self

    @contextmanager
    def served(self) -> Iterator[str]:
        """A `base_url` on this machine. Requests for a plan use up no reply: rules then read the
        question, and templates word what boxes settle, as with the built-in model."""
        model = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                self._send(200, {"data": [{"id": "scripted"}]})

            def do_POST(self) -> None:
                request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                try:
                    is_plan = "response_format" in request
                    text = "{}" if is_plan else model.invoke(request["messages"]).text
                except IndexError as error:
                    return self._send(400, {"error": str(error)})
                self._send(200, {"choices": [{"message": {"role": "assistant", "content": text}}]})

            def _send(self, status: int, body: object) -> None:
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.end_headers()
                self.wfile.write(json.dumps(body).encode())

            def log_message(self, *_: object) -> None:
                pass

        with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            try:
                yield f"http://127.0.0.1:{server.server_port}/v1"
            finally:
                server.shutdown()

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def _generate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        self.requests.append(messages)
        if len(self.requests) > len(self.replies):
            raise IndexError(f"The script has only {len(self.replies)} replies.")
        reply = self.replies[len(self.requests) - 1]
        message = AIMessage(reply) if isinstance(reply, str) else reply
        return ChatResult(generations=[ChatGeneration(message=message)])
