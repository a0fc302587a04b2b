"""A batch's inputs: a file of questions, and the images to ask them of."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from pydantic import BaseModel, Field

from skyloupe.core.errors import InputError
from skyloupe.formats.labels.finder import files_in, is_image
from skyloupe.formats.labels.records import blaming, read_text
from skyloupe.formats.labels.tables import rows_of
from skyloupe.imagery.fence import is_url
from skyloupe.imagery.files import address_of


class BatchQuestion(BaseModel, frozen=True, coerce_numbers_to_str=True):
    id: str
    question: str = Field(min_length=1)
    choices: tuple[str, ...] = ()
    image: str | None = Field(None, description="If it is asked of that image alone.")


def read_questions(path: Path) -> list[BatchQuestion]:
    """One a line, or CSV or JSON Lines with `question` and any of `id`, `choices`, `image`."""
    if not path.is_file():
        raise InputError(f"Cannot read {path}: there is no such file.")
    if path.suffix.lower() in (".csv", ".tsv", ".jsonl", ".ndjson"):
        rows = [*rows_of(path, [("question",)])]
    else:
        rows = [(number, {"question": line}) for number, line in _lines(path)]
        if rows and rows[0][1]["question"].startswith(("{", "[")):
            raise InputError(f"{path} looks like JSON: give one object a line, and name it .jsonl.")
    questions: dict[tuple[str, str | None], BatchQuestion] = {}
    for place, (line, row) in enumerate(rows, 1):
        with blaming(f"{path}, line {line}"):
            choices, image = row.get("choices") or (), row.get("image")
            question = BatchQuestion(
                id=place if row.get("id") in (None, "") else row["id"],
                question=row.get("question"),
                choices=re.split(r"\s*\|\s*", choices) if isinstance(choices, str) else choices,
                image=_beside(path, str(image)) if image else None,
            )
            if questions.setdefault((question.id, question.image), question) is not question:
                raise ValueError(f"the id '{question.id}' is used twice")
    if not questions:
        raise InputError(f"{path} has no questions.")
    return [*questions.values()]


def find_images(sources: Iterable[str | Path]) -> list[str]:
    """Each source is an image, a URL, a folder, a glob, or a .txt or .lst with one image a line.
    They come in order, once each. One that is named but missing is for its reader to report."""
    found: dict[str, str] = {}
    for source in map(os.path.expanduser, sources):
        if not (images := [*_images(source)]):
            raise InputError(f"There are no images in {source}.")
        for image in images:
            address = address_of(image)
            found.setdefault(address if is_url(address) else os.path.realpath(address), image)
    return [*found.values()]


def _images(source: str) -> Iterator[str]:
    path = Path(source)
    if is_url(address_of(source)):
        yield source
    elif path.is_dir():
        yield from map(str, filter(is_image, files_in(path)))
    elif path.is_file() and path.suffix.lower() in (".txt", ".lst"):
        yield from (_beside(path, line.strip('"')) for _, line in _lines(path))
    elif not path.exists() and glob.has_magic(source):
        matches = map(Path, sorted(glob.glob(source, recursive=True)))  # noqa: PTH207, as it may be absolute
        yield from (str(one) for one in matches if is_image(one) and one.is_file())
    elif is_image(path) or path.exists():
        yield source


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    lines = enumerate(map(str.strip, read_text(path).split("\n")), 1)
    return ((number, line) for number, line in lines if line and not line.startswith("#"))


def _beside(file: Path, name: str) -> str:
    """A name in a file is relative to that file or, if it is not there, to the working folder."""
    is_beside = not is_url(address_of(name)) and os.path.exists(file.parent / name)  # noqa: PTH110
    return str(file.parent / name) if is_beside else name
