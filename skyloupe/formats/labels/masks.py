"""Masks: each connected patch of one value is an object."""

import re
from pathlib import Path

import numpy as np
from rasterio.windows import Window
from scipy import ndimage

from skyloupe.core.geometry import UNIT
from skyloupe.formats.labels.finder import Finder, mask_stem
from skyloupe.formats.labels.per_image import ClassNames
from skyloupe.formats.labels.records import Label, LabelledImage, blaming
from skyloupe.imagery.source import Source

MAX_MASK_PIXELS = 200 * 10**6
_SPECK_PIXELS = 4
_VOID = 255  # Pascal VOC's mark for edges, unless it is the only value
_BACKGROUND = re.compile(r"_*(background|unlabell?ed)_*(:.*)?", re.IGNORECASE)


def read_mask(path: Path, finder: Finder, names: ClassNames) -> LabelledImage:
    with blaming(path) as place:
        if path.suffix.lower() in (".jpg", ".jpeg"):
            raise ValueError("JPEG blurs a mask's values; save it as PNG or TIFF")
        values, by_colour = _values(path)
        image = LabelledImage(finder.named(mask_stem(path), path), size=values.shape[::-1])
        known = _legend(names.near(path), by_colour)
        present, numbers = np.unique(values, return_inverse=True)
        for at, (value, window) in enumerate(
            zip(present.tolist(), ndimage.find_objects(numbers + 1), strict=True)
        ):
            if not value or (
                value == _VOID and (len(known) > 1 or present[2:].size) and value not in known
            ):
                continue
            is_plain = len(known) == np.count_nonzero(present) == 1
            only = next(iter(known.values())) if is_plain else names.label
            if not (name := known.get(value, only)):
                shown = f"colour #{value:06x}" if by_colour else f"value {value}"
                raise ValueError(
                    f"the {shown} has no name; list it in classes.txt, or give a label"
                )
            parts, _ = ndimage.label(numbers[window] == at, np.ones((3, 3)))
            for number, part in enumerate(ndimage.find_objects(parts), 1):
                inside = parts[part] == number
                if inside.sum() >= _SPECK_PIXELS:
                    origin = [
                        outer.start + inner.start for outer, inner in zip(window, part, strict=True)
                    ]
                    rim = np.argwhere(inside & ~ndimage.binary_erosion(inside)) + origin
                    image.labels.append(
                        Label.of_outline(name, rim[:, None, ::-1] + UNIT.corners, place)
                    )
    return image


def _values(path: Path) -> tuple[np.ndarray, bool]:
    """The mask's numbers, and whether they are colours."""
    source = Source(path)
    if source.width * source.height > MAX_MASK_PIXELS:
        raise ValueError(f"the limit for a mask is {MAX_MASK_PIXELS // 10**6} megapixels")
    with source.opened() as dataset:
        bands = [1, 2, 3] if dataset.count >= 3 else [1]
    values = np.nan_to_num(source.read(bands, Window(0, 0, source.width, source.height))[0])
    if (values == values[0]).all():
        return values[0].astype(np.int32).clip(0), False
    return np.tensordot(np.array([2**16, 2**8, 1], np.int32), values, 1), True


def _legend(lines: dict[int, str], by_colour: bool) -> dict[int, str]:
    """From lines such as `ship`, or CVAT's `ship:0,0,255::`. 0 is the background."""
    shift = 0 in lines and not _BACKGROUND.fullmatch(lines[0])
    legend = {}
    for number, line in lines.items():
        name, _, rest = line.partition(":")
        colour = (
            bytes(map(int, found.groups()))
            if (found := re.match(r"(\d+),(\d+),(\d+)", rest))
            else b""
        )
        if not by_colour:
            legend[number + shift] = name
        if colour and (by_colour or len({*colour}) == 1):
            legend[int.from_bytes(colour) if by_colour else colour[0]] = name
    return {value: name for value, name in legend.items() if value}
