"""Examples for the library, from class folders or a captions CSV."""

import csv
import io
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Literal

from skyloupe.core.errors import InputError

Kind = Literal["label", "caption"]

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".png", ".tif", ".tiff", ".webp", ".jp2", ".bmp", ".ntf"}
)
_IMAGE_COLUMNS = ("image", "filename", "file name", "file", "filepath", "image path", "path")
_TEXT_COLUMNS: dict[str, Kind] = {
    "caption": "caption", "text": "caption", "description": "caption",
    "label": "label", "class": "label",
}  # fmt: skip
_DELIMITERS = ",;\t|"


@dataclass(frozen=True)
class Example:
    image: Path
    kind: Kind
    text: str


def read_examples(source: Path, label: str | None = None) -> list[Example]:
    """Read a captions CSV, a folder of class folders, or one class's folder or image."""
    if not source.exists():
        raise InputError(f"Cannot read {source}: there is no such file or folder.")
    if source.suffix.lower() in IMAGE_SUFFIXES and source.is_file():
        if not label:
            raise InputError(f"Give a label for {source}, or add its folder.")
        examples = [Example(source, "label", clean_text(label))]
    elif source.is_dir():
        examples = _read_folders(source, label)
    elif label:
        raise InputError(f"A label goes with a folder or an image, and {source} is neither.")
    else:
        examples = _read_captions(source)
    if not examples:
        raise InputError(f"Found no images in {source}.")
    return examples


def clean_text(text: str) -> str:
    return " ".join(text.replace("_", " ").casefold().split())


def _read_folders(root: Path, label: str | None) -> list[Example]:
    """An image's class is the folder that it is in, so `train/ship` and `val/ship` are one."""
    return [
        Example(path, "label", clean_text(label or path.absolute().parent.resolve().name))
        for path in sorted(root.rglob("*"))
        if path.suffix.lower() in IMAGE_SUFFIXES
        and path.is_file()
        and not any(part.startswith((".", "__MACOSX")) for part in path.relative_to(root).parts)
    ]


def _read_captions(path: Path) -> list[Example]:
    try:
        lines = io.StringIO(path.read_text(encoding="utf-8-sig")).readlines()
    except UnicodeDecodeError:
        raise InputError(f"Cannot read {path}: save it as a UTF-8 CSV file.") from None
    start, delimiter, header = _find_header(path, lines)
    image_at = next(header.index(name) for name in _IMAGE_COLUMNS if name in header)
    column = next(name for name in _TEXT_COLUMNS if name in header)
    text_at = header.index(column)

    examples = []
    rows = csv.reader(lines[start + 1 :], delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for row in rows:
            cells = [cell.strip() for cell in row] + [""] * len(header)
            if not any(cells) or _column_names(row) == header:
                continue
            if any(cells[len(header) :]):
                raise ValueError(f"it has more cells than the header; quote the {column}")
            if not (cells[image_at] and cells[text_at]):
                raise ValueError(f"it needs both an image and a {column}")
            image = path.parent / PureWindowsPath(cells[image_at]).as_posix()
            if not image.is_file():
                raise ValueError(f"there is no image {image}")
            examples.append(Example(image, _TEXT_COLUMNS[column], clean_text(cells[text_at])))
    except (ValueError, OSError, csv.Error) as error:
        raise InputError(f"{path}, line {start + 1 + rows.line_num}: {error}.") from None
    return examples


def _find_header(path: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    """The line that names the columns, which also shows the delimiter. A title may come first."""
    for number, line in enumerate(lines[:20]):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line[:4096]], delimiter=delimiter, skipinitialspace=True), [])
            names = _column_names(cells)
            if set(names) & set(_IMAGE_COLUMNS) and set(names) & set(_TEXT_COLUMNS):
                return number, delimiter, names
    raise InputError(f"{path} needs a header row with the columns 'image' and 'caption'.")


def _column_names(cells: list[str]) -> list[str]:
    return [clean_text(cell) for cell in cells]
