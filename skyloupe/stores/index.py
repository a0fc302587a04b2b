"""The encoded windows of one image, filled as they are asked for and kept on disk."""

import threading
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

import numpy as np
import shapely
from cachetools import LRUCache

from skyloupe.core.geometry import Box
from skyloupe.core.lazy import loaded_once
from skyloupe.core.progress import report, wait_until
from skyloupe.imagery.raster import Raster
from skyloupe.models.encoder import Encoder, quiet_blas
from skyloupe.models.spec import EncoderInfo
from skyloupe.stores.cache import Hold
from skyloupe.stores.database import Database
from skyloupe.stores.token_grid import TokenGrid

FORMAT_VERSION = 1
MAX_BYTES_PER_PIXEL = 1.5
_CHUNK = 64  # windows read, encoded and saved together: the most that a kill can lose
_IN_MEMORY = 1024  # windows, about 32 MB
_PAGE_BYTES = 4096
_SCHEMA = """
CREATE TABLE IF NOT EXISTS windows (box TEXT PRIMARY KEY, is_tile INTEGER, grid BLOB);
CREATE INDEX IF NOT EXISTS eviction ON windows (is_tile)
"""


class ImageIndex:
    """Gives the vectors of any window, encoding it only if that was never done.

    The pyramid's tiles have first claim on the disk allowance. Other windows, such as the
    crops that check a candidate, share the rest, and the oldest make way for new ones.
    """

    def __init__(
        self, raster: Raster, encoder: Encoder, levels: list[list[Box]], hold: Hold
    ) -> None:
        self.raster, self.encoder, self._hold = raster, encoder, hold
        self.levels = levels
        """The pyramid's tiles that have any data, finest first."""
        self._tiles = frozenset(chain(*levels))
        self._recent = LRUCache[Box, TokenGrid](_IN_MEMORY)
        self._claims: dict[Box, threading.Event] = {}
        self._lock = threading.Lock()
        # Georeferencing can change the shape in which the same pixels are seen.
        shape = "{}x{}-{}".format(*raster.bounds[2:], raster.orientation)
        path = hold.folder / f"index-{encoder.info.key}-{shape}.sqlite"
        self._database = Database(path, _SCHEMA, FORMAT_VERSION, disposable=True)

    @property
    def path(self) -> Path:
        return self._database.path

    def tiles_on(self, box: Box, level: int) -> list[Box]:
        touching = sorted(self._trees[level].query(shapely.box(*box)))
        return [tile for n in touching if (tile := self.levels[level][n]).overlap(box)]

    def grids(self, windows: Sequence[Box], message: str = "Encoding") -> Iterator[TokenGrid]:
        """The grid of each window, in order. Each is the same whether stored or fresh."""
        size = max(_CHUNK, self.encoder.appetite)
        for start in range(0, len(windows), size):
            chunk = windows[start : start + size]
            found: dict[Box, TokenGrid] = {}
            while missing := [window for window in dict.fromkeys(chunk) if window not in found]:
                # A thread encodes only what no other is encoding, and waits only for what it needs.
                with self._lock:
                    found |= self._fetch(missing)
                    missing = [window for window in missing if window not in found]
                    theirs = {self._claims[w] for w in missing if w in self._claims}
                    mine, done = [w for w in missing if w not in self._claims], threading.Event()
                    self._claims |= dict.fromkeys(mine, done)
                try:
                    found |= self._encode(mine, message, start + len(found), len(windows))
                finally:
                    self._release(mine, found)
                    done.set()
                for claim in theirs:
                    wait_until(claim.wait)
            yield from (found[window] for window in chunk)

    def _release(self, claimed: list[Box], found: dict[Box, TokenGrid]) -> None:
        with self._lock:
            for window in claimed:
                del self._claims[window]
            self._recent.update(found)

    @loaded_once
    def _trees(self) -> list[shapely.STRtree]:
        return [shapely.STRtree(shapely.box(*np.transpose(tiles))) for tiles in self.levels]

    def _fetch(self, windows: Sequence[Box]) -> dict[Box, TokenGrid]:
        found = {window: self._recent[window] for window in windows if window in self._recent}
        if wanted := {_key(window): window for window in windows if window not in found}:
            query = f"SELECT box, grid FROM windows WHERE box IN ({','.join('?' * len(wanted))})"
            with self._database.transaction() as connection:
                for key, data in connection.execute(query, list(wanted)):
                    found[wanted[key]] = TokenGrid.from_bytes(data)
        return found

    def _encode(
        self, windows: Sequence[Box], message: str, done: int, total: int
    ) -> dict[Box, TokenGrid]:
        if not windows:
            return {}
        size = self.encoder.info.side, self.encoder.info.side
        encoded = self.encoder.images(self.raster.read(window, size) for window in windows)
        fresh: dict[Box, TokenGrid] = {}
        try:
            with quiet_blas():
                for window, vectors in zip(windows, encoded, strict=True):
                    fresh[window] = TokenGrid.compress(vectors)
                    report(message, done + len(fresh), total)
        finally:
            self._save(fresh)
        return fresh

    def _save(self, grids: dict[Box, TokenGrid]) -> None:
        rows = [(_key(box), box in self._tiles, grid.to_bytes()) for box, grid in grids.items()]
        if not rows:
            return
        # A row may leave a page part empty, and the tables themselves take a few pages.
        allowance = MAX_BYTES_PER_PIXEL * self.raster.bounds.area - 7 * _PAGE_BYTES
        capacity = max(int(allowance // (len(rows[0][2]) + _PAGE_BYTES / 2)), 0)
        with self._database.transaction() as connection:
            connection.executemany("INSERT OR IGNORE INTO windows VALUES (?, ?, ?)", rows)
            (count,) = connection.execute("SELECT count(*) FROM windows").fetchone()
            connection.execute(
                "DELETE FROM windows WHERE rowid IN"
                " (SELECT rowid FROM windows ORDER BY is_tile, rowid LIMIT ?)",
                (max(count - capacity, 0),),
            )


class StoredTiles:
    """An index's tiles, read without opening its image."""

    def __init__(self, path: Path) -> None:
        self._database = Database(path, _SCHEMA, FORMAT_VERSION, disposable=True)
        with self._database.transaction() as connection:
            (self.count,) = connection.execute(
                "SELECT count(*) FROM windows WHERE is_tile"
            ).fetchone()

    @classmethod
    def of(cls, folder: Path, encoder: EncoderInfo) -> "StoredTiles | None":
        paths = sorted(
            folder.glob(f"index-{encoder.key}-*.sqlite"), key=lambda p: p.stat().st_mtime
        )
        return stored if paths and (stored := cls(paths[-1])).count else None

    def grids(self) -> Iterator[tuple[Box, TokenGrid]]:
        with self._database.transaction() as connection:
            keys = connection.execute("SELECT box FROM windows WHERE is_tile").fetchall()
        boxes = (Box(*map(int, key.split(","))) for (key,) in keys)
        return ((box, grid) for box in boxes if (grid := self.grid(box)))

    def grid(self, tile: Box) -> TokenGrid | None:
        with self._database.transaction() as connection:
            rows = connection.execute("SELECT grid FROM windows WHERE box = ?", (_key(tile),))
            return next((TokenGrid.from_bytes(data) for (data,) in rows), None)


def _key(window: Box) -> str:
    return ",".join(f"{edge:.0f}" for edge in window)
