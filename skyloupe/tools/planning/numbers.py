"""Numbers, units and ranges, as questions and choices write them."""

import re
from math import inf, nextafter

_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_VALUES = {word: n for n, word in enumerate(_SMALL.split())}
_VALUES |= {word: 10 * n for n, word in enumerate(_TENS.split(), 2)}
_MULTIPLES = {"half": 0.5, "dozen": 12, "hundred": 100, "thousand": 1000}
_WORD = rf"(?:{'|'.join([*_VALUES, *_MULTIPLES])})\b"
NUMBER = (
    rf"(?:(?<![a-z\d.])\d+(?:,\d{{3}})*(?:\.\d+)?|\b{_WORD})"
    rf"(?:(?:[ -]|(?<=hundred) and ){_WORD})*"
)

_METRES = {
    "km|kilomet(?:er|re)s?": 1000,
    "nautical miles?|nmi?": 1852,
    "mi|miles?": 1609.344,
    "ft|f[eo]{2}t": 0.3048,
    "yds?|yards?": 0.9144,
    "cm|centimet(?:er|re)s?": 0.01,
    "m|met(?:er|re)s?|px|pixels?": 1,
}
_SQUARE_METRES = {"ha|hectares?": 10_000, "acres?": 4046.856}
UNIT = rf"(?:(?:sq(?:uare)? ?)?(?:{'|'.join(_METRES)})2?|{'|'.join(_SQUARE_METRES)})\b"

_AT_MOST = r"at most|up to|within|no(?:t)? (?:more|longer|larger|bigger|wider|f[au]rther) than"
_AT_LEAST = r"at least|no(?:t)? (?:less|fewer|shorter|smaller|closer) than"
_UNDER = r"(?:fewer|less|shorter|smaller|narrower|closer|nearer) than|under|below"
_OVER = (
    r"(?:more|greater|longer|larger|bigger|wider|f[au]rther) than|over|above|beyond|exceed"
    r"(?:ing|s)?"
)
_OR_MORE = r"or (?:more|longer|larger|bigger|wider|over|above)|and (?:up|over|above)"
_OR_LESS = r"or (?:less|fewer|shorter|smaller|under|below)"
BOUND = f"(?:{_AT_MOST}|{_AT_LEAST}|{_UNDER}|{_OVER})"
OPEN_END = f"(?:{_OR_MORE}|{_OR_LESS})"


def as_number(text: str) -> float | None:
    """The first number in a text. "No" and "none" are zero if there is no other."""
    nothing = re.search(r"\b(?:no|none)\b(?! of the)", text.lower())
    return next(iter(numbers_in(text)), 0 if nothing else None)


def as_span(text: str) -> tuple[float, float] | None:
    """The numbers that words such as "2 to 5" or "under 1 km" allow, in metres if they say."""
    if (first := as_number(text)) is None:
        return None
    text = text.lower().replace("\u00b2", "2")
    *_, (last, last_unit) = amounts = [
        (_value(number), unit)
        for number, unit in re.findall(f"({NUMBER})(?: an?)?[ -]?({UNIT})?", text)
    ] or [(first, "")]
    first, last = first * metres_in(amounts[0][1] or last_unit), last * metres_in(last_unit)
    if re.search(f"{_AT_MOST}|{_OR_LESS}", text):
        return 0, last
    if re.search(rf"{_AT_LEAST}|{_OR_MORE}|\+", text):
        return first, inf
    if re.search(f"{_UNDER}|<", text):
        return 0, nextafter(last, 0)
    if re.search(f"{_OVER}|>", text):
        return nextafter(first, inf), inf
    return min(first, last), max(first, last)


def metres_in(unit: str) -> float:
    """Metres in a unit of length, square metres in one of area, and 1 for anything else."""
    for names, area in _SQUARE_METRES.items():
        if re.fullmatch(names, unit):
            return area
    name = re.sub(r"^sq(?:uare)? ?|2$", "", unit)
    length = next((metres for names, metres in _METRES.items() if re.fullmatch(names, name)), 1)
    return length ** (1 + is_area(unit))


def is_area(text: str) -> bool:
    return bool(re.search(rf"\bsq|[a-z]2\b|(?<![a-z])(?:{'|'.join(_SQUARE_METRES)})\b", text))


def numbers_in(text: str) -> list[float]:
    return [*map(_value, re.findall(NUMBER, text.lower()))]


def _value(number: str) -> float:
    total = group = 0.0
    for word in re.split(" and |[ -]", number):
        if word in _MULTIPLES:
            group = (group or 1) * _MULTIPLES[word]
            total, group = (total + group, 0) if word == "thousand" else (total, group)
        else:
            group += _VALUES[word] if word in _VALUES else float(word.replace(",", ""))
    return total + group
