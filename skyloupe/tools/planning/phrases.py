"""Reading a noun phrase: what is sought, what it looks like and what it is next to."""

import re
from dataclasses import dataclass, field

from skyloupe.core.plan import Anchor, Relation, Target
from skyloupe.imagery.colour import COLOUR_WORDS
from skyloupe.tools.planning.regions import read_region
from skyloupe.tools.planning.words import FRAME, singular

_WAY = r"(?:left|right|north|south|east|west)"
_RELATIONS: dict[Relation, str] = {
    "towards": rf"(?:(?:to|on|at) the )?(?:(?:north|south|upper|lower) )?{_WAY}"
    "(?: hand)?(?: side)? of|above|below",
    "near": "next to|near(?: to)?|close to|beside|by|adjacent to|along(?:side)?|around|across|over"
    "|surrounding|surrounded by|in front of|behind|under|beneath|among|amidst"
    "|crossing(?= the)|spanning",
    "inside": r"(?:in|on|at) the (?:\w+ ){1,3}of|in|inside(?: of)?|within|on(?: top of)?|at",
}
_RELATION = re.compile(
    r"(?<![\w-])(?:"
    + "|".join(f"(?P<{name}>{words})" for name, words in _RELATIONS.items())
    + r") (?!it\b|them\b)"
)
_NUMBER = "one|two|three|four|five|six|seven|eight|nine|ten"
# Conditions that appearance cannot settle: a ranking, a number, a negation.
_UNCHECKED = re.compile(
    r"(?<![\w-])(?:(?:nearest|closest|farthest|furthest) (?:to|from) .*"
    r"|(?:larg|bigg|small|long|short|tall|wid|near|clos|farth|furth|high|dark|bright)est"
    r"|(?:\w+most|first|second|third|fourth|fifth|last)"
    r"|(?:counted )?from (?:the )?(?:top|bottom|left|right)(?: to (?:the )?\w+)?"
    r"|(?:(?:that|which) (?:is|are) )?"
    r"(?:not|without|except|excluding|other than|with no|outside|(?:far|away) from|between)\b.*"
    r"|(?:in|on|at|near|along) (?:the|an?) (?:corner|edge|border|side)s?$"
    rf"|(?:within|over|under|at least|at most|exactly|\w+ than) (?:[\d.]+|{_NUMBER})"
    r"(?: ?(?:m|km|ft|px|met(?:er|re)s?|feet|pixels?)\b(?: long| wide| (?:of|from) .*)?)?"
    r"|(?:more|fewer|less)(?= .* than)|than .*|only)(?![\w-])"
)
_FILLER = re.compile(
    r"(?<![\w-])(?:please|located|situated|positioned|visible|present|shown|anywhere|somewhere"
    r"|(?:in )?total|altogether|for me|thanks|thank you|here|at all|exists?|appears?"
    r"|(?:(?:that|which) )?(?:(?:can|do|could) (?:you|i|we) |(?:you|i) can )(?:see|find|count|spot)"
    r"|(?:signs?|evidence|traces?|instances?|examples?) of|(?:in|on) (?:it|this area)$"
    r"|can be (?:seen|found)|(?:are|is) there|there (?:are|is)|there"
    rf"|does (?:the|this) {FRAME} (?:have|contain|show)|"
    r"in (?:square )?(?:(?:kilo)?met(?:er|re)s|km|m|feet|ft|yards|miles|hectares|acres|pixels))"
    r"(?![\w-])"
)
_DETERMINERS = frozenset(
    "the a an any some all every each this that these those of no several many "
    "is are was were does do has have be".split()
) | set(_NUMBER.split("|"))
_LOOKS = COLOUR_WORDS.keys() | set(
    "big large small little huge tiny long short tall wide narrow bright dark light pale deep "
    "round circular oval elliptical square rectangular triangular hexagonal curved straight "
    "moving parked docked moored empty larger smaller bigger fluorescent sky and or".split()
)
_STATES = frozenset("parked docked moored anchored sitting standing lying".split())
# A word in -ing or -ed after a noun starts a clause ("boat leaving a wake"), unless it is a noun.
_NOUNS_IN_ING = frozenset(
    "building crossing parking swimming landing housing clearing awning railing dwelling "
    "marking shipping cooling mixing running loading playing training".split()
)
_VAGUE = re.compile(r"thing|object|anything|something|it|they|them|place|area|kind|type|what")


@dataclass
class Reading:
    targets: list[Target] = field(default_factory=list)
    needs_all: bool = True
    anchors: list[Anchor] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)


def read_phrase(text: str) -> Reading:
    """Read normalised words such as "the red boats next to the pier"."""
    reading = Reading(unchecked=[_tidy(found) for found in _UNCHECKED.findall(text)])
    text = _tidy(_FILLER.sub("", _UNCHECKED.sub("", text)))
    links = list(_RELATION.finditer(text))
    starts, ends = [0, *(link.end() for link in links)], [*(link.start() for link in links), None]
    subject, *others = (text[start:end] for start, end in zip(starts, ends, strict=True))

    reading.needs_all = " or " not in subject
    reading.targets = [target for part in _conjuncts(subject) if (target := read_target(part))]
    if links and (anchor := read_target(others[0])):
        relation = links[0].lastgroup
        way = read_region(links[0][0]) if relation == "towards" else None
        link = {"relation": relation, "target": anchor, "direction": way}
        reading.anchors.append(Anchor.model_validate(link))
    if len(links) > 1:
        reading.unchecked.append(_tidy(text[links[1].start() :]))
    return reading


def quantity(text: str) -> list[str]:
    """The number that `text` starts with, as in "three ships" or "no ships", if it has one."""
    return re.findall(rf"^(?!one )(?:\d+|no|{_NUMBER})(?= )", text)


def read_target(text: str) -> Target | None:
    """Read "the two small white boats with red sails"; None if it names nothing to look for."""
    words = [word for word in text.split() if word != ","]
    while words and (words[0] in _DETERMINERS or words[0].isdigit()):
        words.pop(0)
    attributes = []
    while len(words) > 1 and _is_look(words[0]) and not _starts_clause(words, 1, after_noun=False):
        attributes.append(words.pop(0))
    cut = next((n for n in range(1, len(words)) if _starts_clause(words, n)), len(words))
    name, detail = singular(" ".join(words[:cut])), words[cut:]
    while detail and detail[-1] in _DETERMINERS | _STATES | {"which", "and"}:
        detail.pop()
    if (
        not name
        or re.match(rf"{FRAME}\b", name)
        or (_VAGUE.fullmatch(name) and not attributes + detail)
    ):
        return None
    return Target(name=name, attributes=tuple(attributes), detail=" ".join(detail))


def _is_look(word: str) -> bool:
    return (
        word in _LOOKS
        or word.endswith(("-shaped", "-roofed", "-colored", "-coloured"))
        or ("-" in word and all(part in _LOOKS for part in word.split("-")))
    )


def _starts_clause(words: list[str], at: int, after_noun: bool = True) -> bool:
    word = words[at]
    if word in ("with", "that", "which", "whose", "is", "are", "has", "have", "does", "do"):
        return True
    verb = re.fullmatch(r"\w{3,}(?:ing|ed)", word) and word not in _NOUNS_IN_ING
    return bool(after_noun and verb and not word.endswith("roofed"))


def _conjuncts(subject: str) -> list[str]:
    """Split "ships and planes", but not "red and white ships" or "track and field"."""
    if re.search(r"\b(?:with|track and field)\b", subject):
        return [subject]
    parts = re.split(r" (?:, )?(?:and|or) | , ", subject.strip(" ,"))
    whole = all(part and not _is_look(part.split()[-1]) for part in parts)
    return parts if whole else [subject]


def _tidy(text: str) -> str:
    return " ".join(text.split()).strip(" ,")
