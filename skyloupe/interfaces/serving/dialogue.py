"""Answering the last of a front end's messages. The front end keeps the conversation, and may
edit it, so no thread is stored: a follow-up rests on the messages that come with it."""

import base64
import re
import threading
from collections.abc import Sequence
from contextlib import suppress

from skyloupe.agent.agent import Agent
from skyloupe.core.answer import Answer
from skyloupe.core.errors import ImageError, InputError
from skyloupe.graphs.state import Question, Result
from skyloupe.imagery.files import locate
from skyloupe.interfaces.serving.messages import Message, Reader, Said
from skyloupe.tools.planning.question import checked_question
from skyloupe.tools.planning.references import may_refer

PICTURE = "evidence.jpg"
_MOST_REPLAYED, _REMEMBERED, _LISTED = 30, 512, 20
_GREETING = re.compile(r"\W*(?:hi|hello|hey|help|thanks|thank you|ok|okay)?\W*", re.IGNORECASE)
_WHICH_IMAGES = re.compile(
    r"\W*(?:(?:what|which) (?:images|files)|list (?:\w+ )?(?:images|files))\b"
)
_MARKUP = re.compile(r"[\\`*_\[\]<>|~$&]")

Chain = tuple[tuple[str, str], ...]


class Dialogue:
    def __init__(self, agent: Agent, public_url: str | None) -> None:
        self._agent, self._public_url = agent, public_url
        self._focuses, self._lock = dict[Chain, str | None](), threading.Lock()

    def chain(self, messages: Sequence[Message]) -> Chain | str:
        """The questions that the last one rests on, each with its image; or else what to say."""
        *before, last = [one for one in messages if one.role == "user"] or [Message(role="user")]
        reader = Reader(self._agent)
        said = [reader.read(last)]
        if _WHICH_IMAGES.match(said[0].question.lower()):
            return _offer(reader.names)
        for message in reversed(before):
            stands_alone = said[0].question and not may_refer(said[0].question)
            if said[0].image and (stands_alone or len(said) > _MOST_REPLAYED):
                break
            with suppress(ImageError, InputError):  # it was refused at the time
                said.insert(0, reader.read(message))
        image, chain = None, list[tuple[str, str]]()
        for one in _with_late_names(said):
            image = one.image or image or (reader.names[0] if len(reader.names) == 1 else None)
            if image and not _GREETING.fullmatch(one.question):
                chain = [*(chain if may_refer(one.question) else []), (image, one.question)]
            elif one is said[-1]:
                if not image:
                    return _offer(reader.names)
                self._agent.toolkit.open(image)
                return 'Ask about the image, such as "How many ships are there?".'
        # Now, since a stream that has begun can no longer give an HTTP status.
        checked_question(chain[-1][1], None)
        locate(chain[-1][0], self._agent.toolkit.images.fence)
        return tuple(chain[-_MOST_REPLAYED:])

    def reply(self, chain: Chain) -> str:
        """In Markdown."""
        answer = self._answered(chain)["answer"]
        parts = [escaped(answer.text)]
        if answer.evidence:
            parts.append(f"![The evidence]({self._picture(chain[-1][0], answer)})")
        verdict = (
            f"{answer.status.replace('_', ' ').capitalize()}, confidence {answer.confidence:.2f}."
        )
        return "\n\n".join([*parts, f"*{escaped(' '.join([verdict, *answer.notes]))}*"])

    def _answered(self, chain: Chain) -> Result:
        (image, question), earlier = chain[-1], chain[:-1]
        if earlier and earlier not in self._focuses:
            with suppress(ImageError, InputError):
                self._answered(earlier)
        focus = self._focuses.get(earlier)
        result = self._agent.run(Question(image=image, question=question, focus=focus))
        with self._lock:
            self._focuses[chain] = result.get("focus")
            while len(self._focuses) > _REMEMBERED:
                del self._focuses[next(iter(self._focuses))]
        return result

    def _picture(self, image: str, answer: Answer) -> str:
        jpeg = self._agent.small_picture(image, answer)
        if not self._public_url:
            return f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"
        kept = self._agent.toolkit.cache.keep(jpeg, PICTURE)
        return f"{self._public_url.rstrip('/')}/pictures/{kept.parent.name}.jpg"


def escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))


def _with_late_names(said: list[Said]) -> list[Said]:
    """A question that named no image, and then a message that only gives one, are one question."""
    if said[1:] and not said[-1].question and not any(one.image for one in said[:-1]):
        said[-1] = Said(said[-2].question, said[-1].image)
    return said


def _offer(names: list[str]) -> str:
    if not names:
        return "Attach an image, and ask about it. The served folder has none."
    listed = [f"- {escaped(name)}" for name in names[:_LISTED]]
    listed += [f"- and {len(names) - _LISTED:,} more"] * (len(names) > _LISTED)
    opening = f'Attach an image or name one, as in "Where is the bridge in {escaped(names[0])}?":'
    return "\n".join([opening, "", *listed])
