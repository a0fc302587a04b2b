"""Planning with no model: the question's own cue words decide how it is read."""

import re
from collections.abc import Sequence

from skyloupe.core.errors import InputError
from skyloupe.core.plan import Aggregate, Anchor, Intent, Measure, Plan
from skyloupe.core.regions import Region
from skyloupe.tools.planning.comparisons import plan_comparison
from skyloupe.tools.planning.conditions import read_rank, take_quantity
from skyloupe.tools.planning.forms import BE, FORMS, SIDE_OF
from skyloupe.tools.planning.numbers import UNIT
from skyloupe.tools.planning.phrases import Reading, read_phrase, read_target
from skyloupe.tools.planning.regions import read_region, take_regions
from skyloupe.tools.planning.words import normalise, sentences

_COURTESY = re.compile(
    r"^(?:(?:hi|hey|hello|ok|okay|so|now|and|also|just|thanks|please|kindly|looking|look|,"
    r"|quick question"
    r"|(?:can|could|would|will) you(?! (?:see|spot|make out)\b)|help me(?: to)?|tell me|let me know"
    r"|do you know|i wonder|i(?:'d| would)? (?:like|want|need) (?:you )?to(?: know)?) )+"
)
_QUESTION_WORD = re.compile(
    r"\b(?:what|which|who|why|when|how|is|are|was|were|do|does|can|has|have|describe|explain"
    r"|summari[sz]e|caption|list|about)\b"
)
_ASKING = re.compile(
    r"^(?:is|are|do|does|can|has|any|find|show|locate|count|compare|list|describe|if|whether)\b"
    r"|\b(?:what|which|where|how|is there|are there)\b"
)
_ABOUT_THE_REPLY = re.compile(
    r"(?:please |just )*(?:answer|reply|respond|give|provide|return|be brief|explain"
    r"|yes or no|thank|if (?:so|yes)[ ,]*(?:where|show))"
)
_RESTRICTION = re.compile(r"^(?:just|no) |\b(?:ignor|exclud|except|skip|only|apart from|not count)")
_ASIDE = re.compile(
    r"((?:ignor|exclud|except|skip|only|apart from|not count|without|consider).*?) , "
)
_FRONTED = re.compile(
    r"^((?:within|near|next to|close to|beside|inside|outside|around|(?:in|on|at) the"
    r"|\w+ of the) .+?)"
    r" , ((?:how many|count|where|which|is there|are there) .+)"
)
_EXTENT = "(length|width|area|size|diameter)"
_REWORDINGS = [
    (r"^(?:among|of|out of) (.+?) , how many (?:of them )?", r"how many \1 "),
    (rf"\b(max|min)(?:imum)? (?!{_EXTENT} )(.+?) {_EXTENT}\b", r"\1imum \4 of the \3"),
    (r"\bmax(?:imum)? (length|diameter) of (?:the |an? |any )?", r"\1 of the longest "),
    (r"\bmin(?:imum)? (length|diameter) of (?:the |an? |any )?", r"\1 of the shortest "),
    (r"\bmax(?:imum)? width of (?:the |an? |any )?", "width of the widest "),
    (r"\bmin(?:imum)? width of (?:the |an? |any )?", "width of the narrowest "),
    (r"\bmax(?:imum)? (?:area|size) of (?:the |an? |any )?", "area of the largest "),
    (r"\bmin(?:imum)? (?:area|size) of (?:the |an? |any )?", "area of the smallest "),
    (r"\bnon-(?=\w)", "not "),
]
_NEAREST = re.compile(r"(?:the )?(?:near|clos|f[au]rth)est (?!to |from )")
_INTRODUCTION = re.compile(r"^.*?\b(?:there (?:is|are|should be)|for|find|see|saw|need|want) ")


def plan_by_rules(question: str, choices: list[str] | None = None) -> Plan:
    before, main, after = _sentences(question)
    if aside := _ASIDE.match(main):
        before, main = [*before, aside[1]], main[aside.end() :]
    after = [*filter(_RESTRICTION.search, before), *after]
    for pattern, plainly in _REWORDINGS:
        main = re.sub(pattern, plainly, main)
    if compared := plan_comparison(_COURTESY.sub("", main), choices or []):
        return compared.model_copy(update={"unchecked": [*compared.unchecked, *after]})
    pieces = take_regions(main)
    text = _FRONTED.sub(r"\2 \1", _without_regions(pieces))
    intent, measure, subject, reference = _match(text)
    subject, quantity = take_quantity(subject) if intent == "presence" else (subject, None)
    reading = read_phrase(subject)
    if not reading.targets and before and re.search(r"\b(?:it|they|them|one|any)$", text):
        reading = read_phrase(_INTRODUCTION.sub("", _without_regions(take_regions(before[-1]))))
    subject, reading, reference, other = _with_reference(subject, reading, reference, measure)
    unchecked = [*reading.unchecked, *other.unchecked, *(a.words for a in other.anchors), *after]

    if quantity and reading.targets[1:] and reading.needs_all:
        unchecked.append(f"{quantity.words} {subject}")  # of each, or of all together?
        quantity = None
    if measure and reading.targets[1:] and not _aggregate(text):
        unchecked += [f"and the {target.title}" for target in reading.targets[1:]]

    regions = [region for _, region in pieces if region]
    # Earlier sentences are mostly background, but may say where to look.
    regions = regions or [r for sentence in before for _, r in take_regions(sentence) if r]
    if pieces[1:] and not pieces[-1][0].strip(" ,") and re.match(f"{BE} the ", text):
        # "Is the stadium in the upper left?", and with "or the lower right?" it asks where.
        intent, reading = "presence", read_phrase(text)
        if len(regions) > 1 and len(reading.targets) == 1:
            intent, regions = "locate", []
    if reading.targets and (rank := reading.targets[0].rank) and intent == "presence":
        # In "Is the largest white boat red?", white picks the boats and red is what is asked.
        among = text.partition(rank.words)[2].partition(reading.targets[0].name)[0].split()
        rank = rank.model_copy(update={"among": tuple(among)})
        reading.targets[0] = reading.targets[0].model_copy(update={"rank": rank})
    anchors = []
    if other.targets:
        follows = pieces[1:] and reference.split()[-1] in pieces[-2][0].split()[-3:]
        anchors = [
            Anchor(
                relation="from", target=other.targets[0].within(regions.pop() if follows else None)
            )
        ]
    region, places = _places(pieces, regions, len(reading.targets))
    if regions and not (region or any(places)):
        unchecked.append("in the " + " or the ".join(one.words for one in regions))
    targets = [target.within(place) for target, place in zip(reading.targets, places, strict=True)]
    anchors += [
        anchor
        if anchor.relation == "from" or anchor.gap
        else anchor.model_copy(update={"target": anchor.target.within(region)})
        for anchor in reading.anchors
    ]
    if intent != "inventory" and (not targets or (reference and not other.targets)):
        intent, measure = "describe", None
    if not targets and anchors:
        targets, anchors = [anchors[0].target], []  # "What is on the pier?": look at the pier
    side = re.search(SIDE_OF, text.partition(subject)[0]) if intent == "neighbours" else None
    return Plan(
        intent=intent,
        direction=side and read_region(side[0]),
        targets=targets,
        needs_all=reading.needs_all,
        region=region,
        anchors=anchors,
        measure=measure,
        aggregate=_aggregate(text) if measure else None,
        unit=next(iter(re.findall(f"(?:in|how many) ({UNIT})", normalise(question))), None),
        quantity=quantity,
        choices=choices or [],
        unchecked=unchecked,
    )


def plan_inventory(things: Sequence[str]) -> Plan:
    """For the scene graph of the things named or, with none, of whatever is there."""
    readings = [(words, read_target(normalise(words))) for words in things]
    for words, target in readings:
        if not target or target.attributes or target.detail:
            raise InputError(f"'{words}' is not the plain name of a thing, such as 'ship'.")
    return Plan(intent="inventory", targets=[target for _, target in readings if target])


def _with_reference(
    subject: str, reading: Reading, reference: str, measure: Measure | None
) -> tuple[str, Reading, str, Reading]:
    """The words and the reading of what is asked about, and then those of its reference."""
    other = read_phrase(reference)
    if reference and reference == subject:  # "between the two ships"
        reading.unchecked += [target.rank.words for target in reading.targets if target.rank]
        for one, place in ((reading, "leftmost"), (other, "rightmost")):
            one.targets = [t.model_copy(update={"rank": read_rank(place)}) for t in one.targets]
    if other.has_reference:  # "from the car nearest the pier": a plan has only one reference
        other.unchecked += [target.rank.words for target in other.targets if target.rank]
        other.targets = [target.model_copy(update={"rank": None}) for target in other.targets]
    if measure == "distance" and _NEAREST.match(reference):
        subject, reference, other = reference, subject, reading
    if other.targets and _NEAREST.match(subject):  # "How far is the nearest ship from the pier?"
        reading = read_phrase(f"{subject} to {reference}")
        reading.anchors = [anchor for anchor in reading.anchors if anchor.relation != "from"]
    return subject, reading, reference, other


def _places(
    pieces: list[tuple[str, Region | None]], regions: list[Region], targets: int
) -> tuple[Region | None, list[Region | None]]:
    """The region of the whole question, and that of each of so many targets."""
    if not any(re.match(r"[ ,]*(?:and|or)\b", piece) for piece, _ in pieces[1:-1]):
        region = regions[-1] if regions else None
        return region, [region] * targets
    # "A lake in the top and a dam in the bottom".
    return None, [*regions] if len(regions) == targets else [None] * targets


def _sentences(question: str) -> tuple[list[str], str, list[str]]:
    """The sentence that asks, with those before and after it."""
    parts = sentences(question)
    parts = [text for text in parts if not _ABOUT_THE_REPLY.match(text)] or parts
    asking = (n for n, text in enumerate(parts) if _ASKING.search(_COURTESY.sub("", text)))
    at = next(asking, len(parts) - 1)
    return parts[:at], parts[at], parts[at + 1 :]


def _aggregate(text: str) -> Aggregate | None:
    if re.search(r"\bmedian\b", text):
        return "median"
    if re.search(r"\b(?:average|mean|typical)\b", text):
        return "average"
    summed = r"\b(?:total|combined|altogether|together|all|covered by|how (?:much|many) .* do)\b"
    return "total" if re.search(summed, text) else None


def _without_regions(pieces: list[tuple[str, Region | None]]) -> str:
    kept = (piece for piece, _ in pieces if piece.strip() not in ("and", "or"))
    return _COURTESY.sub("", " ".join(" ".join(kept).split()).strip(" ,"))


def _match(text: str) -> tuple[Intent, Measure | None, str, str]:
    """The intent, the measure, what is asked about, and its point of reference."""
    for intent, measure, pattern in FORMS:
        if intent == "describe" and not _QUESTION_WORD.search(text):
            return "locate", None, text, ""  # a bare name, as typed into a search box
        if match := re.search(pattern, text):
            groups = match.groupdict("")
            subject = f"{groups.get('colour', '')} {groups['a']}".strip()
            return intent, measure, subject, groups.get("b", "")
    return "describe", None, "", ""
