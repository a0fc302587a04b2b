"""Naming the colours of pixels."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from skyloupe.core.findings import Shape
from skyloupe.imagery.rendering import Pixels

Names = NDArray[np.intp]

COLOURS = (
    "black", "gray", "white", "red", "orange", "yellow", "green", "blue", "purple", "pink", "brown",
)  # fmt: skip
COLOUR_WORDS = {name: name for name in COLOURS} | {
    "grey": "gray", "silver": "gray", "beige": "brown", "tan": "brown", "gold": "yellow",
    "golden": "yellow", "cyan": "blue", "turquoise": "blue", "navy": "blue", "violet": "purple",
    "maroon": "red",
}  # fmt: skip
COLOUR_TERMS = {*COLOUR_WORDS, "and", "or", "not"}
"""The words of a condition on colour."""
# Haze and shade move a colour towards these, so they count as partial support for it.
_NEIGHBOURS = {
    "red": ("pink", "orange", "brown"),
    "orange": ("red", "brown", "yellow"),
    "yellow": ("orange",),
    "brown": ("orange", "red"),
    "pink": ("red", "purple"),
    "purple": ("pink", "blue"),
    "white": ("gray",),
    "black": ("gray",),
}
_NEIGHBOUR_WEIGHT = 0.4
_TINT, _DIMMEST_WHITE, _MOST_EXPOSURE = 0.27, 150, 1.2  # a saturation, a level of 255, a gain
_MOSTLY, _PARTLY = 0.6, 0.15


def colour_names(pixels: Pixels) -> Names:
    """For each pixel, the position in `COLOURS` of its name."""
    hsv = np.asarray(Image.fromarray(pixels).convert("HSV"), dtype=np.float32) / 255
    hue, saturation, value = hsv[..., 0] * 360, hsv[..., 1], hsv[..., 2]
    # Seen through kilometres of air, paint keeps little saturation: the bar for grey is low.
    plain = (saturation < 0.14) | (saturation * value < 0.06)
    warm = (hue < 18) | (hue >= 335)
    rules = [
        ("black", (value < 0.13) | (plain & (value < 0.25))),
        ("white", (plain & (value > 0.78)) | ((saturation < 0.2) & (value > 0.9))),
        ("gray", plain),
        ("pink", warm & (saturation < 0.35) & (value > 0.85)),
        ("red", warm),
        ("orange", (hue < 42) & (saturation > 0.5) & (value > 0.65)),
        ("yellow", (hue >= 42) & (hue < 68) & (saturation > 0.35) & (value > 0.6)),
        ("yellow", (hue >= 38) & (hue < 68) & (saturation > 0.28) & (value > 0.8)),
        ("brown", hue < 55),
        ("green", hue < 172),
        ("blue", hue < 255),
        ("purple", hue < 305),
    ]
    names = [COLOURS.index(name) for name, _ in rules]
    return np.select([mask for _, mask in rules], names, COLOURS.index("pink"))


def balanced(pixels: Pixels) -> Pixels:
    """Undo a tint or a dim exposure, as far as the pale pixels and the ground agree on one."""
    colours = pixels.reshape(-1, 3)[::5].astype(np.float32) + 1
    value = colours.max(1)
    pale = (np.ptp(colours, axis=1) < _TINT * value) & (value > _DIMMEST_WHITE)
    if pale.mean() < 0.002:
        return pixels
    gains = value[:, None] / colours
    agreed = np.minimum(np.median(gains[pale], axis=0), np.median(gains, axis=0))
    exposure = np.clip(250 / np.percentile(value[pale], 97), 1, _MOST_EXPOSURE)
    return np.asarray(np.clip(pixels * (exposure * agreed), 0, 255), dtype=np.uint8)


def paint_shares(pixels: Pixels) -> dict[str, float]:
    """The colours of an object's pixels (n x 3). Its darker half is shade, gaps and windows."""
    value = pixels.max(-1)
    return colour_shares(colour_names(pixels[None, value >= np.median(value)]))


def is_colour(names: Names, colours: Sequence[str]) -> NDArray[np.bool_]:
    return np.isin(names, [COLOURS.index(colour) for colour in colours])


def colour_shares(names: Names) -> dict[str, float]:
    shares = np.bincount(names.ravel(), minlength=len(COLOURS)) / names.size
    return dict(zip(COLOURS, shares.round(3).tolist(), strict=True))


def support(shares: dict[str, float], colour: str) -> float:
    """How much of something with these shares could fairly be called `colour`."""
    near = sum(shares[name] for name in _NEIGHBOURS.get(colour, ()))
    return shares[colour] + _NEIGHBOUR_WEIGHT * near


def colours_named(text: str) -> list[str]:
    words = "".join(letter if letter.isalpha() else " " for letter in text.lower()).split()
    return list(dict.fromkeys(COLOUR_WORDS[word] for word in words if word in COLOUR_WORDS))


def is_coloured(shape: Shape | None, colours: Sequence[str], either: bool = False) -> bool:
    """Whether a thing has all of these colours or, with `either`, one of them."""
    if not shape:
        return False
    if either or len(colours) == 1:
        return shape.colour in colours or any(support(shape.colours, c) >= _MOSTLY for c in colours)
    return all(support(shape.colours, colour) >= _PARTLY for colour in colours)
