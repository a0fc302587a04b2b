"""Questions that set things against each other."""

import re
from typing import Any

from skyloupe.core.plan import Anchor, Comparison, Plan, Target
from skyloupe.imagery.colour import COLOUR_WORDS
from skyloupe.tools.planning.conditions import COMPARATIVE, scale_of
from skyloupe.tools.planning.forms import BE
from skyloupe.tools.planning.numbers import NUMBER
from skyloupe.tools.planning.phrases import Reading, read_phrase
from skyloupe.tools.planning.regions import take_regions

_A, _B = "(?P<a>.+?)", f"(?!(?:an? )?{NUMBER})(?P<b>.+)"
_MORE = "(?P<how>more|fewer|less|most|fewest)"
_HOW = f"(?P<how>{COMPARATIVE})"
_FROM = "(?: (?:to|from) (?P<reference>.+?))?"
_ARE_THERE = rf"(?:{BE} there|(?:does|do|can) .+? (?:have|contain|show|see))"
_FORMS = [
    ("how much", f"^how many {_MORE} {_A}(?: {BE} there)? than {_B}"),
    ("how much", f"^how much {_HOW} {BE} {_A} than {_B}"),
    ("whether", f"^{_ARE_THERE} {_MORE} (?!than ){_A} than {_B}"),
    ("whether", f"^{_ARE_THERE} as many {_A} as {_B}"),
    ("whether", f"^{_ARE_THERE} (?:the same|an equal) number of {_A} (?:and|as) {_B}"),
    ("whether", f"^do {_A} outnumber(?P<how>) {_B}"),
    ("whether", f"^{BE} (?!there ){_A} {_HOW}{_FROM} than {_B}"),
    ("which", f"^{_ARE_THERE} {_MORE} {_A} or (?:more |fewer )?{_B}"),
    (
        "which",
        f"^(?:which|what) {BE} (?:there )?{_MORE} (?:of|common|numerous|frequent) "
        f"(?:, )?{_A} or {_B}",
    ),
    ("which", rf"^which (?:\w+ )?(?:has|contains) (?:the )?{_MORE} {_A} or {_B}"),
    ("which", f"^(?:which|what)(?: one)? {BE} {_HOW}{_FROM} (?:, |(?=the )){_A} or {_B}"),
    ("which", f"^{BE} {_A} or {_B} {_HOW}{_FROM}$"),
    ("which", f"^compare (?:the )?(?:numbers?|counts?) of(?P<how>) {_A} (?:and|with|to) {_B}"),
]


def plan_comparison(text: str, choices: list[str]) -> Plan | None:
    """None if normalised `text` is no comparison of two things."""
    matches = ((asks, re.search(form, text)) for asks, form in _FORMS)
    asks, match = next(((asks, match) for asks, match in matches if match), ("", None))
    if not match:
        return None
    groups = match.groupdict("")
    first, second = _side(groups["a"]), _side(groups["b"])
    if groups["a"] in COLOUR_WORDS and second.targets:  # "more white than red boats"
        first.targets = [second.targets[0].model_copy(update={"attributes": (groups["a"],)})]
    if not second.targets and (
        region := take_regions(f"in {groups['b']}".replace("in in ", "in "))[0][1]
    ):
        # "More ships in the left half than in the right".
        second.targets = [target.within(region) for target in first.targets]
    elif second.targets and first.targets and not first.targets[0].region:
        first.targets = [target.within(second.targets[0].region) for target in first.targets]
    if len(first.targets) != 1 or len(second.targets) != 1:
        return None

    how = groups.get("how")
    scale: tuple[Any, bool | None] = (
        "count",
        None if how is None else not how.startswith(("few", "less")),
    )
    by, more = scale_of(how) if how and re.fullmatch(COMPARATIVE, how) else scale
    references = _side(groups.get("reference", "")).targets[:1]
    if (by == "distance") != bool(references):
        return None
    return Plan(
        intent="compare",
        targets=[*first.targets, *second.targets],
        anchors=[Anchor(relation="from", target=target) for target in references],
        comparison=Comparison.model_validate({"by": by, "more": more, "asks": asks}),
        choices=choices,
        unchecked=[
            words
            for side in (first, second)
            for words in (*side.unchecked, *(anchor.words for anchor in side.anchors))
        ],
    )


def _side(text: str) -> Reading:
    pieces = take_regions(text.replace(" , the ", " in the "))
    reading = read_phrase(" ".join(piece for piece, _ in pieces))
    named = (target for target in reading.targets if not _is_a_side(target))
    reading.targets = [target.within(pieces[0][1]) for target in named]
    return reading


def _is_a_side(target: Target) -> bool:
    return target.name in "left right top bottom north south east west".split()
