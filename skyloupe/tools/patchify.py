"""Ways to cut an image into windows. Pure geometry: no pixel is read."""

from itertools import pairwise, product
from math import ceil

from skyloupe.core.geometry import Box
from skyloupe.core.settings import Patching

_MIN_TILE_PX = 32


def tile_pyramid(bounds: Box, tile_px: int = 224) -> list[list[Box]]:
    """Levels of square tiles, finest first, each covering the whole image.

    The first level is at full resolution, and each next one has tiles twice as wide, up to
    the image's shorter side.
    """
    widest = max(int(min(bounds.width, bounds.height)), _MIN_TILE_PX)
    sides = [min(tile_px, widest)]
    # A last level barely coarser than the one before would show nothing new.
    while sides[-1] * 1.3 < widest:
        sides.append(min(sides[-1] * 2, widest))
    return [
        _windows(_spread(int(bounds.width), side), _spread(int(bounds.height), side))
        for side in sides
    ]


def overlapping_tiles(bounds: Box, side: int, overlap: float) -> list[Box]:
    """Squares that cover `bounds`, each sharing at least `overlap` of its side with the next."""
    x, y, width, height = map(int, (bounds.x1, bounds.y1, bounds.width, bounds.height))
    columns, rows = (
        [(start + at, end + at) for start, end in _spread(length, side, int(overlap * side))]
        for at, length in ((x, width), (y, height))
    )
    return _windows(columns, rows)


def fixed_grid(bounds: Box, side: int = 448) -> list[Box]:
    """ImageRAG's "ViT" division: squares that do not overlap, cut short at the far edges."""

    def spans(length: int) -> list[tuple[int, int]]:
        return list(pairwise([*range(0, length, side), length]))

    return _windows(spans(int(bounds.width)), spans(int(bounds.height)))


def even_grid(bounds: Box, columns: int, rows: int) -> list[Box]:
    """Parts of equal size, to the pixel, that do not overlap."""

    def spans(start: float, length: float, count: int) -> list[tuple[int, int]]:
        return list(pairwise(sorted({round(start + length * n / count) for n in range(count + 1)})))

    return _windows(spans(bounds.x1, bounds.width, columns), spans(bounds.y1, bounds.height, rows))


def cascade_grid(bounds: Box, levels: int = 10) -> list[Box]:
    """ImageRAG's default: the 1 x 1, 2 x 2, ... 10 x 10 grids, 385 patches in all."""
    grids = (even_grid(bounds, n, n) for n in range(1, levels + 1))
    return list(dict.fromkeys(patch for grid in grids for patch in grid))


def complete_cover(bounds: Box, steps: int = 20) -> list[Box]:
    """DetailCLIP's division, as ImageRAG uses it.

    The window shrinks by 1/20 of each side a level and tiles the image, the last one flush
    with the edge. Of levels with equally many windows, the one with the smallest is kept.
    """

    def spans(length: int, step: int) -> list[tuple[int, int]]:
        size = ceil(length * step / steps)
        return [(at, at + size) for at in [*range(0, length - size, size), length - size]]

    levels = (
        _windows(spans(int(bounds.width), step), spans(int(bounds.height), step))
        for step in range(steps, 0, -1)
    )
    smallest = {len(level): level for level in levels}
    return [patch for level in smallest.values() for patch in level]


def paper_patches(bounds: Box, patching: Patching = "cascade") -> list[Box]:
    """ImageRAG's patches. The whole image is always one of them (section V-C2)."""
    divided = {"cascade": cascade_grid, "grid": fixed_grid, "cover": complete_cover}[patching]
    return list(dict.fromkeys([bounds, *divided(bounds)]))


def _spread(length: int, side: int, overlap: int = 0) -> list[tuple[int, int]]:
    """The fewest spans that cover `length`, with the overlap shared evenly between them."""
    count = max(ceil((length - overlap) / (side - overlap)), 1)
    starts = (round(n * (length - side) / max(count - 1, 1)) for n in range(count))
    return [(start, min(start + side, length)) for start in starts]


def _windows(columns: list[tuple[int, int]], rows: list[tuple[int, int]]) -> list[Box]:
    return [Box(x1, y1, x2, y2) for (y1, y2), (x1, x2) in product(rows, columns)]
