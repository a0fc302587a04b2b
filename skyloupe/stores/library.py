"""The library: example pictures filed under labels and captions.

SQLite holds the pictures and their texts, and is the whole truth. The vectors beside them and
the points in Qdrant are derived from it, for each encoder apart, when first needed.
"""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import numpy as np
import xxhash
from PIL import Image

from skyloupe.core.progress import report
from skyloupe.core.settings import Settings
from skyloupe.formats.examples import Example, Kind
from skyloupe.imagery.raster import Raster
from skyloupe.imagery.rendering import Pixels
from skyloupe.imagery.source import Source
from skyloupe.models.encoder import Encoder, Vectors
from skyloupe.stores.database import Database
from skyloupe.stores.qdrant import TextSearch
from skyloupe.stores.texts import TextVectors

FORMAT_VERSION = 1
MAX_EXAMPLE_PIXELS = 100 * 10**6
_KEPT_PX = 448  # the longer side of a kept picture: enough for any common encoder
_MAX_MATCHES = 64
_SCHEMA = """
CREATE TABLE IF NOT EXISTS library (id TEXT);
INSERT INTO library SELECT lower(hex(randomblob(6))) WHERE NOT EXISTS (SELECT * FROM library);
CREATE TABLE IF NOT EXISTS pictures (id TEXT PRIMARY KEY, source TEXT, jpeg BLOB);
CREATE TABLE IF NOT EXISTS texts (
    kind TEXT, text TEXT, picture TEXT, PRIMARY KEY (kind, text, picture)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS vectors (
    encoder TEXT, picture TEXT, vector BLOB, PRIMARY KEY (encoder, picture)
)
"""


@dataclass(frozen=True)
class Added:
    new: int
    already_there: int


class Library:
    def __init__(self, settings: Settings, sentences: TextVectors) -> None:
        self._database = Database(settings.library_dir / "library.sqlite", _SCHEMA, FORMAT_VERSION)
        self._bands = settings.bands
        with self._database.transaction() as connection:
            (name,) = connection.execute("SELECT id FROM library").fetchone()
        # Libraries may share a server.
        self._searches = {
            kind: TextSearch(settings, sentences, f"{name}-{kind}s") for kind in get_args(Kind)
        }

    def add(self, examples: Sequence[Example], encoder: Encoder) -> Added:
        """Add all of the examples or, if one cannot be read, none. Adding twice adds nothing."""
        paths = list(dict.fromkeys(example.image for example in examples))
        ids: dict[Path, str] = {}
        with self._database.transaction() as connection:
            # Reading is slow, and until this table is copied other processes can still write.
            connection.execute("CREATE TEMP TABLE arrivals (id, source, jpeg)")
            for path in paths:
                ids[path], jpeg = _picture(path, self._bands)
                row = ids[path], path.name, jpeg
                connection.execute("INSERT INTO arrivals VALUES (?, ?, ?)", row)
                report("Reading examples", len(ids), len(paths))
            connection.commit()
            connection.execute("BEGIN IMMEDIATE")
            connection.execute("INSERT OR IGNORE INTO pictures SELECT * FROM arrivals")
            rows = {(example.kind, example.text, ids[example.image]) for example in examples}
            new = connection.executemany(
                "INSERT OR IGNORE INTO texts VALUES (?, ?, ?)", rows
            ).rowcount
        self._encode(list(dict.fromkeys(ids.values())), encoder)
        for kind in {example.kind for example in examples}:
            self._publish(kind)
        return Added(new, len(rows) - new)

    @property
    def revision(self) -> tuple[str, int] | None:
        """Changes whenever the examples do. None for an empty library."""
        with self._database.transaction() as connection:
            query = "SELECT id, (SELECT count(*) FROM texts) FROM library"
            name, examples = connection.execute(query).fetchone()
        return (name, examples) if examples else None

    def counts(self, kind: Kind) -> dict[str, int]:
        """How many pictures each label or caption has."""
        query = "SELECT text, count(*) FROM texts WHERE kind = ? GROUP BY text"
        with self._database.transaction() as connection:
            return dict(connection.execute(query, (kind,)))

    def nearest(self, kind: Kind, phrase: str, min_cosine: float) -> list[tuple[str, float]]:
        """Labels or captions close in meaning to `phrase`, with their cosines, closest first."""
        if not self._publish(kind):
            return []
        return self._searches[kind].nearest(phrase, min_cosine, _MAX_MATCHES)

    def vectors(self, kind: Kind, texts: Sequence[str], encoder: Encoder) -> Vectors:
        """The vectors, by this encoder, of the pictures filed under any of `texts`."""
        pictures = "SELECT picture FROM texts WHERE kind = ? AND text = ?"
        with self._database.transaction() as connection:
            ids = sorted(
                {i for text in texts for (i,) in connection.execute(pictures, (kind, text))}
            )
        return self._encode(ids, encoder)

    def _encode(self, ids: Sequence[str], encoder: Encoder) -> Vectors:
        key, side = encoder.info.key, encoder.info.side
        query = "SELECT picture, vector FROM vectors WHERE encoder = ? AND picture = ?"
        with self._database.transaction() as connection:
            known = dict(row for i in ids for row in connection.execute(query, (key, i)))
        missing = [i for i in ids if i not in known]
        encoded = encoder.images(self._pictures(missing, side))
        for done, (picture, vectors) in enumerate(zip(missing, encoded, strict=True), 1):
            known[picture] = vectors[0].tobytes()
            with self._database.transaction() as connection:
                row = key, picture, known[picture]
                connection.execute("INSERT OR IGNORE INTO vectors VALUES (?, ?, ?)", row)
            report("Encoding examples", done, len(missing))
        return np.stack([np.frombuffer(known[i], dtype=np.float32) for i in ids])

    def _pictures(self, ids: Sequence[str], side: int) -> Iterator[Pixels]:
        for picture in ids:
            with self._database.transaction() as connection:
                query = "SELECT jpeg FROM pictures WHERE id = ?"
                (jpeg,) = connection.execute(query, (picture,)).fetchone()
            yield np.asarray(Image.open(io.BytesIO(jpeg)).resize((side, side)))

    def _publish(self, kind: Kind) -> bool:
        """Bring Qdrant up to date, and say whether there is anything to search."""
        if texts := list(self.counts(kind)):
            self._searches[kind].publish(texts)
        return bool(texts)


def _picture(path: Path, bands: Sequence[int] | None) -> tuple[str, bytes]:
    """An example's id, and the JPEG to keep."""
    source = Source(path)
    if source.width * source.height > MAX_EXAMPLE_PIXELS:
        limit = f"{MAX_EXAMPLE_PIXELS // 10**6} megapixels"
        raise source.file.error(f"an example may have {limit}; crop it to the thing")
    raster = Raster(source, bands=bands).squared()
    pixels = raster.view(raster.bounds, int(min(raster.bounds.longer_side, _KEPT_PX)))
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=95, subsampling=0)
    return xxhash.xxh3_128_hexdigest(pixels.tobytes()), file.getvalue()
