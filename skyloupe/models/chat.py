"""A chat model behind any OpenAI-compatible server."""

import ipaddress
import os
import re
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

import openai
from PIL import Image
from pydantic import BaseModel, SecretStr

from skyloupe.core.errors import ServerError, one_line
from skyloupe.core.progress import wait_until
from skyloupe.core.trace import brief, span
from skyloupe.imagery.jpeg import as_jpeg, data_url
from skyloupe.imagery.rendering import Pixels

Part = str | Pixels

_RETRIES = 1  # of a request that was refused or dropped
_LONGEST_PAUSE = 20  # seconds
_ABOUT_IMAGES = re.compile(r"image|multi-?modal|vision|mmproj", re.IGNORECASE)
_THINKING = re.compile(r"\A.*</think>|<think>.*\Z", re.DOTALL)
_MIN_TOKENS_PER_IMAGE = 40
_COUNTS = "prompt_tokens", "completion_tokens"


class ChatModel:
    def __init__(
        self, base_url: str, model: str | None, api_key: SecretStr | None, timeout: float
    ) -> None:
        address = urlsplit(base_url)
        self._server = f"{address.scheme}://{address.netloc.rpartition('@')[2]}"
        self.known_model, self._timeout = model, timeout
        self._sees_images = False
        is_openai = (address.scheme, address.hostname) == ("https", "api.openai.com")
        key = api_key.get_secret_value() if api_key else None
        # Left to itself, the client sends the OPENAI_* variables to whatever server it is given.
        self._client = openai.OpenAI(
            base_url=base_url if address.path.strip("/") else f"{base_url.rstrip('/')}/v1",
            api_key=key or (is_openai and os.environ.get("OPENAI_API_KEY")) or "no-key-set",
            timeout=openai.Timeout(timeout, connect=min(timeout, 5)),
            max_retries=_RETRIES,
            http_client=openai.DefaultHttpxClient(
                trust_env=not _is_loopback(address.hostname),
                event_hooks={"response": [self._give_up_early]},
            ),
        )
        if not is_openai:
            self._client.organization = self._client.project = None
            self._client._custom_headers = {}

    @property
    def model(self) -> str:
        """The model asked for, or else the only one that the server has."""
        if self.known_model:
            return self.known_model
        with self._failures():
            names = [str(entry.id) for entry in self._in_time(self._client.models.list).data or []]
        if len(names) != 1:
            offer = ", ".join(names[:8]) or "none"
            raise ServerError(f"Set the model to use; the server at {self._server} lists: {offer}.")
        self.known_model = names[0]
        return names[0]

    def complete(
        self, parts: Sequence[Part], max_tokens: int, schema: type[BaseModel] | None = None
    ) -> str:
        """The reply to one message, less any thinking. Not every server honours `schema`."""
        extra: dict[str, Any] = {}
        if schema:
            described = {"name": schema.__name__, "schema": schema.model_json_schema()}
            extra["response_format"] = {"type": "json_schema", "json_schema": described}
        reply = self._send(parts, max_tokens, **extra)
        self._check_images_arrived(parts, reply)
        choice = reply.choices[0]
        if text := _THINKING.sub("", choice.message.content or "").strip():
            return text
        cause = "used all its tokens thinking" if choice.finish_reason == "length" else "was silent"
        raise ServerError(f"The model {self.model} at {self._server} {cause}, and gave no answer.")

    def close(self) -> None:
        self._client.close()

    def _send(self, parts: Sequence[Part], max_tokens: int, **extra: Any) -> Any:
        texts = [part for part in parts if isinstance(part, str)]
        has_images = len(texts) < len(parts)
        content: Any = [_content(part) for part in parts] if has_images else "\n".join(texts)
        model = self.model
        shown = "\n".join(
            part if isinstance(part, str) else "[a picture of {1} x {0} px]".format(*part.shape)
            for part in parts
        )
        with span("chat", "model", model=model, max_tokens=max_tokens) as recorded:
            recorded.inputs["prompt"] = shown
            with self._failures(has_images):
                reply = self._in_time(
                    self._client.chat.completions.create,
                    model=model,
                    messages=[{"role": "user", "content": content}],
                    max_tokens=max_tokens,  # the one name for it that every server takes
                    temperature=0,
                    **extra,
                )
            choices = getattr(reply, "choices", None)
            if not (choices and getattr(choices[0], "message", None)):  # an error with HTTP 200
                raise self._refusal(getattr(reply, "model_extra", reply), has_images)
            tokens = {n: getattr(reply.usage, n, None) for n in _COUNTS}
            recorded.outputs = brief(tokens) | {"reply": str(choices[0].message.content or "")}
            recorded.summary = f"{model} said: {one_line(recorded.outputs['reply'], 200)}"
        return reply

    def _check_images_arrived(self, parts: Sequence[Part], reply: Any) -> None:
        """Some servers drop a text-only model's images in silence. The token count shows it."""
        texts = [part for part in parts if isinstance(part, str)]
        images, used = len(parts) - len(texts), _prompt_tokens(reply)
        if self._sees_images or not images or not used:
            return
        if used < len("".join(texts)) / 3 + images * _MIN_TOKENS_PER_IMAGE:
            padded = self._send([*texts, "one two three four five six seven eight"], max_tokens=1)
            if _prompt_tokens(padded) > used:
                raise self._text_only("it ignored the images")
        self._sees_images = True

    def _in_time(self, request: Callable[..., Any], **arguments: Any) -> Any:
        """The client's own timeout is for each read, so a reply that trickles would never end."""
        reply: Future[Any] = Future()

        def send() -> None:
            try:
                reply.set_result(request(**arguments))
            except Exception as error:
                reply.set_exception(error)

        threading.Thread(target=send, name="skyloupe-request", daemon=True).start()
        deadline = time.monotonic() + self._timeout
        wait_until(
            lambda seconds: wait([reply], seconds).done or time.monotonic() > deadline,
            "Waiting for the model",
        )
        return reply.result(0)

    def _give_up_early(self, response: Any) -> None:
        """The client would sleep for up to two minutes, if Retry-After asked it to."""
        pause = response.headers.get("retry-after", "0")
        if not pause.isdecimal() or int(pause) > min(_LONGEST_PAUSE, self._timeout / 2):
            response.headers["x-should-retry"] = "false"

    @contextmanager
    def _failures(self, has_images: bool = False) -> Iterator[None]:
        try:
            yield
        except (openai.APITimeoutError, TimeoutError) as error:
            raise ServerError(
                f"The model server at {self._server} is too slow: it timed out after "
                f"{self._timeout:g} s. Raise the timeout setting to wait longer."
            ) from error
        except openai.APIConnectionError as error:
            raise ServerError(
                f"Cannot reach the model server at {self._server}, or it hung up: "
                f"{one_line(error.__cause__ or error)}. Is it running?"
            ) from error
        except openai.APIStatusError as error:
            busy = ", too many requests" * (error.status_code == 429)
            status = f" (HTTP {error.status_code}{busy})"
            raise self._refusal(error.body, has_images, status) from error
        except (openai.APIError, ValueError, AttributeError) as error:
            raise ServerError(
                f"The server at {self._server} did not reply as an OpenAI-compatible one does."
            ) from error

    def _refusal(self, body: object, has_images: bool, status: str = "") -> ServerError:
        while isinstance(body, dict) and (keys := body.keys() & {"error", "message", "detail"}):
            body = body[max(keys)]
        reason = one_line(str(body).replace(self._client.api_key, "***"))
        if has_images and _ABOUT_IMAGES.search(reason):
            return self._text_only(reason)
        return ServerError(f"The model server at {self._server} refused{status}: {reason}")

    def _text_only(self, reason: str) -> ServerError:
        return ServerError(
            f"The model {self.model} at {self._server} did not take the images ({reason}). "
            "If it is text-only, set model to a multimodal one; if it takes few, lower max_crops."
        )


def _content(part: Part) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    url = data_url(as_jpeg(Image.fromarray(part), quality=92))
    return {"type": "image_url", "image_url": {"url": url}}


def _prompt_tokens(reply: Any) -> int:
    return getattr(reply.usage, "prompt_tokens", None) or 0


def _is_loopback(host: str | None) -> bool:
    """A proxy from the environment must not get what is meant for this machine."""
    try:
        address = ipaddress.ip_address(host or "")
    except ValueError:
        return host == "localhost"
    return address.is_loopback or address.is_unspecified
