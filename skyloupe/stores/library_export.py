"""Reading a library that someone exported."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from PIL import Image

from skyloupe.core.errors import InputError, check_format, one_line
from skyloupe.core.geometry import Box
from skyloupe.formats.labels.records import clean_text
from skyloupe.imagery.examples import from_jpeg
from skyloupe.stores.library import FORMAT_VERSION, Example, Mark


def read_export(path: Path) -> Iterator[Example]:
    """The examples in a file that `Library.export` wrote. Nothing else in it is trusted."""
    query = """SELECT kind, text, source, jpeg, image, box, is_right FROM texts
        JOIN pictures ON id = texts.picture
        LEFT JOIN marks ON marks.picture = id AND label = text AND is_right = (kind != 'wrong')"""
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as file:
            check_format(path, file.execute("PRAGMA user_version").fetchone()[0], FORMAT_VERSION)
            if file.execute("SELECT * FROM sqlite_schema WHERE type = 'view'").fetchone():
                raise ValueError("it has views")
            for kind, text, source, jpeg, image, box, is_right in file.execute(query):
                if kind not in ("label", "caption", "wrong"):
                    raise ValueError(f"an example is filed as '{kind}'")
                from_jpeg(jpeg)
                text = clean_text(text)
                mark = image and Mark(image, text, Box(*map(float, json.loads(box))), is_right)
                yield Example(kind, text, str(source), jpeg, mark)
    except (sqlite3.Error, ValueError, TypeError, OSError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} is not a whole library export: {one_line(error)}.") from None
