"""Reading choices, and matching results and models' replies to them."""

import re
from collections.abc import Callable
from math import inf, nextafter
from string import ascii_uppercase
from typing import TypeVar

from skyloupe.core.regions import Region
from skyloupe.tools.planning.regions import read_region, take_regions
from skyloupe.tools.planning.words import normalise

T = TypeVar("T")

_LETTER = re.compile(r"\s*(?:\([A-Za-z]\)|[A-Z][.):](?=\s))\s*")
_NONE_OF_THEM = re.compile(r"\b(?:does not|do not|none|nowhere|not (?:in|present|visible|found))\b")
_NO_OPINION = re.compile(r"\b(?:cannot|can not|unsure|not sure|unknown|unclear|maybe)\b")
_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_NUMBER_WORDS = {word: n for n, word in enumerate(_SMALL.split())}
_NUMBER_WORDS |= {word: 10 * n for n, word in enumerate(_TENS.split(), 2)}
_WORD = f"(?:{'|'.join(_NUMBER_WORDS)})"
_NUMBER = re.compile(rf"(?<![a-z])\d+(?:,\d{{3}})*(?:\.\d+)?|\b{_WORD}(?:[ -]{_WORD})?\b")
_METRES = {r"km|kilomet": 1000, r"mi\b|mile": 1609.344, r"ft|f[eo]{2}t": 0.3048, r"yd|yard": 0.9144}
_SQUARE_METRES = {r"ha\b|hectare": 10_000, r"acre": 4046.856}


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


def as_number(text: str) -> float | None:
    """The first number in a text. "No" and "none" are zero if there is no other."""
    nothing = re.search(r"\b(?:no|none)\b(?! of the)", text.lower())
    return next(iter(_numbers(text)), 0 if nothing else None)


def as_span(text: str) -> tuple[float, float] | None:
    """The numbers that a choice such as "2 to 5" or "under 1 km" allows, in metres if it says."""
    if (first := as_number(text)) is None:
        return None
    text, last = text.lower(), (_numbers(text) or [first])[-1]
    if re.search(r"fewer|less than|under|below|<", text):
        first, last = 0, nextafter(last, 0)
    elif re.search(r"more than|over|above|>", text):
        first, last = nextafter(first, inf), inf
    elif re.search(r"at least|or more|\+", text):
        last = inf
    elif re.search(r"at most|up to|or less", text):
        first = 0
    power = 2 if re.search(r"square|\bsq|[a-z][2\u00b2]", text) else 1
    scales = {unit: metres**power for unit, metres in _METRES.items()} | _SQUARE_METRES
    scale = next((s for unit, s in scales.items() if re.search(rf"(?<![a-z])(?:{unit})", text)), 1)
    return first * scale, last * scale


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


def _numbers(text: str) -> list[float]:
    return [
        float(found.replace(",", ""))
        if found[0].isdigit()
        else sum(_NUMBER_WORDS[word] for word in re.split("[ -]", found))
        for found in _NUMBER.findall(text.lower())
    ]
