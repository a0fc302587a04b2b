"""Splitting a typed question into clean lower-case words."""

import re
import unicodedata

from rapidfuzz import process
from rapidfuzz.distance import OSA

FRAME = (
    r"(?:picture|image|photo|photograph|scene|frame|imagery|map|view|pic|screen|mosaic|orthophoto)"
)

# The words that decide how a question is read. Slips in them are mended; names are left alone.
_KEY_WORDS = (
    "the where there three what which how many much find show locate count any are this image "
    "picture color colour left right upper lower bottom middle center centre corner relative "
    "contain"
).split()
_SHORTHAND = {
    "wher": "where", "wheres": "where is", "whats": "what is", "theres": "there is",
    "were is": "where is", "pls": "please", "plz": "please", "can u": "can you",
    "nw": "north west", "ne": "north east", "sw": "south west", "se": "south east",
}  # fmt: skip
_SIGNS = {
    ">=|\u2265": " at least ",
    "<=|\u2264": " at most ",
    r">(?= ?\d)": " over ",
    r"<(?= ?\d)": " under ",
    r"(?<=\d)\u2013(?=\d)": "-",
    r"(?<=[\dm])\+": " or more ",
    r"(?<=[mt])\^2": "2",
    r"\bsq\.": "sq",
}
_BREAK = re.compile(
    r"(?<=[?!])\s+|(?<=\w{3}\.)\s+|,? and (?=(?:what|how|where|which|is it|are they|if)\b)"
)
_PLURALS = [
    (r"(ch|sh|x|ss|\bbus|campus)es$", r"\1"),
    (r"(whar|shel|roo)ves$", r"\1f"),
    (r"(?<=\w\w)ies$", "y"),
    (r"(?<=\w\w)(?<![siu])(?<!\bga)s$", ""),
]


def normalise(text: str) -> str:
    """Lower-case words and commas, one space apart."""
    text = unicodedata.normalize("NFKC", text).casefold().replace("\u2019", "'")
    text = re.sub(r"\b(what|where|there|it|that|how)'s\b", r"\1 is", text)
    text = re.sub(r"'s\b", "", text.replace("n't", " not"))
    text = re.sub(r"\b(north|south)-?(east|west)", r"\1 \2", text)
    text = re.sub(r"\b(upper|lower|top|bottom|middle|mid|cent(?:er|re)|left|right)-", r"\1 ", text)
    text = re.sub(r"\b(st|mt|ft|\w(?:\.\w)+)\. ", r"\1 ", text)  # not the end of a sentence
    text = re.sub(r"(?<=\d),(?=\d{3}\b)", "", text)
    text = re.sub(
        r"(?<=\d),(?=\d)|(?<![\w.])\.(?=\d)", lambda m: "." if m[0] == "," else "0.", text
    )
    for sign, meaning in _SIGNS.items():
        text = re.sub(sign, meaning, text)
    text = re.sub(r"[,;:?!()]|\.(?!\d)", " , ", text)
    words = re.findall(r"\w+(?:[-.']\w+)*|,", text)
    text = " ".join(_mend(word) for word in words)
    for short, full in _SHORTHAND.items():
        text = re.sub(rf"(?<![\w-]){short}(?![\w-])(?! shape)", full, text)
    return text.strip(" ,")


def sentences(question: str) -> list[str]:
    """Each sentence, or further question within one, normalised."""
    return [text for part in _BREAK.split(question) if (text := normalise(part))] or [""]


def _mend(word: str) -> str:
    """Undo two swapped letters, or any one slip in a long key word."""
    match = process.extractOne(word, _KEY_WORDS, scorer=OSA.distance, score_cutoff=1)
    if match and (
        sorted(match[0]) == sorted(word) or match[0] in ("picture", "bottom", "relative")
    ):
        return str(match[0])
    return word


def plural(name: str, count: float = 2) -> str:
    """`name` as it stands after the number `count`."""
    if count == 1 or name.endswith("craft") or singular(name) != name:
        return name
    return re.sub(r"(?<=[^aeiou])y$", "ie", re.sub(r"(?<=s|x)$|(?<=ch|sh)$", "e", name)) + "s"


def article(name: str) -> str:
    return "an" if name[0] in "aeiou" else "a"


def singular(name: str) -> str:
    """`name` with its last word in the singular."""
    for plural, ending in _PLURALS:
        if re.search(plural, name):
            return re.sub(plural, ending, name)
    return name
