"""Which of a file's bands are red, green and blue."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from rasterio import DatasetReader
from rasterio.enums import ColorInterp

_COLOURS = ColorInterp.red, ColorInterp.green, ColorInterp.blue
_NAMES = r"(\w+ )?red|r", r"(\w+ )?green|g", r"(\w+ )?blue|b"
_NOT_THE_COLOUR = re.compile("coastal|deep|infra|near|far")
_NUMBERED = r"(\w+ )?b0?4\b.*", r"(\w+ )?b0?3\b.*", r"(\w+ )?b0?2\b.*"
_POLARISED = re.compile(r"\b[hv]{2}\b")


class Bands(NamedTuple):
    numbers: tuple[int, ...]
    """Red, green and blue, or one band to show as grey. The first band is 1."""
    reason: str
    guessed: bool = False


def choose_bands(dataset: DatasetReader, wanted: Sequence[int] | None) -> Bands:
    if wanted:
        return Bands(tuple(wanted), "as set")
    meanings = [*dataset.colorinterp]
    names = [" ".join(re.findall("[a-z0-9]+", (d or "").lower())) for d in dataset.descriptions]
    if meanings[0] == ColorInterp.palette:
        return Bands((1,), "through its palette")
    # GDAL tags any three 8-bit bands as red, green and blue, so names say more than tags do.
    if named := _find(_NAMES, ["" if _NOT_THE_COLOUR.search(name) else name for name in names]):
        return Bands(named, "going by their names")
    if named := _find(_NUMBERED, names):
        return Bands(named, "as in Sentinel-2 and Landsat 8", guessed=True)
    if all(colour in meanings for colour in _COLOURS):
        return Bands(tuple(meanings.index(colour) + 1 for colour in _COLOURS), "going by its tags")
    count = dataset.count - (meanings[-1] == ColorInterp.alpha and dataset.count != 4)
    if "complex" in dataset.dtypes[0] or _POLARISED.search(names[0]):
        return Bands((1,), "as radar")
    if count < 3:
        return Bands((1,), "as its only picture" if count == 1 else "as the first of two")
    if count == 3 or (count == 4 and dataset.dtypes[0] == "uint8"):
        return Bands((1, 2, 3), "as in aerial photographs", guessed=True)
    if count < 8:
        return Bands((3, 2, 1), "as most satellites put blue first", guessed=True)
    if count == 8:
        return Bands((5, 3, 2), "as in WorldView", guessed=True)
    return Bands((4, 3, 2), "as in Sentinel-2", guessed=True)


def _find(patterns: Sequence[str], names: list[str]) -> tuple[int, ...]:
    """The band that each pattern names; nothing unless all of them name one."""
    found = tuple(
        next((n for n, name in enumerate(names, 1) if re.fullmatch(pattern, name)), 0)
        for pattern in patterns
    )
    return found if all(found) else ()
