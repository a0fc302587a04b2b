"""Text vectors kept on disk, so that a known phrase never loads the text tower."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from skyloupe.core.progress import report
from skyloupe.models.encoder import Encoder, Vectors
from skyloupe.stores.database import Database

FORMAT_VERSION = 1
_SCHEMA = "CREATE TABLE IF NOT EXISTS texts (text TEXT PRIMARY KEY, vector BLOB)"


class TextVectors:
    def __init__(self, encoder: Encoder, cache_dir: Path) -> None:
        self._encoder = encoder
        path = cache_dir / "texts" / f"{encoder.info.key}.sqlite"
        self._database = Database(path, _SCHEMA, FORMAT_VERSION)

    def __call__(self, texts: Sequence[str]) -> Vectors:
        query = "SELECT text, vector FROM texts WHERE text = ?"
        with self._database.transaction() as connection:
            known = dict(row for text in texts for row in connection.execute(query, (text,)))
        missing = [text for text in dict.fromkeys(texts) if text not in known]
        fresh: dict[str, bytes] = {}
        for text, vector in zip(missing, self._encoder.texts(missing), strict=True):
            fresh[text] = vector.tobytes()
            report("Learning the words", len(fresh), len(missing))
        if fresh:
            with self._database.transaction() as connection:
                connection.executemany("INSERT OR IGNORE INTO texts VALUES (?, ?)", fresh.items())
        known |= fresh
        return np.stack([np.frombuffer(known[text], dtype=np.float32) for text in texts])
