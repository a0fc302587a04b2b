"""Marking the words by which a question leans on the one before: "it", "the white ones"."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Literal

from skyloupe.imagery.colour import COLOUR_WORDS
from skyloupe.tools.planning.conditions import COMPARATIVE, RANK
from skyloupe.tools.planning.forms import BE
from skyloupe.tools.planning.words import FRAME, plural, sentences

GROUP, ONE = "xgroup", "xone"
"""Nouns that stand for "they" and "it", so that the rules can read a follow-up as any question."""

_LOOK = rf"(?:{'|'.join(COLOUR_WORDS)}|big|large|small|little|tiny|huge|long|short)"
_LOOKS = rf"(?:not )?{_LOOK}(?: (?:or|and) {_LOOK})*"
_PLACE = (
    r"(?:not )?(?:in|on|at|near|next|beside|by|close|within|inside|outside|along|around|above|below"
    rf"|to the|(?:north|south|east|west|left|right) of|over|under|between|with|{COMPARATIVE} than"
    r"|(?:more|less) than|far|away)\b"
)
_NO_NOUN = (
    rf"(?=$| ,| (?:{BE}|ha(?:s|ve)|lies?|that|which|from|to|and|or|of|all|{RANK})\b| {_PLACE})"
)
_PLEASANTRY = (
    r"(?:ok(?:ay)?|thanks|thx|thank you|cheers|great|good|nice|cool|fine|perfect|excellent|awesome"
    r"|wow|interesting|hi|hello|hey|yes|no|hmm+|so|then|but|please|i see|got it|,)"
)
_THANKS = re.compile(rf"^(?:{_PLEASANTRY}(?: |$))*")
_SMALL_TALK = re.compile(
    rf"(?:(?:{_PLEASANTRY}|help|a lot|very|much|job|work|well done|that is|morning|bye) ?)*"
)
_INSTEAD = re.compile(
    r"^(?:(?:and|now|also|what about|how about|same for|i meant?)(?: ,)?(?: |$))+"
)
_EVERYWHERE = re.compile(
    rf"\b(?:(?:in|across|for) )?the (?:whole|entire|full) {FRAME}|\beverywhere"
)
_ALL_OF_THEM = re.compile(
    r"(?:how many (?:are there )?)?(?:in total|overall|altogether)|all(?: of them)?"
    r"|(?:all|any) (?:colou?r|size)s?"
)
_SAME_PLACE = re.compile(r" in (?:that|the same) (?:area|part|half|region|corner|place)\b")
_TRAIT = r"(?:length|width|area|size|colou?r|coordinates|location)"
_SUMMARY = r"(?:average|mean|median|total|combined)"
_ONLY = re.compile(r"^(?:only|just) | only$")
_ASKS = re.compile(
    rf"^(?:{BE}|do|does|can|could|would|has|have|any|what|which|where|how|why|who|when|find|show"
    r"|count|list|describe|locate|measure|tell|give|compare|mark|highlight|zoom|i)\b"
    rf"|\b(?:how many|{BE} there|(?:in|on|at) (?:which|what))\b|, (?:list|count|wh\w+)\b"
)
# "A house with a pool next to it" and "of the ships, which one" hold their own antecedents.
_SELF_CONTAINED = re.compile(
    rf"\w (?:with|that ha\w+|whose|having) .+ (?:it|them)\b|^(?:of|among|out of) the \w.* , "
    r"|\bit (?:from .+ to|between|possible|true)\b|\w+s than .* ones\b"
    rf"|^(?:which|what) (?!ones?\b|of\b|colou?r\b)\w+(?: \w+)? {BE} the {RANK} one\b"
    r"|\b(?:the|an?) \w.* and (?:tell|say|show|give|measure|describe) .*\b(?:it|its|they|them)\b"
    r"|\b(?:season|time|year|day|weather|date)(?: of \w+)? (?:is|was) it\b"
    r"|\bit (?:cloudy|sunny|foggy|hazy|raining|day|night|\w+time|winter|summer|spring|autumn)$"
    rf"|^(?:which|what)(?: one)? {BE} {COMPARATIVE}\b(?!.*\bit\b).* or "
)
_THEY = f"the {GROUP}s"
_MARKS = [
    (r"\b(?:that|this|the same) one\b", f"the {ONE}"),
    (rf"\b(?:they|them)\b|\b(?:those|these)(?: ones\b|{_NO_NOUN}|(?= {_LOOKS}$))", _THEY),
    (r"\b(?:those|these) (?=(?:\w+ )+ones\b)", "the "),
    (r"\bones\b", f"{GROUP}s"),
    (rf"\b(which|any|the|(?:the|an?|any)(?: [\w-]+){{1,2}}) one{_NO_NOUN}", rf"\1 {GROUP}"),
    (rf"\btheir ((?:{_SUMMARY} )?\w+)", rf"the \1 of {_THEY}"),
    (r"\bits (latitude and longitude|\w+)", rf"the \1 of the {ONE}"),
    (r"\bit\b|(?<=\w )that(?=$| ,)", f"the {ONE}"),
    (rf"^(which|how many|any)(?: {GROUP}s?)? of {_THEY}", rf"\1 {GROUP}s"),
    (rf"^(how many|count)(?: ({_LOOKS}))?{_NO_NOUN}(?! of\b)", rf"\1 \2 {GROUP}s"),
    (rf"^which(?= {BE} (?:the )?{RANK}(?:$| (?:the|to|from|in|away)\b))", f"which {GROUP}"),
    (
        rf"^((?:(?:how \w+|what colou?r|where) {BE}|show(?: me)?|find|.* of) the {RANK})$",
        rf"\1 {GROUP}",
    ),
    (rf"^what(?= {BE} the {RANK}$)", f"which {GROUP}"),
    (rf"^which (?:{GROUP}s? )?{BE} (?={_LOOKS}$|{_PLACE})", f"which {GROUP}s are "),
    (
        rf"^(?:{BE} (?:there )?)?(?:any|some|one)(?: of {_THEY}| {GROUP}s)? (?={_LOOKS}$|{_PLACE})",
        f"are there any {GROUP}s that are ",
    ),
    (
        r"^(where|how (?:long|wide|big|large)|what (?:colou?r|kind|type))(?: exactly)?$",
        rf"\1 is the {ONE}",
    ),
    (r"\b(how many|the) others?$", rf"\1 others {GROUP}s"),
    (r"^how far(?: away)? (?=from |to )", f"how far is the {ONE} "),
    (r"(?<= )(?:nearby|close by|(?<=is )around)$", f"near the {ONE}"),
    (rf"^(?:what {BE} )?(?:the )?({_SUMMARY} {_TRAIT})$", rf"what is the \1 of {_THEY}"),
    (rf"^(?:what {BE} )?(?:the )?({_TRAIT})$", rf"what is the \1 of the {ONE}"),
    (rf"^(?=the (?:{_SUMMARY} )?{_TRAIT} of the (?:{ONE}|{GROUP}s)$)", "what is "),
    (rf"^{BE} (?:all (?:of )?)?{_THEY} (?:all )?({_LOOK})$", rf"are there no not \1 {GROUP}s"),
    (r"^(show(?: me)?|list)$", rf"\1 {_THEY}"),
]
_FRAGMENTS = [
    (
        rf"^(?:not|except|excluding|without|ignor\w+) (?:the )?({_LOOK})(?: {GROUP}s)?$",
        rf"{_THEY} that are not \1",
    ),
    (rf"^(?:the )?({_LOOKS}|{RANK})(?=$| {_PLACE}| (?:the|to|from) )", rf"the \1 {GROUP}s"),
    (rf"^(?={_PLACE})", f"{_THEY} "),
    (
        r"^(?=(?:the )?(?:upper|lower|top|bottom|left|right|north|south|east|west)\b)",
        f"{_THEY} in ",
    ),
    (rf"^(?:(?:the|this) {FRAME})?$", _THEY),
]


@dataclass(frozen=True)
class Reference:
    text: str
    """Normalised, with `GROUP` and `ONE` in place."""
    is_fragment: bool
    """It asks nothing itself, and changes the last question: "only the white ones"."""
    instead: bool
    """Its conditions take the place of the earlier ones: "and in the south?"."""
    among: bool
    """It picks from the earlier objects, whatever they were: "how many of those"."""
    lifts: Literal["places", "all"] | None
    """Which earlier conditions it does away with: "and in the whole image?", "all of them"."""
    same_place: bool
    """Other things are to be where the earlier ones were: "how many cars are in that part?"."""


def is_small_talk(question: str) -> bool:
    return bool(_SMALL_TALK.fullmatch(" ".join(sentences(question))))


def pointing_at(names: Iterable[str]) -> re.Pattern[str]:
    """Matches "that ship" and "those red ships". Group 1 is set only for a plural: its looks."""
    ordered = sorted(names, key=len, reverse=True)
    one, many = ("|".join(re.escape(form(name)) for name in ordered) for form in (str, plural))
    return re.compile(
        rf"\b(?:(?:those|these) ((?:{_LOOK} )*)(?:{many})"
        rf"|(?:that|this|the same) (?:{_LOOK} )*(?:{one}))\b"
    )


def may_refer(question: str) -> bool:
    """False only if the question stands alone, whatever came before it."""
    pointers = re.search(rf"\b(?:th(?:is|at|ese|ose)|same) (?!{FRAME})", question.lower())
    return bool(pointers or find_reference(question))


def find_reference(question: str, names: Collection[str] = ()) -> Reference | None:
    """None if the question stands alone. "That" before one of `names` is also a reference."""
    said = [text for part in sentences(question) if (text := _THANKS.sub("", part))]
    if not said:
        return None
    text = _THANKS.sub("", _INSTEAD.sub("", said[0]))
    instead, is_only = text != said[0], bool(_ONLY.search(text))
    among = bool(re.search(r"\b(?:of|among) (?:them|those|these)\b", text))
    text = re.sub(r"^(?:of|among) (?:them|those|these) (?:, )?", "", _ONLY.sub("", text))
    if _SELF_CONTAINED.search(text):
        return None
    lifts: Literal["places", "all"] | None = "places" if _EVERYWHERE.search(text) else None
    if _ALL_OF_THEM.fullmatch(text):
        text, lifts = "how many" * text.startswith("how"), "all"
    text, same_place = _SAME_PLACE.subn("", _EVERYWHERE.sub("", text).strip())
    # "How many are ferries?" counts those, in the same place.
    text, is_sort = re.subn(
        rf"^how many (?:of \w+ )?are (?!{_PLACE})(?=(?:\w+ )?\w+[^s]s$)", "how many ", text
    )
    if names:
        text = pointing_at(names).sub(
            lambda found: f"the {ONE}" if found[1] is None else f"the {found[1]}{GROUP}s", text
        )
    for pattern, marked in _MARKS:
        text = " ".join(re.sub(pattern, marked, text).split())
    is_fragment = not _ASKS.search(text)
    for pattern, marked in _FRAGMENTS if is_fragment else ():
        if GROUP not in text or "not" in marked:
            text = re.sub(pattern, marked, text)
    is_placed = bool(same_place or is_sort)
    if not (GROUP in text or ONE in text or is_placed or (is_fragment and (instead or is_only))):
        return None
    return Reference("? ".join([text, *said[1:]]), is_fragment, instead, among, lifts, is_placed)
