"""Planning with no model: the question's own cue words decide how it is read."""

import re

from skyloupe.core.plan import Anchor, Intent, Measure, Plan
from skyloupe.core.regions import Region
from skyloupe.imagery.colour import COLOUR_WORDS
from skyloupe.tools.planning.phrases import Reading, read_phrase
from skyloupe.tools.planning.regions import take_regions
from skyloupe.tools.planning.words import FRAME, normalise

_COURTESY = re.compile(
    r"^(?:(?:hi|hey|hello|ok|okay|so|now|please|kindly|quick question|looking|look|,"
    r"|(?:can|could|would|will) you(?! (?:see|spot|make out)\b)|help me(?: to)?|tell me|let me know"
    r"|do you know|i wonder|i(?:'d| would)? (?:like|want|need) (?:you )?to(?: know)?) )+"
)
_BE = r"(?:is|are|was|were)"
_VERSUS = (
    r"(?:relative to|in relation to|with respect to|compared (?:to|with)|(?:as )?seen from|from)"
)
_WAY = r"(?:to the |on the )?(?:left|right|above|below|north|south|east|west)"
_COLOUR = f"(?:{'|'.join(COLOUR_WORDS)})"
_PLACE = r"(?:part|corner|quadrant|side|area|half|region|section|portion|quarter)"

# The first pattern that fits decides. `a` is what is asked about, and `b` its point of reference.
_FORMS: list[tuple[Intent, Measure | None, str]] = [
    ("measure", "distance", r"how far (?:away |apart )?(?:is it from|" + _BE + r") (?P<a>.+?) (?:away )?(?:from|to|and) (?P<b>.+)"),
    ("measure", "distance", r"distance (?:between|from) (?P<a>.+?) (?:and|to) (?P<b>.+)"),
    ("measure", "length", rf"(?:how long {_BE}|length of|diameter of) (?P<a>.+)"),
    ("measure", "width", rf"(?:how wide {_BE}|width of) (?P<a>.+)"),
    ("measure", "area", rf"(?:how (?:big|large) {_BE}|(?:what is|measure|estimate) the (?:area|size) of) (?P<a>.+)"),
    ("count", None, r"(?:how many|^count(?: up)?(?: how many| the number of)?|(?:number|count) of) (?P<a>.+)"),
    ("colour", None, rf"\bcolou?rs? (?:{_BE}|of|does|do) (?P<a>.+)"),
    ("colour", None, rf"^what {_BE} (?P<a>.+) colou?rs?\b"),
    ("colour", None, rf"^{_BE} (?P<a>the .+?) {_COLOUR} or {_COLOUR}$"),
    ("relation", None, rf"(?:where {_BE}|(?:position|location|direction) of|direction {_BE}) (?P<a>.+?) {_VERSUS} (?P<b>.+)"),
    ("relation", None, rf"^{_VERSUS} (?P<b>.+?) where {_BE} (?P<a>.+)"),
    ("relation", None, rf"^{_BE} (?P<a>the .+?) {_WAY}(?: of)? or {_WAY}(?: of)? (?P<b>.+)"),
    ("locate", None, rf"\b(?:which|what) {_PLACE} (?:{_BE}|has|contains|holds|shows|does|do|can (?:i|you|we) (?:find|see)) (?P<a>.+?)(?: in| on| lie| sit)?$"),
    ("locate", None, rf"^where(?:abouts)?(?: exactly)?(?: {_BE}| (?:can|could|do|does|would|might|should)(?: (?:i|you|we|one) (?:find|see))?)? (?P<a>.+?)(?: {_BE}| be| lie)?$"),
    ("presence", None, rf"^(?:(?:check|see|verify|determine|confirm|find out) )?(?:if|whether) (?:there {_BE} |(?:the|this) {FRAME} \w+ )?(?P<a>.+)"),
    ("locate", None, r"^(?:find|locate|show|see|get|spot|detect|highlight|mark|pinpoint|point (?:out|to|at)|(?:search|look|i am looking|i'm looking)? ?for|zoom (?:in )?(?:to|on)|take me to|identify the (?:location|position) of)(?: me| us)?(?: where)? (?P<a>.+)"),
    ("locate", None, r"(?:location|position|coordinates|latitude and longitude) of (?P<a>.+)"),
    ("presence", None, rf"^(?:{_BE} there|(?:do|can|could|did) (?:you|we|i) (?:see|spot|have|find)|(?:does|do) (?:it|this|(?:the|this) (?:\w+ )?(?:{FRAME}|area|site|place))? ?(?:contain|have|show|include|feature|depict)|{_BE}(?= (?:any|an?|some) )|(?=any )) ?(?P<a>.+)"),
    ("presence", None, rf"^(?:{_BE}|can|does|do) (?P<a>.+?) (?:present|visible|shown|be seen|be found|appear|exist)\b"),
    ("presence", None, rf"^(?:{_BE}|has|have|does|do|can) (?:this|the (?:{FRAME}|area|site)|you|we)\b.*?\b(?:got|show\w*|contain\w*|includ\w*|home to|see\w*|detect|make out|identify|notice) (?P<a>.+)"),
    ("presence", None, rf"^{_BE} (?P<a>the .+ (?:{_WAY} of|next to|close to|near|beside|above|below|inside) the \w+(?: \w+)?)$"),
    ("describe", None, rf"\b(?:kind|type|sort|shape|model|condition|state|material|purpose)s? of \w+(?: \w+)? {_BE} (?P<a>the .+)"),
    ("describe", None, r"\b(?:kind|type|sort|shape|model|condition|state|material|purpose)s? of (?P<a>.+)"),
    ("describe", None, rf"^{_BE} (?P<a>the .+?) (?:\w+ or )?\w+$"),
    ("describe", None, r"\b(?P<a>the .+?)(?: (?:look like|made of|used for|doing))?$"),
]  # fmt: skip
_QUESTION_WORD = re.compile(
    r"\b(?:what|which|who|why|when|how|is|are|was|were|do|does|can|has|have|describe|explain"
    r"|summari[sz]e|caption|list|about)\b"
)


_ASKING = re.compile(
    r"^(?:is|are|do|does|can|has|any|find|show|locate|count|describe|if|whether)\b"
    r"|\b(?:what|which|where|how|is there|are there)\b"
)
_ABOUT_THE_REPLY = re.compile(
    r"(?:please |just )*(?:answer|reply|respond|give|provide|return|be brief|explain|yes or no|thank)"
)


def plan_by_rules(question: str, choices: list[str] | None = None) -> Plan:
    main, others = _main_sentence(question)
    pieces = take_regions(main)
    regions = [region for _, region in pieces if region]
    text = _COURTESY.sub("", " ".join(" ".join(piece for piece, _ in pieces).split()).strip(" ,"))
    intent, measure, subject, reference = _match(text)
    if regions and not pieces[-1][0].strip(" ,") and re.match(rf"{_BE} the (?!.* or )", text):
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
    parts = re.split(r"(?<=[?!.])\s+|,? and (?=(?:what|how|where|which|is it|are they)\b)", question)
    sentences = [text for part in parts if (text := normalise(part))] or [""]
    sentences = [text for text in sentences if not _ABOUT_THE_REPLY.match(text)] or sentences
    asking = [text for text in sentences if _ASKING.search(_COURTESY.sub("", text))] or sentences[-1:]
    at = sentences.index(asking[0])
    # What comes before is mostly background, but may say where to look.
    lead = [f"in the {region.words} ," for text in sentences[:at] for _, region in take_regions(text) if region]
    return " ".join([*lead, asking[0]]), sentences[at + 1 :]


def _match(text: str) -> tuple[Intent, Measure | None, str, str]:
    for intent, measure, pattern in _FORMS:
        if intent == "describe" and not _QUESTION_WORD.search(text):
            return "locate", None, text, ""  # a bare name, as typed into a search box
        if match := re.search(pattern, text):
            return intent, measure, match["a"], match.groupdict().get("b") or ""
    return "describe", None, "", ""
