"""The library: example pictures filed under labels and captions, and the user's corrections.

SQLite holds the pictures and their texts, and is the whole truth. The vectors beside them and
the points in Qdrant are derived from it, for each encoder apart, when first needed.
"""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import xxhash

from skyloupe.core.errors import InputError
from skyloupe.core.geometry import Box
from skyloupe.core.output import check_output, replacing
from skyloupe.core.progress import report
from skyloupe.core.settings import Settings
from skyloupe.formats.labels.records import Kind, clean_text
from skyloupe.imagery.examples import difference_hash, from_jpeg
from skyloupe.models.encoder import Encoder, Vectors
from skyloupe.stores.database import Database
from skyloupe.stores.qdrant import TextSearch
from skyloupe.stores.texts import TextVectors

FORMAT_VERSION = 2
Filing = Kind | Literal["wrong"]
"""`wrong` is for what the user said is not the thing."""

_MAX_MATCHES = 64
_SAME_BITS = 3  # of a d-hash's 64; saving a picture again, or resizing it, changes a few
_SAME_PLACE = 0.5  # an IoU
_VECTORS_A_WRITE = 32
_SCHEMA = """
CREATE TABLE IF NOT EXISTS library (id TEXT);
INSERT INTO library SELECT lower(hex(randomblob(6))) WHERE NOT EXISTS (SELECT * FROM library);
CREATE TABLE IF NOT EXISTS pictures (id TEXT PRIMARY KEY, source TEXT, jpeg BLOB);
CREATE TABLE IF NOT EXISTS texts (
    kind TEXT, text TEXT, picture TEXT, PRIMARY KEY (kind, text, picture)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS vectors (
    encoder TEXT, picture TEXT, vector BLOB, PRIMARY KEY (encoder, picture)
);
CREATE TABLE IF NOT EXISTS hashes (picture TEXT PRIMARY KEY, dhash INTEGER) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS marks (
    image TEXT, label TEXT, box TEXT, is_right INTEGER, picture TEXT,
    PRIMARY KEY (image, label, box)
);
CREATE TABLE IF NOT EXISTS revision (token TEXT);
INSERT INTO revision SELECT id FROM library WHERE NOT EXISTS (SELECT * FROM revision)
"""
_UNFILE = "DELETE FROM texts WHERE (kind, text, picture) = (?, ?, ?)"
_REVISE = "UPDATE revision SET token = lower(hex(randomblob(6)))"


class Mark(NamedTuple):
    image: str
    """Its fingerprint."""
    label: str
    box: Box
    is_right: bool


class Example(NamedTuple):
    kind: Filing
    text: str
    source: str
    jpeg: bytes
    mark: Mark | None = None

    @property
    def id(self) -> str:
        return xxhash.xxh3_64_hexdigest(self.jpeg)


@dataclass(frozen=True)
class Added:
    new: int
    already_there: int


class Library:
    def __init__(self, settings: Settings, sentences: TextVectors) -> None:
        self._database = Database(settings.library_dir / "library.sqlite", _SCHEMA, FORMAT_VERSION)
        (name,) = self._rows("SELECT id FROM library")[0]
        # Libraries may share a server.
        self._searches = {
            kind: TextSearch(settings, sentences, f"{name}-{kind}s")
            for kind in ("label", "caption")
        }
        self._counts = lru_cache(4)(lambda kind, revision: self._count(kind))

    def add(self, examples: Iterable[Example], encoder: Encoder) -> Added:
        """Add all of the examples or, if one cannot be read, none. Duplicates are dropped."""
        offered: dict[tuple[Filing, str, str], int] = {}
        marks, total = list[tuple[Mark, str]](), 0
        with self._database.transaction() as connection:
            # Reading is slow, and until this table is copied other processes can still write.
            connection.execute("CREATE TEMP TABLE arrivals (id PRIMARY KEY, source, jpeg)")
            for example in examples:
                row = example.id, example.source, example.jpeg
                connection.execute("INSERT OR IGNORE INTO arrivals VALUES (?, ?, ?)", row)
                offered[example.kind, example.text, row[0]] = difference_hash(from_jpeg(row[2]))
                marks += [(example.mark, row[0])] if example.mark else []
                total += 1
            connection.commit()
            connection.execute("BEGIN IMMEDIATE")
            for mark, picture in marks:
                _keep_mark(connection, mark, picture)
            marked = {picture for _, picture in marks}
            new = [*_unseen(connection, offered, marked)]
            connection.executemany("INSERT INTO texts VALUES (?, ?, ?)", new)
            copy = "INSERT OR IGNORE INTO pictures SELECT * FROM arrivals WHERE id = ?"
            connection.executemany(copy, [row[2:] for row in new])
            hashes = [(row[2], offered[row]) for row in new]
            connection.executemany("INSERT OR IGNORE INTO hashes VALUES (?, ?)", hashes)
            if any(kind != "wrong" for kind, _, _ in new):
                connection.execute(_REVISE)
        for _ in self._encode(sorted({picture for _, _, picture in new}), encoder):
            pass
        # A mark is to count at once; its label is published by the first lookup that needs it.
        for kind in {k for k, _, picture in offered if k != "wrong" and picture not in marked}:
            self._publish(kind)
        return Added(len(new), total - len(new))

    def remove(self, name: str) -> int:
        """Remove a label, a caption, or one example by its id, and say how many examples went."""
        text = clean_text(name)
        with self._database.transaction() as connection:
            connection.execute("BEGIN IMMEDIATE")
            query = "DELETE FROM texts WHERE text = ?1 OR picture = ?1 RETURNING kind, text"
            if not (gone := connection.execute(query, (text,)).fetchall()):
                raise InputError(f"The library has no label, caption or example '{name}'.")
            connection.execute("DELETE FROM marks WHERE label = ?1 OR picture = ?1", (text,))
            _drop_unused(connection)
        self._withdraw({*gone})
        return len(gone)

    def unmark(self, image: str, picture: str) -> None:
        """Take back a mark, given the fingerprint of its image and the id of its example."""
        query = "DELETE FROM marks WHERE image = ? AND picture = ? RETURNING label, is_right"
        with self._database.transaction() as connection:
            if not (gone := connection.execute(query, (image, picture)).fetchall()):
                raise InputError("This image has no such mark.")
            filed = [("label" if right else "wrong", label, picture) for label, right in gone]
            connection.executemany(_UNFILE, filed)
            _drop_unused(connection)
        self._withdraw({(kind, text) for kind, text, _ in filed})

    def export(self, path: Path) -> None:
        """Write one file, without the vectors, that `read_export` reads on any machine."""
        check_output(path, [self._database.path])
        with replacing(path) as draft:
            with self._database.transaction() as connection:
                connection.execute("VACUUM INTO ?", (str(draft),))
            with Database(draft, _SCHEMA, FORMAT_VERSION).transaction() as connection:
                connection.execute("DELETE FROM vectors")

    @property
    def revision(self) -> str | None:
        """Changes whenever the labelled or captioned examples do. None if there are none."""
        rows = self._rows(
            "SELECT token FROM revision WHERE EXISTS (SELECT * FROM texts WHERE kind < 'wrong')"
        )
        return str(rows[0][0]) if rows else None

    def counts(self, kind: Filing) -> dict[str, int]:
        """How many pictures each label or caption has."""
        return self._count(kind) if kind == "wrong" else self._counts(kind, self.revision)

    def examples(self, text: str) -> dict[str, Example]:
        """By id, those filed under a label or a caption."""
        query = """SELECT id, kind, text, source, jpeg FROM texts JOIN pictures ON id = picture
            WHERE text = ? ORDER BY kind, pictures.rowid"""
        return {row[0]: Example(*row[1:]) for row in self._rows(query, clean_text(text))}

    def marks(self, image: str) -> list[Mark]:
        return [mark for mark, _ in self.marks_and_ids(image)]

    def marks_and_ids(self, image: str) -> list[tuple[Mark, str]]:
        query = (
            "SELECT label, box, is_right, picture FROM marks WHERE image = ? ORDER BY box, label"
        )
        return [
            (Mark(image, label, Box(*json.loads(box)), bool(right)), picture)
            for label, box, right, picture in self._rows(query, image)
        ]

    def marks_version(self, image: str | None = None) -> str:
        """Changes with the marks of an image, or with those of any. Empty if there are none."""
        query = "SELECT * FROM marks WHERE image = coalesce(?, image) ORDER BY image, box, label"
        rows = self._rows(query, image)
        return xxhash.xxh3_64_hexdigest(repr(rows).encode()) if rows else ""

    def contradicts(self, mark: Mark) -> bool:
        return any(
            (old.label, not old.is_right) == (mark.label, mark.is_right)
            and old.box.iou(mark.box) > _SAME_PLACE
            for old in self.marks(mark.image)
        )

    def nearest(self, kind: Kind, phrase: str, min_cosine: float) -> list[tuple[str, float]]:
        """Labels or captions close in meaning to `phrase`, with their cosines, closest first."""
        if not (texts := self._publish(kind)):
            return []
        found = self._searches[kind].nearest(phrase, min_cosine, _MAX_MATCHES)
        # Another process may have removed one.
        return [match for match in found if match[0] in texts]

    def vectors(self, kind: Filing, texts: Sequence[str], encoder: Encoder) -> Vectors:
        """The vectors, by this encoder, of the pictures filed under any of `texts`."""
        query = "SELECT picture FROM texts WHERE kind = ? AND text = ?"
        ids = sorted({picture for text in texts for (picture,) in self._rows(query, kind, text)})
        found = dict(self._encode(ids, encoder))
        return np.array([np.frombuffer(found[picture], np.float32) for picture in ids])

    def _encode(self, ids: Sequence[str], encoder: Encoder) -> Iterator[tuple[str, bytes]]:
        key, side = encoder.info.key, encoder.info.side
        query = "SELECT picture, vector FROM vectors WHERE encoder = ? AND picture = ?"
        with self._database.transaction() as connection:
            known = dict(row for i in ids for row in connection.execute(query, (key, i)))
        yield from known.items()
        missing = [picture for picture in ids if picture not in known]
        for start in range(0, len(missing), _VECTORS_A_WRITE):
            report("Encoding examples", start, len(missing))
            batch = missing[start : start + _VECTORS_A_WRITE]
            query = "SELECT jpeg FROM pictures WHERE id = ?"
            pictures = (from_jpeg(self._rows(query, picture)[0][0]) for picture in batch)
            encoded = encoder.images(np.asarray(one.resize((side, side))) for one in pictures)
            fresh = [
                (picture, vectors[0].tobytes())
                for picture, vectors in zip(batch, encoded, strict=True)
            ]
            with self._database.transaction() as connection:
                connection.executemany(
                    "INSERT OR IGNORE INTO vectors VALUES (?, ?, ?)", [(key, *row) for row in fresh]
                )
            yield from fresh

    def _count(self, kind: Filing) -> dict[str, int]:
        return dict(
            self._rows("SELECT text, count(*) FROM texts WHERE kind = ? GROUP BY text", kind)
        )

    def _withdraw(self, removed: set[tuple[Any, str]]) -> None:
        for kind, text in removed:
            if kind in self._searches and text not in self.counts(kind):
                self._searches[kind].withdraw(text)

    def _publish(self, kind: Kind) -> dict[str, int]:
        """Bring Qdrant up to date, and return the texts that there are."""
        if texts := self.counts(kind):
            self._searches[kind].publish(texts)
        return texts

    def _rows(self, query: str, *values: object) -> list[Any]:
        with self._database.transaction() as connection:
            return connection.execute(query, values).fetchall()


def _unseen(
    connection: sqlite3.Connection, offered: dict[tuple[Filing, str, str], int], marked: set[str]
) -> Iterator[tuple[Filing, str, str]]:
    """Those that look like no picture already under the same text. A mark is always kept."""
    query = """SELECT picture, dhash FROM texts LEFT JOIN hashes USING (picture)
        WHERE kind = ? AND text = ?"""
    for filing, group in groupby(sorted(offered, key=lambda row: row[:2]), lambda row: row[:2]):
        rows, old = [*group], dict(connection.execute(query, filing))
        earlier = [dhash for dhash in old.values() if dhash is not None]
        hashes, count = np.array(earlier + [0] * len(rows), np.int64), len(earlier)
        for row in rows:
            apart = np.bitwise_count((hashes[:count] ^ offered[row]).view(np.uint64))
            if row[2] not in old and (row[2] in marked or (apart > _SAME_BITS).all()):
                hashes[count] = offered[row]
                count += 1
                yield row


def _drop_unused(connection: sqlite3.Connection) -> None:
    for table, column in {"pictures": "id", "vectors": "picture", "hashes": "picture"}.items():
        connection.execute(f"DELETE FROM {table} WHERE {column} NOT IN (SELECT picture FROM texts)")
    connection.execute(_REVISE)


def _keep_mark(connection: sqlite3.Connection, mark: Mark, picture: str) -> None:
    """It takes the place of an earlier mark on the same object, and of that mark's example."""
    query = "SELECT rowid, box, is_right, picture FROM marks WHERE image = ? AND label = ?"
    for rowid, box, was_right, old in connection.execute(query, mark[:2]).fetchall():
        if Box(*json.loads(box)).iou(mark.box) > _SAME_PLACE:
            connection.execute("DELETE FROM marks WHERE rowid = ?", (rowid,))
            if (was_right, old) != (mark.is_right, picture):
                filed = "label" if was_right else "wrong", mark.label, old
                connection.execute(_UNFILE, filed)
                if was_right:
                    connection.execute(_REVISE)
    row = mark.image, mark.label, json.dumps(mark.box), mark.is_right, picture
    connection.execute("INSERT INTO marks VALUES (?, ?, ?, ?, ?)", row)
