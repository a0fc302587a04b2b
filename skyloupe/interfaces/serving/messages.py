"""Reading a chat front end's messages: which image, which questions, and what is no question."""

import base64
import binascii
import difflib
import json
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any

from pydantic import BaseModel

from skyloupe.agent.agent import Agent
from skyloupe.core.errors import ImageError, InputError, MissingError
from skyloupe.imagery.files import IMAGE_SUFFIXES
from skyloupe.tools.planning.question import MAX_QUESTION_CHARS

_ENDINGS = "|".join(suffix[1:] for suffix in IMAGE_SUFFIXES)
_NAME_END = re.compile(rf"(?<=\S)\.(?:{_ENDINGS})(?!\.?\w)", re.IGNORECASE)
_BARE_NAME = re.compile(rf"\S+{_NAME_END.pattern}", re.IGNORECASE)
_URL = re.compile(r"https?://[^\s<>\"']*[^\s<>\"'?.,!)]", re.IGNORECASE)
_CHORES = {"title": "Aerial image questions", "tags": ["Imagery"], "follow_ups": [], "queries": []}
_TITLE_REQUEST = re.compile(
    r"(?:please )?(?:provide|generate|write|create|suggest|analyze|give)\b"
    r"(?=.*\btitle\b)(?=.*\b(?:conversation|chat)\b)"
)
_OPENERS = r"\"'`(\u201c\u2018*<\["
_LEAD = (
    rf"(?:(?:the|this) )?(?:(?:image|file|photo|picture)(?: called | named |: ?| ))?[{_OPENERS}]*"
)
_CLOSE = r"[\"'`)\u201d\u2019*>\]]*"


class Message(BaseModel):
    role: str
    content: str | list[dict[str, Any]] | None = None

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return " ".join(str(part["text"]) for part in self.content if part.get("text")).strip()
        return (self.content or "").strip()

    @property
    def attachments(self) -> list[str]:
        parts = self.content if isinstance(self.content, list) else []
        holders = (part.get("image_url") or part.get("file") for part in parts)
        urls = (h.get("url") or h.get("file_data") if isinstance(h, dict) else h for h in holders)
        return [str(url) for url in urls if url]


@dataclass(frozen=True)
class Said:
    question: str
    image: str | None
    """The one that this message attaches or names; empty if that could not be had."""


def chore_reply(messages: Sequence[Message]) -> str | None:
    """Front ends also ask their model for titles, tags, an emoji and a choice of tools."""
    text, has_attachment = messages[-1].text, messages[-1].attachments
    opening = " ".join(text[:600].lower().split())
    if opening.startswith("### task:") and "respond to the user query" not in opening[:60]:
        return json.dumps({k: v for k, v in _CHORES.items() if f'"{k}"' in text} or _CHORES)
    if messages[0].role == "system" and messages[0].text.startswith("Available Tools:"):
        return json.dumps({"tool_calls": []})
    if opening.startswith("your task is to reflect the speaker"):
        return "\N{SATELLITE}"
    return str(_CHORES["title"]) if _TITLE_REQUEST.match(opening) and not has_attachment else None


class Reader:
    def __init__(self, agent: Agent) -> None:
        assert agent.settings.folder
        self._agent, self._folder = agent, agent.settings.folder

    @cached_property
    def names(self) -> list[str]:
        return self._agent.images()

    def read(self, message: Message) -> Said:
        """A name comes before an attachment, which the front end may have shrunk."""
        # With documents in the chat, Open WebUI puts their text before the question.
        text = re.sub(r"</?user_query>", "", message.text.rpartition("</context>")[2]).strip()
        if len(text) > 4 * MAX_QUESTION_CHARS:
            return Said(text, None)  # it will be refused for its length
        try:
            named = [*self._named(text)]
        except MissingError:
            if not message.attachments:
                raise
            named = [(name, "") for name in _BARE_NAME.findall(text)]
        images = {image for _, image in named if image} or {*message.attachments}
        if len(images) > 1:
            raise InputError("Skyloupe looks at one image at a time. Ask of each in turn.")
        for written, _ in named:
            text = _without(text, written)
        image = next(iter(images), None)
        return Said(text, self._saved(image) if image and image.startswith("data:") else image)

    def read_earlier(self, message: Message) -> Said:
        try:
            return self.read(message)
        except (ImageError, InputError):  # it was refused at the time
            text = message.text[: 4 * MAX_QUESTION_CHARS]
            for name in _BARE_NAME.findall(text):
                text = _without(text, name)
            return Said(text, "")

    def _named(self, text: str) -> Iterator[tuple[str, str]]:
        """Each name as it is written, and the image that it means."""
        urls = _URL.findall(text)
        yield from ((url, url if _NAME_END.search(url) else "") for url in urls)
        text = _URL.sub(" ", text)
        for end in _NAME_END.finditer(text):
            # A name may have spaces in it, so the longest that fits is taken.
            starts = re.finditer(rf"(?<![^\s:{_OPENERS}])\S", text[: end.start()])
            tries = [text[start.start() : end.end()] for start in starts][-12:]
            yield self._meant(tries or [text[: end.end()]])

    def _meant(self, tries: list[str]) -> tuple[str, str]:
        fence = self._agent.toolkit.images.fence
        assert fence
        for written in tries:
            if fence.holds(path := self._folder / written) and os.path.isfile(path):  # noqa: PTH113
                return written, written
        for written in tries:
            ending = f"/{written.casefold()}"
            if fits := [name for name in self.names if f"/{name.casefold()}".endswith(ending)]:
                if fits[1:]:
                    raise InputError(f"Say which {written} is meant: {', '.join(fits[:10])}.")
                return written, fits[0]
        fence.check(str(self._folder / tries[-1]), tries[-1])
        near = difflib.get_close_matches(PurePosixPath(tries[-1]).name, self.names[:5000])
        hint = f" Did you mean {' or '.join(near)}?" if near else ""
        raise MissingError(f"There is no image called {tries[-1]} in the folder.{hint}")

    def _saved(self, url: str) -> str:
        try:
            data = base64.b64decode(url.partition(";base64,")[2])
        except (binascii.Error, ValueError):
            data = b""
        if not data:
            raise InputError("The attachment is not a base64 data URL.")
        # With no ending, it is never taken for a VRT.
        return str(self._agent.toolkit.cache.keep(data, "attachment"))


def _without(text: str, name: str) -> str:
    """ "Where is the pool in a.tif?" becomes a question about "this image"."""
    mention = f"{_LEAD}{re.escape(name)}{_CLOSE}"
    first = rf"^(?:(?:in|on|for|using|use|open|look at) )?{mention}\s*(?:[:,.\n-]+|$)"
    apart = rf"{first}|(?<=[?.!])\s+{mention}$|\s*\({re.escape(name)}\)"
    text = re.sub(apart, "", text, flags=re.IGNORECASE).strip()
    text = re.sub(rf"^{mention}\s+(?=(?:wh|how|is|are|find|count))", "", text, flags=re.IGNORECASE)
    return re.sub(mention, "this image", text, flags=re.IGNORECASE).strip()
