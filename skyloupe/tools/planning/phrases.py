"""Reading a noun phrase: what is sought, what it looks like and what it is next to."""

import re
from dataclasses import dataclass, field

from skyloupe.core.plan import Anchor, Rank, Relation, Target
from skyloupe.imagery.colour import COLOUR_WORDS
from skyloupe.tools.planning.conditions import GAP, RANK, SIZE, read_rank, read_size, read_span
from skyloupe.tools.planning.numbers import BOUND, NUMBER, UNIT
from skyloupe.tools.planning.regions import read_region
from skyloupe.tools.planning.words import FRAME, singular

_WAY = r"(?:left|right|north|south|east|west)"
_RELATIONS: dict[Relation, str] = {
    "towards": rf"(?:(?:to|on|at) the )?(?:(?:north|south|upper|lower) )?{_WAY}"
    "(?: hand)?(?: side)? of|above|below",
    "near": "next to|near(?: to)?|nearby|touching|close to|beside|by|adjacent to|along"
    "(?:side)?|around|across|over"
    "|surrounding|surrounded by|in front of|behind|under|beneath|among|amidst"
    "|crossing(?= the)|spanning",
    "inside": r"(?:in|on|at) the (?:\w+ ){1,3}of|in|inside(?: of)?|within|on(?: top of)?|at",
}
_LINK = re.compile(
    r"(?<![\w-])(?P<joined>(?:and|but|that|which) (?:(?:is|are) )?)?(?:"
    rf"(?P<ranked>(?:the )?(?=\S* ?(?:near|clos|f[au]rth)est){RANK} (?:to|(?:away )?from|(?=the )))"
    rf"|(?P<outside>outside(?: of)?)|(?P<far>(?:far away|far|away) from)"
    rf"|(?P<negated>not (?:\w+ed )?)?(?:(?P<gap>{GAP})|"
    + "|".join(f"(?P<{name}>{words})" for name, words in _RELATIONS.items())
    + r"))(?: |(?<= ))(?!it\b|them\b)"
)
_NUMBER = "one|two|three|four|five|six|seven|eight|nine|ten"
_RANK = re.compile(
    rf"(?<![\w-])(?:(?:that|which) )?(?:(?:is|are) )?(?:the )?({RANK})(?: one)?(?![\w-])"
)
# "The nearest ship to the pier" is "the ship nearest to the pier".
_RANK_FIRST = re.compile(
    r"((?:\w+[ -](?<!the ))?(?:near|clos|f[au]rth)est) (?!to |from |the |away )([\w -]+?) "
    r"(?:to|from) "
)
# Conditions that neither appearance nor arithmetic settles.
_SIDE = "(?:the )?(?:upper|lower|top|bottom|left|right|north|south|east|west|cent|mid)"
_COMPUTED_NEGATION = (
    rf"(?:\w+ed )?(?:near|next|close|beside|in|inside|on|within|at) (?:to |of )?(?!{_SIDE})"
    rf"(?:the|an?|any|\d)|\w+ than \d|(?:{'|'.join(COLOUR_WORDS)})\b"
)
_OPEN_CLAUSE = re.compile(
    r"(?<![\w-])(?:(?:(?:that|which) )?(?:(?:is|are) (?=not|\w+er than|in a ))?"
    rf"(?:not(?! (?:{_COMPUTED_NEGATION}))|without|except|excluding|other than|with no"
    rf"|between(?! \d)|(?:outside|(?:far|away) from)(?: of)?(?= {_SIDE}| these| those)"
    r"|\w+er than(?= the)|in an? (?:row|line)|(?:in|on|at|for) (?:each|every)|per"
    rf"|(?:{GAP}|next to|near|close to|touching) (?:each other|one another))\b.*"
    r"|(?:in|on|at|near|along|(?:near|clos)est to) (?:the|an?) (?:corner|edge|border|side)s?$"
    r"|(?:counted )?from (?:the )?(?:top|bottom|left|right)(?: to (?:the )?\w+)?)(?![\w-])"
)
_EITHER_SIZE = re.compile(rf"(?:{BOUND}) {NUMBER} ?{UNIT} or (?:{BOUND}) {NUMBER} ?{UNIT}")
_LEFT_OVER = re.compile(
    r"(?<![\w-])(?:(?:tall|high|low|dark|bright|old|new|busi)est|\w+most"
    r"|(?:first|second|third|fourth|fifth|last)"
    rf"|(?:(?:within|over|under|at least|at most|exactly|about|\w+ than) )?(?:[\d.]+|{_NUMBER})"
    rf"[ -]?{UNIT}(?: long| wide| tall| high| (?:of|from) .*)?"
    rf"|(?:within|over|under|at least|at most|exactly|\w+ than) (?:[\d.]+|{_NUMBER})"
    r"|(?:the )?(?:most|fewest)|more|fewer|less|than .*|only)(?![\w-])"
)
_FILLER = re.compile(
    r"(?<![\w-])(?:please|on average|combined|together|individual|separate|distinct|located"
    r"|situated|positioned|visible|present|shown|anywhere|somewhere"
    r"|(?:in )?total|altogether|for me|thanks|thank you|here|at all|exists?|appears?"
    r"|(?:(?:that|which) )?(?:(?:can|do|could) (?:you|i|we) |(?:you|i) can )(?:see|find|count|spot)"
    r"|(?:signs?|evidence|traces?|instances?|examples?) of|(?:in|on) (?:it|this area)$"
    r"|can be (?:seen|found)|(?:are|is) there|there (?:are|is)|there"
    rf"|does (?:the|this) {FRAME} (?:have|contain|show)|"
    rf"in {UNIT})"
    r"(?![\w-])"
)
_DETERMINERS = frozenset(
    "the a an any some all every each this that these those of no several many "
    "is are was were does do has have be".split()
) | set(_NUMBER.split("|"))
_LOOKS = COLOUR_WORDS.keys() | set(
    "big large small little huge tiny long short tall wide narrow bright dark light pale deep "
    "round circular oval elliptical square rectangular triangular hexagonal curved straight "
    "moving parked docked moored empty larger smaller bigger fluorescent sky and or not".split()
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

    @property
    def has_reference(self) -> bool:
        return any(anchor.relation == "from" for anchor in self.anchors)


def read_phrase(text: str) -> Reading:
    """Read normalised words such as "the red boats over 20 m next to the pier"."""
    for size in SIZE.finditer(text):
        rest = text[size.end() :]
        if rest.startswith(" and ") and not SIZE.match(rest[1:]) and not _LINK.match(rest[1:]):
            # "Boats over 20 m and cars": the size is of the boats alone.
            one, other = read_phrase(text[: size.end()]), read_phrase(rest[5:])
            together = one.targets + other.targets, True, one.anchors + other.anchors
            return Reading(*together, one.unchecked + other.unchecked)
    reading = Reading()
    for pattern in (_OPEN_CLAUSE, _EITHER_SIZE):
        reading.unchecked += map(_tidy, pattern.findall(text))
        text = pattern.sub("", text)
    text = _tidy(_FILLER.sub("", text))
    # A size is the subject's wherever it stands, as in "boats near the pier longer than 20 m".
    sizes = tuple(read_size(found["limit"], found["lead"] or "") for found in SIZE.finditer(text))
    text = _tidy(SIZE.sub("", text))
    text = _RANK_FIRST.sub(r"\2 \1 to ", text)
    links = [link for link in _LINK.finditer(text) if not re.match(r"\d", text[link.end() :])]
    starts, ends = [0, *(link.end() for link in links)], [*(link.start() for link in links), None]
    subject, *others = (text[start:end] for start, end in zip(starts, ends, strict=True))

    subject, rank = _without_conditions(subject, reading)
    for number, (link, words) in enumerate(zip(links, others, strict=True)):
        # "The car on the bridge over the river": a later plain link may be about either thing.
        if number and not any(map(link.group, ("joined", "gap", "ranked", "negated", "outside"))):
            reading.unchecked.append(_tidy(text[link.start() :]))
            break
        if link["ranked"]:
            rank = read_rank(_RANK.findall(link["ranked"])[0])
        is_reference = bool(rank and rank.by == "distance" and not reading.has_reference)
        if anchor := _read_anchor(link, words, reading, is_reference):
            reading.anchors.append(anchor)
    if rank and rank.by == "distance" and not reading.has_reference:
        reading.unchecked.append(rank.words)
        rank = None

    reading.needs_all = " or " not in subject
    reading.targets = [
        target.model_copy(update={"sizes": sizes, "rank": rank})
        for part in _conjuncts(subject)
        if (target := read_target(part))
    ]
    return reading


def _without_conditions(text: str, reading: Reading) -> tuple[str, Rank | None]:
    """Cut a ranking from a thing's words, and move what cannot be checked to `reading`."""
    ranks = _RANK.findall(text)
    if ranks and re.search(rf"\b(?:\d+|{_NUMBER}) {RANK}|{RANK} (?:\d+|{_NUMBER}) \w", text):
        ranks.insert(0, "")  # "the three largest"
    text = _RANK.sub("", text)
    reading.unchecked += [*ranks[1:], *map(_tidy, _LEFT_OVER.findall(text))]
    return _tidy(_LEFT_OVER.sub("", text)), read_rank(ranks[0]) if ranks and ranks[0] else None


def _read_anchor(
    link: re.Match[str], words: str, reading: Reading, is_reference: bool
) -> Anchor | None:
    words, *others = re.split(r" (?=(?:or|and) (?:the|an?) )", words)
    reading.unchecked += others
    words, rank = _without_conditions(words, reading)
    if rank and rank.by == "distance":  # "within 100 m of the nearest pier" is of any pier
        rank = None
    if not (target := read_target(words)):
        reading.unchecked += [_tidy(link[0] + words)] if link["ranked"] or link["gap"] else []
        return None
    target = target.model_copy(update={"rank": rank})
    if is_reference and not link["gap"]:
        return Anchor(relation="from", target=target)
    named = (name for name in _RELATIONS if link[name])
    return Anchor(
        relation=next(named, "inside" if link["outside"] else "near"),
        target=target,
        direction=read_region(link["towards"]) if link["towards"] else None,
        gap=read_span(link["gap"]) if link["gap"] else None,
        negated=any(map(link.group, ("negated", "outside", "far"))),
    )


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
    said = [word for word in detail if word not in ("that", "which", "is", "are")]
    if all(map(_is_look, said)) and set(said) - _STATES - {"and"}:  # "boats that are white"
        attributes, detail = attributes + said, []
    while detail and detail[-1] in _DETERMINERS | _STATES | {"which", "and", "lie", "lies"}:
        detail.pop()
    if detail and detail[0] in ("has", "have"):
        detail[0] = "with"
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
    if word in "with that which whose lie lies is are has have does do".split():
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
