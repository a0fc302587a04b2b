"""The rendered image at full size, half size and so on, made in one pass over its file.

The pass proves that the file is whole, and no JPEG or PNG is decoded again. Every form of an
image is resampled alike, whatever overviews it came with.
"""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import product
from math import ceil, floor, log2
from typing import Protocol

import numpy as np
import zstandard
from PIL import Image
from rasterio.windows import Window

from skyloupe.core.geometry import Box
from skyloupe.core.progress import report
from skyloupe.imagery.rendering import Pixels, Rendering
from skyloupe.imagery.source import BLOCK, Source, windows

_CHUNK = 4 * BLOCK
_DECODED_BLOCKS = 128  # 32 MB

Key = tuple[int, int, int]  # the level, and the block's top and left edges in it


class Shelf(Protocol):
    """Keeps bytes between runs. One `put` is kept whole or not at all."""

    def get(self, key: str) -> bytes | None: ...
    def put(self, items: Mapping[str, bytes]) -> None: ...


class Pyramid:
    def __init__(self, source: Source, rendering: Rendering, shelf: Shelf | None) -> None:
        """With no `shelf`, it is held in memory. With one, a pass that was stopped resumes."""
        self._source, self._rendering = source, rendering
        self._blocks = _Shelved(shelf) if shelf else dict[Key, Pixels]()
        self._top = max(ceil(log2(max(source.width, source.height) / BLOCK)), 0)
        # Finer levels than this are read from the file, which saves three quarters of the disk.
        self._finest_kept = self._top + 1 if source.by_range else int(bool(shelf) and source.seeks)
        if (self._top, 0, 0) not in self._blocks:
            self._build()
        source.close()

    def picture(self, box: Box, size: tuple[int, int]) -> Pixels:
        """The four channels of `box`, resampled to `size` (width, height)."""
        shrink = max(min(box.width / size[0], box.height / size[1]), 1)
        level = min(floor(log2(shrink) + 1e-9), self._top)
        x1, y1, x2, y2 = (edge / 2**level for edge in box)
        # The filter reaches past the box.
        around = Box(floor(x1), floor(y1), ceil(x2), ceil(y2)).grown(2)
        window = self._window(level, *map(int, around))
        x, y = window.col_off, window.row_off
        within = x1 - x, y1 - y, min(x2 - x, window.width), min(y2 - y, window.height)
        image = _image(self._region(level, window))
        return np.asarray(image.resize(size, Image.Resampling.BILINEAR, within))

    def _build(self) -> None:
        source = self._source
        jobs = [
            (level, chunk)
            for level in range(self._finest_kept, self._top + 1)
            for chunk in (windows(*self._size(level), _CHUNK, _CHUNK) if level else source.chunks())
        ]
        work = np.cumsum([chunk.width * chunk.height * (4 if n else 1) for n, chunk in jobs])
        for (level, chunk), done in zip(jobs, work, strict=True):
            x, y = chunk.col_off, chunk.row_off
            if (level, y, x) in self._blocks:
                continue
            if level:
                edges = (2 * edge for edge in (x, y, x + chunk.width, y + chunk.height))
                pixels = self._halved(level - 1, self._window(level - 1, *edges))
            else:
                pixels = self._rendered(0, chunk)
            self._blocks.update(
                {
                    (level, y + top, x + left): pixels[top : top + BLOCK, left : left + BLOCK]
                    for top, left in _corners(Window(0, 0, chunk.width, chunk.height))
                }
            )
            report("Reading the image", int(done), int(work[-1]))

    def _halved(self, level: int, window: Window) -> Pixels:
        if level < self._finest_kept:
            return np.asarray(_image(self._rendered(level, window)).reduce(2))
        # Block by block, as those stay in the processor's cache.
        half = np.empty((ceil(window.height / 2), ceil(window.width / 2), 4), np.uint8)
        for top, left in _corners(window):
            block = np.asarray(_image(self._blocks[level, top, left]).reduce(2))
            y, x = (top - window.row_off) // 2, (left - window.col_off) // 2
            half[y : y + len(block), x : x + block.shape[1]] = block
        return half

    def _region(self, level: int, window: Window) -> Pixels:
        if level < self._finest_kept:
            return self._rendered(level, window)
        corners = [*_corners(window)]
        (y, x), (bottom, right) = corners[0], corners[-1]
        whole = np.empty((bottom + BLOCK - y, right + BLOCK - x, 4), np.uint8)
        for top, left in corners:
            block = self._blocks[level, top, left]
            whole[top - y :, left - x :][: len(block), : block.shape[1]] = block
        return whole[window.row_off - y :, window.col_off - x :][: window.height, : window.width]

    def _rendered(self, level: int, window: Window) -> Pixels:
        source, bands, shrink = self._source, self._rendering.needed, 2**level
        (top, bottom), (left, right) = np.multiply(window.toranges(), shrink).tolist()
        full = self._window(0, left, top, right, bottom)
        parts = [full] if level else source.strips(full, len(bands))
        strips = [self._rendering.render(*source.read(bands, part, shrink)) for part in parts]
        source.check_intact()
        return np.concatenate(strips) if strips[1:] else strips[0]

    def _size(self, level: int) -> tuple[int, int]:
        return ceil(self._source.width / 2**level), ceil(self._source.height / 2**level)

    def _window(self, level: int, *edges: int) -> Window:
        box = Box(*edges).clipped(Box(0, 0, *self._size(level)))
        return Window(box.x1, box.y1, box.width, box.height)


class _Shelved:
    """Blocks on a shelf, without loss. The difference from the row above packs twice as small."""

    def __init__(self, shelf: Shelf) -> None:
        self._shelf = shelf

        @lru_cache(_DECODED_BLOCKS)
        def unpacked(key: Key) -> Pixels:
            if not (data := shelf.get(str(key))):
                raise KeyError(key)
            planes = np.frombuffer(zstandard.decompress(data[1:]), np.uint8)
            return planes.reshape(4, data[0] + 1, -1).cumsum(1, np.uint8).transpose(1, 2, 0)

        self._unpacked = unpacked

    def __contains__(self, key: Key) -> bool:
        return self._shelf.get(str(key)) is not None

    def __getitem__(self, key: Key) -> Pixels:
        return self._unpacked(key)

    def update(self, blocks: Mapping[Key, Pixels]) -> None:
        def packed(block: Pixels) -> bytes:
            planes = np.diff(block, axis=0, prepend=np.uint8(0)).transpose(2, 0, 1)
            return bytes([len(block) - 1]) + zstandard.compress(planes.tobytes(), 1)

        self._shelf.put({str(key): packed(block) for key, block in blocks.items()})


def _corners(window: Window) -> Iterator[tuple[int, int]]:
    """The top and left edges of each block that a window touches."""
    rows, columns = (range(start - start % BLOCK, end, BLOCK) for start, end in window.toranges())
    return product(rows, columns)


def _image(pixels: Pixels) -> Image.Image:
    """In a mode whose four channels Pillow resamples apart; RGBA's it would multiply together."""
    size = pixels.shape[1], pixels.shape[0]
    return Image.frombuffer("CMYK", size, np.ascontiguousarray(pixels), "raw", "CMYK", 0, 1)
