"""Questions that speak of the user's polygons."""

import re

from skyloupe.tools.planning.words import normalise

_AREA = (
    r"(?:parcel|polygon|area|zone|plot|lot|propert(?:y|ie)|aoi|site|region|one|field|block"
    r"|district|shape|feature|boundar(?:y|ie))s?"
)
_HAVE = r"(?:(?:do|does) )?(?:ha(?:s|ve)(?: got)?|contains?|includes?|holds?|with)"
_WHICH_HAVE = re.compile(
    r"^(?:(?:which|what|how many|list|find|show(?: me)?)(?: of)? "
    rf"(?:(?:these|those|my|our) (?:[\w-]+ ){{0,3}}?|(?:[\w-]+ ){{0,3}}?{_AREA} )(?:that )?{_HAVE}"
    rf"|(?:does|do) (?:each|every) [\w-]+ {_HAVE}"
    rf"|(?:in|on) which (?:of )?(?:\w+ ){{1,3}}(?:is|are) there) "
)
_IN_THEM = re.compile(
    r"\b(?:(?:in|on|within|inside|for|does|do) "
    r"(?:(?:each|every)(?: of (?:the|these))? [\w-]+|(?:the|this|these|those|my|our) "
    rf"(?:\d+ )?{_AREA})"
    r"|per [\w-]+)(?: (?:have|contain))?\b"
)


def about_one_area(question: str) -> tuple[str, bool]:
    """The question as it would be put of one polygon, and whether it asks about each of them."""
    text = normalise(question)
    if which := _WHICH_HAVE.match(text):
        return f"is there {text[which.end() :]}", True
    if not (named := _IN_THEM.search(text)):
        return question, False
    return _IN_THEM.sub("", text), bool(re.search(r"\b(?:each|every|per)\b", named[0]))
