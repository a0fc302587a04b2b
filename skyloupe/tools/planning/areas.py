"""Questions that speak of the user's polygons."""

import re

from skyloupe.tools.planning.conditions import RANK
from skyloupe.tools.planning.words import sentences

_AREA = r"(?:parcel|polygon|area|zone|plot|lot|propert(?:y|ie)|aoi|site|region|boundar(?:y|ie))s?"
# After "these" or "each", words that are otherwise things to detect.
_LISTED = f"(?:{_AREA}|(?:one|field|block|district|shape|feature|building|farm|yard)s?)"
_WHICH = r"^(?:which|what|how many|list|find|show(?: me)?|(?:in|on) which)(?: of)? "
_THEM = (
    rf"(?:(?:these|those|my|our) (?:\d+ )?(?P<such>(?:[\w-]+ )?)[\w-]+|them|these"
    rf"|(?:the )?(?:\d+ )?(?P<kind>(?:[\w-]+ )?){_AREA})(?P<where> (?:in|on|near|of) .+?)?"
)
_HAVE = (
    r"(?:that )?(?:(?P<lack>(?:do|does) not (?:have|contain)|lacks?|(?:are |is )?without)"
    r"|(?:(?:do|does) )?(?:ha(?:s|ve)(?: got)?|contains?|includes?|holds?|with)|(?:is|are) there)"
)
_WHICH_HAVE = re.compile(
    rf"(?:{_WHICH}|^(?:do|does) (?:each|every|all|any)(?: of)? ){_THEM} {_HAVE} (?P<what>.+)"
)
_THIS_HAS = re.compile(rf"^(?:do|does) (?:this|the|my|our|these) {_AREA} (?:have|contain) ")
_IN_EACH = re.compile(
    r"\b(?:(?:in|on|within|inside|for|does|do) (?:each|every)(?: of (?:the|these))?|per"
    rf"|by) {_LISTED}"
    r"(?: (?:have|contain))?\b"
)
_IN_THEM = re.compile(
    rf"\b(?:in|on|within|inside|does|do) (?:(?:the|this|my|our) (?:\d+ )?{_AREA}"
    rf"|(?:these|those) (?:\d+ )?{_LISTED})(?: (?:have|contain))?\b"
)


def about_one_area(question: str) -> tuple[str, bool]:
    """The question as it would be put of one polygon, and whether it asks about each of them."""
    rewritten = [_rewritten(sentence) for sentence in sentences(question)]
    return "? ".join(text for text, _ in rewritten), any(each for _, each in rewritten)


def _rewritten(text: str) -> tuple[str, bool]:
    if not (which := _WHICH_HAVE.match(text)):
        text, each = _IN_EACH.subn("", _THIS_HAS.sub("is there ", text))
        return _IN_THEM.sub("", text), bool(each)
    # Which polygons are "residential" is not known. As a later sentence, it is owned up to.
    unknown = " ".join(filter(None, which.group("such", "kind", "where"))).strip()
    what, rest = which["what"], f"? only {unknown} ones" * bool(unknown)
    if re.match(f"the {RANK}", what):
        return f"where is {what}{rest}", False
    if most := re.match("(?:the )?(?:most|fewest|more) ", what):
        return f"how many {what[most.end() :]}{rest}", True
    if which["lack"]:
        what = "no " + re.sub("^(?:an?|any) ", "", what)
    return f"is there {what}{rest}", True
