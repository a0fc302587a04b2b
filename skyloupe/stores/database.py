"""SQLite files with a format version. Its transactions survive a kill and a second process."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from skyloupe.core.errors import StoreError

_BUSY_SECONDS = 60


class Database:
    def __init__(self, path: Path, schema: str, version: int) -> None:
        self.path = path
        path.parent.mkdir(parents=True, exist_ok=True)
        with self.transaction() as connection:
            (found,) = connection.execute("PRAGMA user_version").fetchone()
            if found > version:
                raise StoreError(f"{path} was written by a newer Skyloupe (format {found}).")
            if not found:
                connection.executescript(
                    "PRAGMA auto_vacuum = FULL; BEGIN IMMEDIATE;"
                    f"{schema}; PRAGMA user_version = {version}; COMMIT"
                )

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """A connection for this thread. Its writes are kept only if the block ends well."""
        try:
            with closing(sqlite3.connect(self.path, _BUSY_SECONDS)) as connection, connection:
                yield connection
        except sqlite3.Error as error:
            raise StoreError(f"Cannot use {self.path}: {error}.") from error
