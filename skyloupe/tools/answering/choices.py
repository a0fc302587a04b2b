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
_NUMBER_WORDS = "zero one two three four five six seven eight nine ten eleven twelve".split()


def bare(choice: str) -> str:
    """A choice without its "(A)"."""
    letter = _LETTER.match(choice)
    return choice[letter.end() if letter else 0 :].strip() or choice


def lettered(choices: list[str]) -> str:
    return "\n".join(f"{a}. {bare(c)}" for a, c in zip(ascii_uppercase, choices, strict=False))


def none_of_them(choices: list[str]) -> str | None:
    """The choice that says that the thing is not there."""
    return next((choice for choice in choices if _NONE_OF_THEM.search(normalise(choice))), None)


def meanings(choices: list[str], read: Callable[[str], T | None]) -> dict[str, T]:
    """What each choice means; empty unless `read` understands all but a "none of them"."""
    understood = {choice: read(bare(choice)) for choice in choices}
    if {c for c, meaning in understood.items() if meaning is None} - {none_of_them(choices)}:
        return {}
    return {choice: meaning for choice, meaning in understood.items() if meaning is not None}


def as_region(text: str) -> Region | None:
    named = [region for _, region in take_regions(normalise(text)) if region]
    return named[-1] if named else read_region(normalise(text))


def as_bool(text: str) -> bool | None:
    first = normalise(text).split()[:1]
    return {"yes": True, "true": True, "no": False, "false": False}.get("".join(first))


def as_number(text: str) -> float | None:
    if digits := re.search(r"\d+(?:,\d{3})*(?:\.\d+)?", text):
        return float(digits[0].replace(",", ""))
    words = ["zero" if word in ("no", "none") else word for word in normalise(text).split()]
    return next((_NUMBER_WORDS.index(word) for word in words if word in _NUMBER_WORDS), None)


def chosen_in(reply: str, choices: list[str]) -> str | None:
    """The choice that a model's reply picks, by its letter or its words."""
    by_letter = dict(zip(ascii_uppercase, choices, strict=False))
    letter = re.search(r"^\W*([A-Z])(?:[.):*]|\s*$)|\(([A-Z])\)|\bis:? \W*([A-Z])\W*$", reply)
    if letter and (picked := by_letter.get(letter[letter.lastindex or 0])):
        return picked
    said = f" {normalise(reply)} "
    quoted = [choice for choice in choices if f" {normalise(bare(choice))} " in said]
    return max(quoted, key=len, default=None)
