"""The latest runs, within a cap on their size."""

import json
import os
import re
from contextlib import suppress
from typing import TYPE_CHECKING

import zstandard

from skyloupe.core.errors import MissingError, StoreError
from skyloupe.core.lazy import loaded_once
from skyloupe.core.settings import Settings
from skyloupe.core.trace import Run, Trace, redacted
from skyloupe.stores.database import Database

if TYPE_CHECKING:
    from skyloupe.stores.otlp import Exporter

FORMAT_VERSION = 1
_SCHEMA = """
CREATE TABLE IF NOT EXISTS runs (
    number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT, key TEXT, line TEXT, body BLOB
);
CREATE INDEX IF NOT EXISTS by_id ON runs (id);
CREATE INDEX IF NOT EXISTS by_key ON runs (key)
"""
_BYTES_USED = (
    "SELECT (page_count - freelist_count) * page_size"
    " FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
)


class Traces:
    def __init__(self, settings: Settings) -> None:
        self._settings, self.path = settings, settings.cache_dir / "traces.sqlite"
        self._exporter: Exporter | None = None
        if settings.otlp_url:
            from skyloupe.stores import otlp

            self._exporter = otlp.Exporter(settings.otlp_url)

    def redacted(self, text: str) -> str:
        """`text` is JSON."""
        keys = *self._settings.secrets, os.environ.get("OPENAI_API_KEY", "")
        return redacted(text, (json.dumps(key, ensure_ascii=False)[1:-1] for key in keys))

    def save(self, trace: Trace) -> None:
        body = self.redacted(trace.model_dump_json(exclude_defaults=True))
        if self._exporter:
            self._exporter.send(Trace.model_validate_json(body))
        if not (cap := self._settings.trace_mb * 1e6):
            return
        line = self.redacted(trace.model_dump_json(include={*Run.model_fields}))
        row = trace.id, trace.key, line, zstandard.compress(body.encode())
        # A full disk costs the record, and not the answer.
        with suppress(StoreError), self._database.transaction() as connection:
            connection.execute("INSERT INTO runs VALUES (NULL, ?, ?, ?, ?)", row)
            oldest = "DELETE FROM runs WHERE number = (SELECT min(number) FROM runs)"
            while connection.execute(_BYTES_USED).fetchone()[0] > cap:
                if not connection.execute(oldest).rowcount:
                    break

    def latest(self, count: int) -> list[Run]:
        """The newest first."""
        query = "SELECT number, line FROM runs ORDER BY number DESC LIMIT ?"
        with self._database.transaction() as connection:
            rows = connection.execute(query, (count,)).fetchall()
        return [Run(**json.loads(line) | {"number": number}) for number, line in rows]

    def find(self, name: str = "last") -> Trace:
        """By its number, its id, or the `trace` of its answer. Of several, the newest."""
        query = "SELECT number, body FROM runs WHERE {} ORDER BY number DESC LIMIT 1".format(
            "?1 NOT NULL" if name == "last" else "id = ?1 OR key = ?1 OR number = ?2"
        )
        number = int(name) if re.fullmatch(r"[0-9]{1,9}", name) else None
        with self._database.transaction() as connection:
            row = connection.execute(query, [name] if name == "last" else [name, number]).fetchone()
        if not row:
            raise MissingError(f"No run '{name}' is on record; `trace_mb` says how many are kept.")
        trace = Trace.model_validate_json(zstandard.decompress(row[1]))
        trace.number = row[0]
        return trace

    def close(self) -> None:
        if self._exporter:
            self._exporter.flush()

    @loaded_once
    def _database(self) -> Database:
        return Database(self.path, _SCHEMA, FORMAT_VERSION, disposable=True)
