"""Captions, labels or boxes in CSV or JSON Lines: a row for each."""

import csv
import io
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from skyloupe.core.errors import InputError
from skyloupe.formats.labels.finder import Finder
from skyloupe.formats.labels.records import (
    Kind,
    Label,
    LabelledImage,
    blaming,
    clean_text,
    read_text,
)

Row = dict[str, Any]
Columns = Sequence[Sequence[str]]

_IMAGE_COLUMNS = "image", "filename", "file", "filepath", "imagepath", "imagename", "path"
_TEXT_COLUMNS: dict[str, Kind] = {
    "caption": "caption", "captions": "caption", "text": "caption", "description": "caption",
    "label": "label", "class": "label", "category": "label", "labelname": "label",
    "classname": "label",
}  # fmt: skip
_SIZE_COLUMNS = (
    ("x", "y", "width", "height"),
    ("x", "y", "w", "h"),
    ("bboxx", "bboxy", "bboxwidth", "bboxheight"),
)
_EDGE_COLUMNS = ("xmin", "ymin", "xmax", "ymax"), ("x1", "y1", "x2", "y2")
_DELIMITERS = ",;\t|"


def read_table(path: Path, finder: Finder) -> list[LabelledImage]:
    images = []
    for line, row in rows_of(path, [_IMAGE_COLUMNS, [*_TEXT_COLUMNS]]):
        with blaming(f"{path}, line {line}") as place:
            name = next(filter(None, map(row.get, _IMAGE_COLUMNS)), None)
            box = _box(row)
            columns = sorted(_TEXT_COLUMNS, key=lambda n: bool(box) and _TEXT_COLUMNS[n] != "label")
            column = next((n for n in columns if n in row), "caption")
            if not name or (texts := row.get(column)) in (None, "", []):
                raise ValueError(f"it needs both an image and a {column}")
            labels = [
                Label.of_box(text, box, place)
                if box
                else Label(clean_text(text), _TEXT_COLUMNS[column], place=place)
                for text in (texts if isinstance(texts, list) else [texts])
            ]
            images.append(LabelledImage(finder.named(name, path), labels))
            if {"xmin", "width", "height"} <= {*row}:  # beside xmin, these are the image's
                images[-1].size = _number(row["width"]), _number(row["height"])
    return images


def rows_of(path: Path, needed: Columns) -> Iterator[tuple[int, Row]]:
    """With their line numbers. A CSV's header must have one name from each list of `needed`."""
    is_json = path.suffix.lower() in (".jsonl", ".ndjson")
    return _json_rows(path) if is_json else _csv_rows(path, needed)


def _box(row: Row) -> list[float]:
    for names in _EDGE_COLUMNS:
        if {*names} <= {*row}:
            return [_number(row[name]) for name in names]
    for names in _SIZE_COLUMNS:
        if {*names} <= {*row}:
            x, y, width, height = (_number(row[name]) for name in names)
            return [x, y, x + width, y + height]
    if {*row} & {"bbox", "box", "boxes", "objects", "xmin", "ymin"} or str(
        row.get("label")
    ).startswith("[{"):
        raise ValueError("give boxes as the columns xmin, ymin, xmax and ymax, or export as COCO")
    return []


def _number(cell: object) -> float:
    return float(str(cell).replace(",", "."))


def _json_rows(path: Path) -> Iterator[tuple[int, Row]]:
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if line.strip():
            with blaming(f"{path}, line {number}"):
                if not isinstance(row := json.loads(line), dict):
                    raise ValueError("it is not a JSON object")
            yield number, dict(zip(_column_names([*row]), row.values(), strict=True))


def _csv_rows(path: Path, needed: Columns) -> Iterator[tuple[int, Row]]:
    lines = io.StringIO(read_text(path)).readlines()
    start, delimiter, header = _find_header(path, lines, needed)
    rows = csv.reader(lines[start + 1 :], delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for row in rows:
            cells = [cell.strip() for cell in row] + [""] * len(header)
            if any(cells[len(header) :]):
                raise csv.Error("it has more cells than the header; quote the text")
            if any(cells) and _column_names(row) != header:
                yield start + 1 + rows.line_num, dict(zip(header, cells, strict=False))
    except csv.Error as error:
        raise InputError(f"{path}, line {start + 1 + rows.line_num}: {error}.") from None


def _find_header(path: Path, lines: list[str], needed: Columns) -> tuple[int, str, list[str]]:
    """The line that names the columns, which also shows the delimiter. A title may come first."""
    for number, line in enumerate(lines[:20]):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line[:4096]], delimiter=delimiter, skipinitialspace=True), [])
            names = _column_names(cells)
            if all({*names} & {*others} for others in needed):
                return number, delimiter, names
    columns = " and ".join(f"'{others[0]}'" for others in needed)
    raise InputError(
        f"{path} needs a header row with the column{'s' * (len(needed) > 1)} {columns}."
    )


def _column_names(cells: list[str]) -> list[str]:
    return [re.sub(r"[\s_-]", "", cell).casefold() for cell in cells]
