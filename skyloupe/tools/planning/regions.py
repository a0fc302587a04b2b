"""Finding the part of the image that a question or a choice names."""

import re

from skyloupe.core.regions import Region
from skyloupe.tools.planning.words import FRAME

_ACROSS = {"left": -1, "right": 1, "west": -1, "east": 1}
_DOWN = {"top": -1, "upper": -1, "above": -1, "north": -1, "up": -1}
_DOWN |= {"bottom": 1, "lower": 1, "below": 1, "south": 1, "down": 1}
_COMPASS = {"north", "south", "east", "west"}
_MIDDLE = {"middle", "center", "centre", "central", "mid"}
_DEPTH = {"third": 1 / 3, "quarter": 1 / 4}

_DIRECTION = rf"(?:(?:{'|'.join([*_ACROSS, *_DOWN, *_MIDDLE])})(?:ern|most)?)"
_PART = r"(?:corner|side|edge|area|half|part|portion|section|region|quadrant|quarter|third|hand)"
_PREPOSITION = r"(?:in|on|at|to|near|along|within|inside|towards?|across|around)"
_FRAME = rf"(?:(?:the|this) )?(?:(?:whole|entire|aerial|satellite|drone) )?{FRAME}"
_GLUE = rf"(?:the|this|far|very|extreme|of|{_PREPOSITION})"
# Direction words, with whatever joins them: "in the middle of the left edge of the picture".
_RUN = re.compile(
    rf"(?<![\w-])(?P<lead>(?:{_PREPOSITION} )?(?:the )?(?:(?:far|very|extreme|area) )?)"
    r"(?!(?<=\w )(?<!the )(?<!in )(?<!at )(?<!very )cent(?:er|re)\b)"  # not "shopping center"
    rf"{_DIRECTION}(?: (?:{_GLUE} |{FRAME} )*?(?:{_DIRECTION}|{_PART})(?![\w-]))*"
    rf"(?P<frame> (?:of |in )?{_FRAME})?(?![\w-])"
)
_ORDERING = re.compile(
    rf"\b(?:counted )?from (?:the )?{_DIRECTION}(?: to (?:the )?{_DIRECTION})?\b"
)
_FRAME_ALONE = re.compile(
    rf"\b(?:(?:shown|visible|seen|present) )?(?:in|on|of|from|within|across|throughout) {_FRAME}\b"
)


def take_regions(text: str) -> list[tuple[str, Region | None]]:
    """Cut normalised text after each region it names: (the words before it, the region).

    Places on or beside another thing ("left of the river") are not regions, and stay in the text.
    """
    text = _ORDERING.sub(lambda match: match[0].replace(" ", "_"), text)
    pieces: list[tuple[str, Region | None]] = []
    start = 0
    for run in _RUN.finditer(text):
        if _names_a_region(run) and (region := read_region(run[0])):
            pieces.append((text[start : run.start()], region))
            start = run.end()
    pieces.append((text[start:], None))
    return [(_FRAME_ALONE.sub("", piece.replace("_", " ")), region) for piece, region in pieces]


def read_region(text: str) -> Region | None:
    """The region that the direction words of normalised text add up to."""
    words = [re.sub(r"(?<=\w{3})(ern|most)$", "", word) for word in text.split()]
    across, down = ({side[w] for w in words if w in side} for side in (_ACROSS, _DOWN))
    # "Below the centre" starts from the centre; "the middle of the left side" is in the middle.
    middle = bool(_MIDDLE & set(words)) and not re.search(
        r"\b(?:above|below|(?:left|right) of) (?:the )?(?:\w+ )?(?:cent|middle)", text
    )
    if len(across) > 1 or len(down) > 1 or not (across or down or middle):
        return None
    unnamed = 0 if middle else None
    depths = [_DEPTH[word] for word in words if word in _DEPTH and not (across and down)]
    return Region.model_validate(
        {
            "across": min(across, default=unnamed),
            "down": min(down, default=unnamed),
            "depth": min(depths, default=0.5),
            "compass": bool(_COMPASS & set(words)),
        }
    )


def _names_a_region(run: re.Match[str]) -> bool:
    before, after = run.string[: run.start()], run.string[run.end() :]
    if re.search(r"\b(?:not|except|excluding|outside|than|but|from)(?: of)? $", before):
        return False
    if run["frame"] and not re.search(r"f[au]rthest $", before):
        return True
    directions = re.findall(rf"\b{_DIRECTION}\b", run[0])
    if (
        re.search(r"f[au]rthest $", before)
        or re.match(" most", after)
        or (run[0].endswith("most") and not re.search(rf"\b{_PART}", run[0]))
    ):
        return False  # a ranking
    if after.startswith(" of ") or {"above", "below", "up", "down"} & set(directions):
        return False
    if re.search(rf"\b{_PART}$", run[0]) or len(directions) > 1:
        return True
    # Not "driving to the right", "the top car", nor "a field with a circle in the middle".
    on_the_thing = " with " in before and directions[0] in _MIDDLE
    return bool(re.match(r"(?!to)\w+ the ", run["lead"])) and not on_the_thing
