"""Letting a text model word a computed answer, without letting it change one."""

import re
from typing import TYPE_CHECKING

from skyloupe.core.plan import Plan
from skyloupe.prompts import prompt

if TYPE_CHECKING:
    from skyloupe.models.chat import ChatModel

_MAX_TOKENS = 1000
_CLAIM = re.compile(
    r"\d[\d,]*(?:\.\d+)?(?<!,)|\b(?:[nsew]|m2?|px2?|yes|probably|left|right|upper|lower|top|bottom"
    r"|above|below|centre|middle|north|south|east|west)\b"
)
_DENIAL = re.compile(r"\b(?:no|not|none|nothing|never|cannot|absent)\b|n['\u2019]t\b")


def reworded(chat: "ChatModel", question: str, plan: Plan, text: str) -> str:
    """The model's wording of `text` if it makes the same claims in the same order, else `text`."""
    reply = chat.complete([prompt("wording", question=question, answer=text)], _MAX_TOKENS)

    def claims(sentence: str) -> tuple[object, ...]:
        sentence = sentence.lower().replace("center", "centre")
        names = sorted((t.name for t in plan.sought if t.name in sentence), key=sentence.find)
        return _CLAIM.findall(sentence), names, bool(_DENIAL.search(sentence))

    return reply if claims(reply) == claims(text) and len(reply) < 2 * len(text) + 60 else text
