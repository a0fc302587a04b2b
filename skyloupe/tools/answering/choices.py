"""Reading choices, and matching results and models' replies to them."""

import re
from collections.abc import Callable
from string import ascii_uppercase
from typing import TypeVar

from skyloupe.core.regions import Region
from skyloupe.tools.planning.regions import read_region, take_regions
from skyloupe.tools.planning.words import normalise

T = TypeVar("T")

_LETTER = re.compile(r"\s*(?:\([A-Za-z]\)|[A-Z][.):](?=\s))\s*")
_NONE_OF_THEM = re.compile(r"\b(?:does not|do not|none|nowhere|not (?:in|present|visible|found))\b")
_NO_OPINION = re.compile(r"\b(?:cannot|can not|unsure|not sure|unknown|unclear|maybe)\b")


def bare(choice: str) -> str:
    """A choice without its "(A)"."""
    letter = _LETTER.match(choice)
    return choice[letter.end() if letter else 0 :].strip() or choice


def none_of_them(choices: list[str]) -> str | None:
    """The choice that says that the thing is not there."""
    return next((choice for choice in choices if _NONE_OF_THEM.search(normalise(choice))), None)


def meanings(choices: list[str], read: Callable[[str], T | None]) -> dict[str, T]:
    """What each choice means. Empty unless `read` understands all that offer an answer."""
    understood = {c: meaning for c in choices if (meaning := read(bare(c))) is not None}
    others = [normalise(choice) for choice in choices if choice not in understood]
    readable = all(_NONE_OF_THEM.search(text) or _NO_OPINION.search(text) for text in others)
    return understood if readable else {}


def as_region(text: str) -> Region | None:
    if none_of_them([text]):  # "none of the above" is not the top
        return None
    named = [region for _, region in take_regions(normalise(text)) if region]
    return named[-1] if named else read_region(normalise(text))


def as_bool(text: str) -> bool | None:
    if re.match(r"(?:no|false|absent|not present)\b", text := normalise(text)):
        return False
    return True if re.match(r"(?:yes|true|present)\b", text) else None


def chosen_in(reply: str, choices: list[str]) -> str | None:
    """The choice that a model's reply picks, by its letter or its words."""
    by_letter = dict(zip(ascii_uppercase, choices, strict=False))
    # "A" and "I" are also words, so a letter counts only where no word follows it.
    letters = re.findall(r"\b([A-Z])(?:[.):,*]|\s*$)", reply if reply[1:] else reply.upper())
    if picked := next(filter(None, map(by_letter.get, letters)), None):
        return picked
    said = f" {affirmed(reply)} "
    quoted = [choice for choice in choices if f" {normalise(bare(choice))} " in said]
    return max(quoted, key=len, default=None)


def affirmed(reply: str) -> str:
    """A reply, normalised, without what it denies: "not white, but gray" keeps only the gray."""
    return re.sub(r"\bnot (?:an? )?\w+", "", normalise(reply))
