"""What has been detected in images, kept so that a further question costs no model pass."""

from pathlib import Path

import xxhash

from skyloupe.imagery.raster import Raster
from skyloupe.stores.database import Database

FORMAT_VERSION = 1
_SCHEMA = "CREATE TABLE IF NOT EXISTS results (key TEXT PRIMARY KEY, json TEXT)"


class ObjectStore:
    """`basis` is everything besides the image that the results depend on."""

    def __init__(self, raster: Raster, basis: object, cache_dir: Path) -> None:
        self._basis = basis
        path = cache_dir / "objects" / f"{raster.fingerprint}-v{FORMAT_VERSION}.sqlite"
        self._database = Database(path, _SCHEMA, FORMAT_VERSION)

    @property
    def path(self) -> Path:
        return self._database.path

    def get(self, *asked: object) -> str | None:
        with self._database.transaction() as connection:
            rows = connection.execute("SELECT json FROM results WHERE key = ?", (self._key(asked),))
            return next((text for (text,) in rows), None)

    def put(self, text: str, *asked: object) -> None:
        with self._database.transaction() as connection:
            row = self._key(asked), text
            connection.execute("INSERT OR REPLACE INTO results VALUES (?, ?)", row)

    def _key(self, asked: object) -> str:
        return xxhash.xxh3_128_hexdigest(repr((self._basis, asked)).encode())
