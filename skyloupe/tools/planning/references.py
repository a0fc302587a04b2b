"""Marking the words by which a question leans on the one before: "it", "the white ones"."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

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
_THANKS = re.compile(
    r"^(?:(?:ok(?:ay)?|thanks|thank you|great|good|nice|cool|fine|yes|no|hmm+|so|then|but|please|,)"
    r"(?: |$))*"
)
_INSTEAD = re.compile(r"^(?:(?:and|now|also|what about|how about|same for)(?: ,)?(?: |$))+")
_ONLY = re.compile(r"^(?:only|just) | only$")
_ASKS = re.compile(
    rf"^(?:{BE}|do|does|can|could|would|has|have|any|what|which|where|how|why|who|when|find|show"
    r"|count|list|describe|locate|measure|tell|give|compare|mark|highlight|zoom|i)\b|\bhow many\b"
)
# "A house with a pool next to it" and "of the ships, which one" hold their own antecedents.
_SELF_CONTAINED = re.compile(
    rf"\w (?:with|that ha\w+|whose|having) .+ (?:it|them)\b|^(?:of|among|out of) the \w.* , "
    r"|\bit (?:from .+ to|between|possible|true)\b|\w+s than .* ones\b"
    rf"|^(?:which|what) (?!ones?\b|of\b|colou?r\b)\w+(?: \w+)? {BE} the {RANK} one\b"
    rf"|^(?:which|what)(?: one)? {BE} {COMPARATIVE}\b(?!.*\bit\b).* or "
)
_THEY = f"the {GROUP}s"
_MARKS = [
    (r"\b(?:that|this|the same) one\b", f"the {ONE}"),
    (rf"\b(?:they|them)\b|\b(?:those|these)(?: ones\b|{_NO_NOUN}|(?= {_LOOKS}$))", _THEY),
    (r"\b(?:those|these) (?=(?:\w+ )+ones\b)", "the "),
    (r"\bones\b", f"{GROUP}s"),
    (rf"\b(which|any|the|(?:the|an?|any)(?: [\w-]+){{1,2}}) one{_NO_NOUN}", rf"\1 {GROUP}"),
    (r"\btheir ((?:average |mean |median |total |combined )?\w+)", rf"the \1 of {_THEY}"),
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
    (r"^how far(?: away)? (?=from |to )", f"how far is the {ONE} "),
    (rf"^(what(?: else)? {BE}) (?:nearby|around|close by)$", rf"\1 near the {ONE}"),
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


def may_refer(question: str) -> bool:
    """False only if the question stands alone, whatever came before it."""
    pointers = re.search(rf"\b(?:th(?:is|at|ese|ose)|same) (?!{FRAME})", question.lower())
    return bool(pointers or find_reference(question))


def find_reference(question: str, names: Iterable[str] = ()) -> Reference | None:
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
    for name in sorted(names, key=len, reverse=True):
        one, many = re.escape(name), re.escape(plural(name))
        text = re.sub(rf"\b(?:those|these) ((?:{_LOOK} )*){many}\b", rf"the \1{GROUP}s", text)
        text = re.sub(rf"\b(?:that|this|the same) (?:{_LOOK} )*{one}\b", f"the {ONE}", text)
    for pattern, marked in _MARKS:
        text = " ".join(re.sub(pattern, marked, text).split())
    is_fragment = not _ASKS.search(text)
    for pattern, marked in _FRAGMENTS if is_fragment else ():
        if GROUP not in text or "not" in marked:
            text = re.sub(pattern, marked, text)
    if not (GROUP in text or ONE in text or (is_fragment and (instead or is_only))):
        return None
    return Reference("? ".join([text, *said[1:]]), is_fragment, instead, among)
