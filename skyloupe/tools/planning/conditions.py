"""The conditions that take arithmetic: sizes, gaps, quantities and rankings."""

import re

from skyloupe.core.plan import Measure, Rank, Size, Span
from skyloupe.tools.planning.numbers import BOUND, NUMBER, OPEN_END, UNIT, as_span, is_area
from skyloupe.tools.planning.regions import read_region

_AMOUNT = f"(?:an? )?{NUMBER}(?: an?)?[ -]?{UNIT}"
_LIMIT = (
    f"(?:{BOUND} {_AMOUNT}"
    f"|(?:between |from )?{NUMBER}(?: ?{UNIT})?(?: and | to |-){_AMOUNT}"
    f"|{_AMOUNT}(?: long| wide)? {OPEN_END})"
)
GAP = f"{_LIMIT}(?: away| radius)? (?:of|from|to|around)"
_TRAIT = "length|width|area|size|diameter|wingspan"
SIZE = re.compile(
    rf"(?<![\w-])(?:(?:that|which) )?(?:(?:is|are|measur\w+|cover\w*|and|but) )?"
    rf"(?P<lead>(?:with|of|having|ha(?:s|ve)|whose) (?:an? )?(?:{_TRAIT}) (?:of |is )?)?"
    rf"(?P<limit>{_LIMIT}(?: (?:long|wide|across|in (?:{_TRAIT})))?)"
    r"(?! (?:(?:away )?(?:of|from|to)|radius|tall|high|deep|in height|apart)\b)(?![\w-])"
)
_QUANTITY = re.compile(
    rf"^(?:(?:{BOUND}|exactly|only|between {NUMBER} and) )?(?:an? )?(?:{NUMBER}|no)(?: {OPEN_END})?"
    rf"(?= )(?![ -]{UNIT})"
)

_ORDINALS = "second third fourth fifth sixth seventh eighth ninth tenth".split()
_PLACES = {word: place for place, word in enumerate(_ORDINALS, 2)} | {"2nd": 2, "3rd": 3}
_SCALES: dict[str, tuple[Measure, bool]] = {
    "larg": ("area", True), "bigg": ("area", True), "small": ("area", False),
    "tini": ("area", False), "long": ("length", True), "short": ("length", False),
    "wid": ("width", True), "narrow": ("width", False), "near": ("distance", False),
    "clos": ("distance", False), "farth": ("distance", True), "furth": ("distance", True),
}  # fmt: skip
COMPARATIVE = f"(?:{'|'.join(_SCALES)})er"
_COMPASS = "(?:north|south|east|west)"
RANK = (
    f"(?:(?:{'|'.join(_PLACES)})[ -])?"
    rf"(?:f[au]rthest (?:to the )?(?:{_COMPASS}(?: {_COMPASS})?|left|right)|"
    rf"(?:{'|'.join(_SCALES)})est"
    f"|(?:{_COMPASS} )?(?:left|right|top|bottom|upper|lower|{_COMPASS}(?:ern)?)[ -]?most)"
)


def read_span(words: str) -> Span:
    """Raises ValueError if the words hold no number."""
    if not (span := as_span(words)):
        raise ValueError(f"'{words}' gives no number")
    pixels = bool(re.search(r"(?<![a-z])(?:px|pixel)", words))
    return Span(words=words, low=span[0], high=span[1], pixels=pixels)


def read_size(limit: str, lead: str = "") -> Size:
    wide = re.search("wid|narrow", lead + limit)
    measure = "area" if is_area(limit) else "width" if wide else "length"
    return Size.model_validate(read_span(limit).model_dump() | {"measure": measure})


def read_rank(words: str) -> Rank:
    """Raises ValueError if the words are no ranking."""
    if not re.fullmatch(RANK, words):
        raise ValueError(f"'{words}' is no ranking that can be computed")
    plain = words.replace("-", " ").replace("most", "")
    place = _PLACES.get(plain.split()[0], 1)
    if way := read_region(plain):
        return Rank(words=words, by=way, place=place)
    by, most = scale_of(plain.split()[-1])
    return Rank(words=words, by=by, most=most, place=place)


def scale_of(word: str) -> tuple[Measure, bool]:
    """What "longer" or "longest" measures, and whether it wants more of it."""
    return _SCALES[re.sub("e(?:r|st)$", "", word)]


def take_quantity(text: str) -> tuple[str, Span | None]:
    """Cut "at least three" from "at least three ships". "One ship" is only "a ship"."""
    if not (found := _QUANTITY.match(text)):
        return text, None
    span = None if found[0] in ("one", "at least one", "one or more") else read_span(found[0])
    return text[found.end() :].strip(), span
