"""SQLite files with a format version. Its transactions survive a kill and a second process."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from skyloupe.core.errors import StoreError, check_format

BUSY_SECONDS = 120
_DAMAGED = sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB


class Database:
    def __init__(self, path: Path, schema: str, version: int, disposable: bool = False) -> None:
        """A `disposable` file holds only what can be made again, and is replaced if damaged."""
        self.path, self._disposable = path, disposable
        self._schema, self._version = schema, version
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise StoreError(f"Cannot use {path}: {error.strerror}.") from error
        with suppress(_Discarded), self.transaction():
            pass

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """A connection for this thread. Its writes are kept only if the block ends well."""
        try:
            with closing(sqlite3.connect(self.path, BUSY_SECONDS)) as connection, connection:
                self._prepare(connection)
                yield connection
        except sqlite3.Error as error:
            if self._disposable and getattr(error, "sqlite_errorcode", None) in _DAMAGED:
                self.path.unlink(missing_ok=True)
                raise _Discarded(f"{self.path} was damaged, and is now gone. Try again.") from error
            full = " Is the disk full?" * ("I/O" in str(error) or "open" in str(error))
            raise StoreError(f"Cannot use {self.path}: {error}.{full}") from error

    def _prepare(self, connection: sqlite3.Connection) -> None:
        (found,) = connection.execute("PRAGMA user_version").fetchone()
        check_format(self.path, found, self._version)
        if found < self._version:  # a schema only ever gains tables
            connection.executescript(
                "PRAGMA auto_vacuum = FULL; BEGIN IMMEDIATE;"
                f"{self._schema}; PRAGMA user_version = {self._version}; COMMIT"
            )


class Shelf:
    """Bytes under keys, for what can be made again. One `put` is kept whole or not at all."""

    FORMAT_VERSION = 1

    def __init__(self, path: Path, keeps: object = None) -> None:
        """`keeps` lives as long as this does: the hold on the folder that the file is in."""
        schema = "CREATE TABLE IF NOT EXISTS items (key TEXT PRIMARY KEY, value BLOB)"
        self._database = Database(path, schema, self.FORMAT_VERSION, disposable=True)
        self.path, self._keeps = path, keeps

    def get(self, key: str) -> bytes | None:
        return self.get_many([key]).get(key)

    def get_many(self, keys: Iterable[str]) -> dict[str, bytes]:
        query = "SELECT key, value FROM items WHERE key = ?"
        with self._database.transaction() as connection:
            return dict(row for key in keys for row in connection.execute(query, (key,)))

    def put(self, items: Mapping[str, bytes]) -> None:
        if items:
            with self._database.transaction() as connection:
                connection.executemany("INSERT OR REPLACE INTO items VALUES (?, ?)", items.items())


class _Discarded(StoreError):
    pass
