"""The rows that a batch has finished, so that it resumes with none lost or repeated."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import zstandard

from skyloupe.formats.results import BatchRow
from skyloupe.stores.database import Database

FORMAT_VERSION = 1
_SCHEMA = "CREATE TABLE IF NOT EXISTS rows (key TEXT PRIMARY KEY, failed INTEGER, row BLOB)"


class Journal:
    def __init__(self, path: Path) -> None:
        self._database = Database(path, _SCHEMA, FORMAT_VERSION)

    def answered(self) -> set[str]:
        """Errors do not count: the next run tries them again."""
        with self._database.transaction() as connection:
            return {key for (key,) in connection.execute("SELECT key FROM rows WHERE NOT failed")}

    def put(self, key: str, row: BatchRow) -> None:
        values = key, not row.answer, zstandard.compress(row.model_dump_json().encode())
        with self._database.transaction() as connection:
            connection.execute("INSERT OR REPLACE INTO rows VALUES (?, ?, ?)", values)

    def rows(self, keys: Iterable[str]) -> Iterator[BatchRow]:
        with self._database.transaction() as connection:
            for key in keys:
                for (data,) in connection.execute("SELECT row FROM rows WHERE key = ?", (key,)):
                    yield BatchRow.model_validate_json(zstandard.decompress(data))
