"""A batch's inputs: a file of questions, and the images to ask them of."""

import glob
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from pydantic import BaseModel, Field

from skyloupe.core.errors import InputError
from skyloupe.formats.labels.finder import files_in, is_image
from skyloupe.formats.labels.records import blaming, read_text
from skyloupe.formats.labels.tables import rows_of
from skyloupe.imagery.fence import is_url
from skyloupe.imagery.files import address_of

# Also as a batch's own rows name them. A CSV's names come without their underscores.
_ID_COLUMNS = "id", "question_id", "questionid"
_IMAGE_COLUMNS = "image", "file_name", "filename", "file"


class BatchQuestion(BaseModel, frozen=True, coerce_numbers_to_str=True):
    id: str
    question: str = Field(min_length=1)
    choices: tuple[str, ...] = ()
    image: str | None = Field(None, description="If it is asked of that image alone.")


def read_questions(path: Path) -> list[BatchQuestion]:
    """One a line, or CSV or JSON Lines with `question` and any of `id`, `choices`, `image`."""
    if not os.path.isfile(path):  # noqa: PTH113, as Path's raises on a name that is too long
        raise InputError(f"Cannot read {path}: there is no such file.")
    if path.suffix.lower() in (".csv", ".tsv", ".jsonl", ".ndjson"):
        rows = [*rows_of(path, [("question",)])]
    else:
        rows = [(number, {"question": line}) for number, line in _lines(path)]
        if rows and re.match(r'\{|\[\s*([{"]|$)', rows[0][1]["question"]):
            raise InputError(f"{path} looks like JSON: give one object a line, and name it .jsonl.")
    questions: dict[tuple[str, str | None], BatchQuestion] = {}
    for place, (line, row) in enumerate(rows, 1):
        with blaming(f"{path}, line {line}"):
            choices = row.get("choices") or ()
            if isinstance(choices, str):
                choices = [one for one in map(str.strip, choices.split("|")) if one]
            image = next(filter(None, map(row.get, _IMAGE_COLUMNS)), None)
            question = BatchQuestion(
                id=next((row[n] for n in _ID_COLUMNS if row.get(n) not in (None, "")), place),
                question=row.get("question"),
                choices=choices,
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
            found.setdefault(_real(image), image)
    return [*found.values()]


def matching(names: Iterable[str], images: Sequence[str]) -> dict[str, str]:
    """What each name in a file of questions means: the same file among `images`, or else, if there
    is no such file, the only one whose path ends so. Any other joins the batch."""
    known, endings, meant = {_real(one): one for one in images}, defaultdict(list), {}
    for image in images:
        endings[Path(image).name].append(image)
    for name in dict.fromkeys(names):
        parts, is_there = Path(name).parts, os.path.exists(name)  # noqa: PTH110
        alike = [one for one in endings[Path(name).name] if Path(one).parts[-len(parts) :] == parts]
        if len(alike) > 1 and not is_there:
            raise InputError(f"'{name}' could be {alike[0]} or {alike[1]}. Give more of its path.")
        meant[name] = alike[0] if alike and not is_there else known.setdefault(_real(name), name)
    return meant


def _real(image: str) -> str:
    address = address_of(image)
    return address if is_url(address) else os.path.realpath(address)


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
