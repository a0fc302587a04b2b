"""Questions about what the user points at: a box in the image, or a picture of the thing."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import xxhash

from skyloupe.core.errors import InputError
from skyloupe.core.geometry import Box
from skyloupe.core.plan import Like, Plan, Target
from skyloupe.core.settings import Settings
from skyloupe.imagery.examples import example_pixels, example_window
from skyloupe.imagery.raster import Raster
from skyloupe.models.encoder import Vectors
from skyloupe.stores.index import ImageIndex
from skyloupe.tools.teaching import open_example

MORE_LIKE_THIS = "How many matches are there?"
_LEAST_PX = 4
_POINTER = re.compile(
    r"\b(?:(?:more|others?) )?(?:(?:things?|objects?|ones?) )?"
    r"(?:(?:like|similar to|of) (?:this|these|that|those|it|them)(?: ones?)?|these|those)\b"
    r"(?= *$| *[?.,!]| (?:are|is|in|on|at|near|within|can|do|there)\b)",
    re.IGNORECASE,
)
_AFTER_A_NOUN = re.compile(
    r"\b(?!(?:many|more|others?|things?|objects?|ones?|any|all|find|count|me|looks?|there|are) )"
    r"([\w-]+) (?:like|similar to) (?:this|these|that|those)(?: ones?)?\b",
    re.IGNORECASE,
)


def read_box(given: str | Sequence[float], raster: Raster, least_px: int = _LEAST_PX) -> Box:
    """`x1,y1,x2,y2` in pixels as a viewer shows them."""
    try:
        cells = re.split(r"[\s,;]+", given.strip("[]() ")) if isinstance(given, str) else given
        box = Box(*map(float, cells))
    except (TypeError, ValueError):
        raise InputError(f"'{given}' is neither a picture's file nor a box: x1,y1,x2,y2.") from None
    inside = box.clipped(raster.viewed)
    if not (np.isfinite(box).all() and min(inside.width, inside.height) >= least_px):
        raise InputError(
            f"The box {[*box]} must be x1,y1,x2,y2, with at least {least_px} px each way"
            f" inside the image's {raster.viewed.width} x {raster.viewed.height}."
        )
    return inside


def read_like(given: str, raster: Raster, settings: Settings) -> Like:
    if (path := Path(given).expanduser()).is_file():
        pixels = example_pixels(open_example(path, settings))
        return Like(picture=str(path.absolute()), digest=xxhash.xxh3_64_hexdigest(pixels.tobytes()))
    return Like(box=raster.from_viewed(read_box(given, raster)).rounded())


def without_pointer(question: str) -> str:
    """ "How many like this?" becomes a question about matches, and "boats like this", boats."""
    question = _AFTER_A_NOUN.sub(r"\1", re.sub(r"(?i)\b(?:every|any)thing\b", "things", question))
    return _POINTER.sub("matches", question)


def pointed(plan: Plan, like: Like) -> Plan:
    """The plan, with its first thing known by its looks rather than by its name."""
    first, *others = plan.targets or [Target(name="match", region=plan.region)]
    intent = plan.intent if plan.targets else "count"
    targets = [first.model_copy(update={"like": like}), *others]
    return plan.model_copy(update={"targets": targets, "intent": intent})


def like_vectors(index: ImageIndex, like: Like, settings: Settings) -> Vectors:
    """Of the example, turned each way."""
    side, raster = index.encoder.info.side, index.raster
    if like.box:
        pixels = raster.read(example_window(like.box, raster.bounds), (side, side))
    else:
        example = open_example(Path(like.picture), settings)
        pixels = example.read(example.bounds, (side, side))
    turned = (np.ascontiguousarray(np.rot90(pixels, turn)) for turn in range(4))
    return np.array([vectors[0] for vectors in index.encoder.images(turned)])
