"""Planning with no model: the question's own cue words decide how it is read."""

import re

from skyloupe.core.plan import Anchor, Intent, Measure, Plan
from skyloupe.core.regions import Region
from skyloupe.tools.planning.forms import BE, FORMS
from skyloupe.tools.planning.phrases import Reading, read_phrase
from skyloupe.tools.planning.regions import take_regions
from skyloupe.tools.planning.words import normalise

_COURTESY = re.compile(
    r"^(?:(?:hi|hey|hello|ok|okay|so|now|please|kindly|quick question|looking|look|,"
    r"|(?:can|could|would|will) you(?! (?:see|spot|make out)\b)|help me(?: to)?|tell me|let me know"
    r"|do you know|i wonder|i(?:'d| would)? (?:like|want|need) (?:you )?to(?: know)?) )+"
)
_QUESTION_WORD = re.compile(
    r"\b(?:what|which|who|why|when|how|is|are|was|were|do|does|can|has|have|describe|explain"
    r"|summari[sz]e|caption|list|about)\b"
)


_ASKING = re.compile(
    r"^(?:is|are|do|does|can|has|any|find|show|locate|count|describe|if|whether)\b"
    r"|\b(?:what|which|where|how|is there|are there)\b"
)
_ABOUT_THE_REPLY = re.compile(
    r"(?:please |just )*(?:answer|reply|respond|give|provide|return|be brief|explain"
    r"|yes or no|thank)"
)


def plan_by_rules(question: str, choices: list[str] | None = None) -> Plan:
    main, others = _main_sentence(question)
    pieces = take_regions(main)
    regions = [region for _, region in pieces if region]
    text = _COURTESY.sub("", " ".join(" ".join(piece for piece, _ in pieces).split()).strip(" ,"))
    intent, measure, subject, reference = _match(text)
    if regions and not pieces[-1][0].strip(" ,") and re.match(rf"{BE} the (?!.* or )", text):
        intent, subject = "presence", text  # "Is the stadium in the upper left?"

    # A region belongs to the point of reference if it follows it, and else to the whole question.
    reference_region: Region | None = None
    if reference and regions:
        placed = [piece for piece, region in pieces if region]
        if reference.split()[-1] in placed[-1].split()[-3:] and subject != reference:
            reference_region = regions.pop()
    region = regions[-1] if regions else None

    reading = read_phrase(subject)
    anchors = [
        anchor.model_copy(update={"target": anchor.target.model_copy(update={"region": region})})
        for anchor in reading.anchors
    ]
    other = read_phrase(reference) if reference else Reading()
    if other.targets:
        placed_other = other.targets[0].model_copy(update={"region": reference_region})
        anchors.insert(0, Anchor(relation="from", target=placed_other))
    unchecked = [*reading.unchecked, *other.unchecked, *others]
    unchecked += [f"{a.relation} the {a.target.phrase}" for a in other.anchors]
    if not reading.targets and reading.anchors:
        # "What is next to the pier?": the pier is the place to look.
        intent, reading.targets, anchors = "describe", [reading.anchors[0].target], []
    if not reading.targets or (reference and not other.targets):
        intent, measure = "describe", None
    return Plan(
        intent=intent,
        targets=[target.model_copy(update={"region": region}) for target in reading.targets],
        needs_all=reading.needs_all,
        region=region,
        anchors=anchors,
        measure=measure,
        choices=choices or [],
        unchecked=unchecked,
    )


def _main_sentence(question: str) -> tuple[str, list[str]]:
    """The sentence that asks, and any further ones that ask or add something."""
    parts = re.split(
        r"(?<=[?!.])\s+|,? and (?=(?:what|how|where|which|is it|are they)\b)", question
    )
    sentences = [text for part in parts if (text := normalise(part))] or [""]
    sentences = [text for text in sentences if not _ABOUT_THE_REPLY.match(text)] or sentences
    asking = [text for text in sentences if _ASKING.search(_COURTESY.sub("", text))] or sentences[
        -1:
    ]
    at = sentences.index(asking[0])
    # What comes before is mostly background, but may say where to look.
    lead = [
        f"in the {region.words} ,"
        for text in sentences[:at]
        for _, region in take_regions(text)
        if region
    ]
    return " ".join([*lead, asking[0]]), sentences[at + 1 :]


def _match(text: str) -> tuple[Intent, Measure | None, str, str]:
    for intent, measure, pattern in FORMS:
        if intent == "describe" and not _QUESTION_WORD.search(text):
            return "locate", None, text, ""  # a bare name, as typed into a search box
        if match := re.search(pattern, text):
            return intent, measure, match["a"], match.groupdict().get("b") or ""
    return "describe", None, "", ""
