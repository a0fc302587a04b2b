"""What every format of labels is read into."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Self

import numpy as np
import shapely
from numpy.typing import ArrayLike, NDArray
from pydantic import ValidationError

from skyloupe.core.errors import ImageError, InputError, one_line
from skyloupe.core.geometry import Box

Kind = Literal["label", "caption"]

MAX_FILE_BYTES = 2**30
MAX_TEXT_CHARS = 1000


@dataclass(frozen=True, eq=False)
class Label:
    text: str
    kind: Kind = "label"
    corners: NDArray[np.float64] | None = None
    """4 x 2, in order round it, in pixels as a viewer shows them. None for the whole image."""
    oriented: bool = False
    """Whether the rectangle lies along the object, rather than along the image."""
    crowd: bool = False
    """It covers many objects that were not labelled one by one."""
    place: str = ""
    """Where it was written, for messages."""

    @classmethod
    def of_box(cls, text: object, box: ArrayLike, place: str, crowd: bool = False) -> Self:
        x1, y1, x2, y2 = _finite(box)
        if x2 <= x1 or y2 <= y1:
            raise ValueError("its box has no area")
        corners = np.array(Box(x1, y1, x2, y2).corners)
        return cls(clean_text(text), "label", corners, False, crowd, place)

    @classmethod
    def of_turned_box(cls, text: object, box: ArrayLike, radians: float, place: str) -> Self:
        """A box turned clockwise about its centre."""
        corners = np.array(cls.of_box(text, box, place).corners)
        centre, (cos, sin) = corners.mean(0), _finite([np.cos(radians), np.sin(radians)])
        return cls.of_outline(text, (corners - centre) @ [[cos, sin], [-sin, cos]] + centre, place)

    @classmethod
    def of_outline(cls, text: object, points: ArrayLike, place: str) -> Self:
        hull = shapely.multipoints(_finite(points).reshape(-1, 2)).convex_hull
        if not hull.area:
            raise ValueError("its outline has no area")
        if hull.area > 0.999 * hull.envelope.area:  # a plain box, written as a polygon
            return cls.of_box(text, hull.bounds, place)
        corners = shapely.get_coordinates(hull.oriented_envelope)[:4]
        return cls(clean_text(text), "label", corners, True, False, place)

    @property
    def box(self) -> Box:
        assert self.corners is not None
        return Box(*self.corners.min(0).tolist(), *self.corners.max(0).tolist())


@dataclass
class LabelledImage:
    image: Path
    labels: list[Label] = field(default_factory=list)
    """With none, the image shows none of the things."""
    relations: list[tuple[int, str, int]] = field(default_factory=list)
    """Subjects and objects are positions in `labels`."""
    gsd: float | None = None
    size: tuple[float, float] | None = None
    """The width and height that the labels were made for, if their file says."""

    @property
    def boxed(self) -> list[Label]:
        return [one for one in self.labels if one.corners is not None and not one.crowd]


def clean_text(text: object) -> str:
    cleaned = " ".join(re.sub(r"[_\0-\x1f]", " ", str(text)).casefold().split())
    if not cleaned or len(cleaned) > MAX_TEXT_CHARS:
        raise ValueError(f"a label or caption must have 1 to {MAX_TEXT_CHARS:,} characters")
    return cleaned


def read_text(path: Path) -> str:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"Cannot read {path}: the limit for a file of labels is 1 GB.")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"Cannot read {path}: save it as UTF-8 text.") from None


@contextmanager
def blaming(place: object) -> Iterator[str]:
    """Turn what is wrong with a row into an error that names it."""
    try:
        yield str(place)
    except ValidationError as error:
        problem = error.errors()[0]
        where = ".".join(map(str, problem["loc"]))
        raise InputError(f"{place}: {where}: {problem['msg']}.".replace(": :", ":")) from None
    except (ValueError, OSError, RecursionError, SyntaxError, ImageError) as error:
        raise InputError(f"{place}: {one_line(error).rstrip('.')}.") from None


def _finite(numbers: ArrayLike) -> NDArray[np.float64]:
    array = np.array(numbers, dtype=float)
    if not np.isfinite(array).all():
        raise ValueError("a coordinate is not a number")
    return array
