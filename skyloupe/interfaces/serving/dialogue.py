"""Answering the last of a front end's messages. The front end keeps the conversation, and may
edit it, so no thread is stored: a follow-up rests on the messages that come with it."""

import hashlib
import re
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from cachetools import LRUCache

from skyloupe.agent.agent import Agent
from skyloupe.core.answer import Answer
from skyloupe.core.errors import ImageError, InputError
from skyloupe.graphs.state import Question, Result
from skyloupe.imagery.files import locate
from skyloupe.imagery.jpeg import data_url
from skyloupe.interfaces.serving.messages import Message, Reader
from skyloupe.tools.planning.question import checked_question
from skyloupe.tools.planning.references import is_small_talk, may_refer

PICTURE = "evidence.jpg"
_MOST_REPLAYED, _REMEMBERED, _LISTED = 30, 512, 20
_WHICH_IMAGES = re.compile(
    r"\W*(?:(?:what|which) (?:images|files)|list (?:\w+ )?(?:images|files))\b"
)
_MARKUP = re.compile(r"[\\`*_\[\]<>|~$&]")

Chain = tuple[tuple[str, str], ...]


class Dialogue:
    def __init__(self, agent: Agent, public_url: str | None) -> None:
        self._agent, self._public_url = agent, public_url
        self._focuses, self._lock = LRUCache[bytes, str | None](_REMEMBERED), threading.Lock()

    def chain(self, messages: Sequence[Message]) -> Chain | str:
        """The questions so far, each with its image; or else what to say."""
        *before, last = [one for one in messages if one.role == "user"] or [Message(role="user")]
        reader, chain = Reader(self._agent), list[tuple[str, str]]()
        image, waiting, is_asked = None, "", False
        for said in (*map(reader.read_earlier, before), reader.read(last)):
            if said.image is not None:
                image = said.image
            elif not image and len(reader.names) == 1:
                image = reader.names[0]
            # A question that lacked its image is asked by the message that gives one.
            is_idle = is_small_talk(said.question) or _WHICH_IMAGES.match(said.question.lower())
            question = (waiting if said.image else "") if is_idle else said.question
            if is_asked := bool(image and question):
                chain.append((image or "", question))
            waiting = "" if is_asked else question or waiting
        if not image or _WHICH_IMAGES.match(said.question.lower()):
            return _offer(reader.names)
        # Now, since a stream that has begun can no longer give an HTTP status.
        locate(image, self._agent.toolkit.images.fence)
        if not is_asked:
            return 'Ask about the image, such as "How many ships are there?".'
        checked_question(chain[-1][1], None)
        return tuple(chain)

    def reply(self, chain: Chain) -> str:
        """In Markdown."""
        answer = self._answered(chain)["answer"]
        parts = [escaped(answer.text)]
        if answer.evidence:
            parts.append(f"![The evidence]({self._picture(chain[-1][0], answer)})")
        status, name = answer.status.replace("_", " ").capitalize(), Path(chain[-1][0]).name
        verdict = f"{status} in {name.partition('?')[0]}, confidence {answer.confidence:.2f}."
        return "\n\n".join([*parts, f"*{escaped(' '.join([verdict, *answer.notes]))}*"])

    def _answered(self, chain: Chain, depth: int = 0) -> Result:
        """Earlier questions are asked again only if they are needed, and not remembered."""
        (image, question), earlier = chain[-1], _digest(chain[:-1])
        is_needed = chain[1:] and depth < _MOST_REPLAYED and may_refer(question)
        if is_needed and earlier not in self._focuses:
            with suppress(ImageError, InputError):
                self._answered(chain[:-1], depth + 1)
        with self._lock:
            focus = self._focuses.get(earlier)
        result = self._agent.run(Question(image=image, question=question, focus=focus))
        with self._lock:
            self._focuses[_digest(chain)] = result.get("focus")
        return result

    def _picture(self, image: str, answer: Answer) -> str:
        jpeg = self._agent.small_picture(image, answer)
        if not self._public_url:
            return data_url(jpeg)
        kept = self._agent.toolkit.cache.keep(jpeg, PICTURE)
        return f"{self._public_url.rstrip('/')}/pictures/{kept.parent.name}.jpg"


def escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))


def _digest(chain: Chain) -> bytes:
    return hashlib.sha256(ascii(chain).encode()).digest()


def _offer(names: list[str]) -> str:
    if not names:
        return "Attach an image, and ask about it. The served folder has none."
    listed = [f"- {escaped(name)}" for name in names[:_LISTED]]
    listed += [f"- and {len(names) - _LISTED:,} more"] * (len(names) > _LISTED)
    opening = f'Attach an image or name one, as in "Where is the bridge in {escaped(names[0])}?":'
    return "\n".join([opening, "", *listed])
