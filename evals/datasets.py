"""Questions with known answers: in our own format, MME-RealWorld's, or VQAv2's."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic import BaseModel

from skyloupe import Answer, Box

Questions = Annotated[Path, typer.Argument(help="Ours (.jsonl), MME-RealWorld's or VQAv2's.")]
Images = Annotated[Path | None, typer.Option(help="The folder of the images.")]
FirstImages = Annotated[int | None, typer.Option(help="Only the first N images.")]
Kinds = Annotated[list[str] | None, typer.Option("--kind", help="Only these kinds of question.")]

_NUMBERS = {
    w: str(n) for n, w in enumerate("zero one two three four five six seven eight nine ten".split())
}
_PUNCTUATION = ';/[]"{}()=+\\_-><@`,?!'
_CONTRACTED = re.compile(r"(?<=\w)'(?=(?:t|ve|d|ll|re|clock)\b)")


class Case(BaseModel):
    id: str
    image: Path
    kind: str
    question: str
    choices: list[str] | None = None
    answer: bool | int | float | str | None = None
    boxes: list[Box] = []
    votes: list[str] = []
    """VQAv2's ten answers."""
    also_right: list[str] = []
    """A few of MME-RealWorld's questions have several right choices."""


def read_cases(
    path: Path,
    images: Path | None = None,
    kinds: Sequence[str] | None = None,
    first_images: int | None = None,
    boxed: bool = False,
) -> list[Case]:
    """Image paths are relative to `images`, or else to the question file."""
    text = path.read_text(encoding="utf-8-sig")
    if path.suffix == ".jsonl":
        cases = [Case.model_validate_json(line) for line in text.splitlines() if line.strip()]
    else:
        loaded = json.loads(text)
        cases = [*map(_from_mme, loaded)] if isinstance(loaded, list) else _from_vqa(loaded, path)
    cases = [case for case in cases if not kinds or case.kind.startswith(tuple(kinds))]
    cases = [case for case in cases if case.boxes or not boxed]
    kept = {*[*dict.fromkeys(case.image for case in cases)][:first_images]}
    if not kept:
        raise typer.BadParameter(f"no question{' with a true box' * boxed} is left to ask.")
    folder = images or path.parent
    return [c.model_copy(update={"image": folder / c.image}) for c in cases if c.image in kept]


def vqa_accuracy(answer: Answer, votes: Sequence[str]) -> float:
    """VQA's: the mean, leaving out each annotator in turn, of a third for each who agrees."""
    said = vqa_words(answer)
    if len({*votes}) > 1:  # as in the official scorer, which else compares them as they stand
        said, votes = _vqa_normalised(said), [*map(_vqa_normalised, votes)]
    agreeing = sum(vote == said for vote in votes)
    return sum(min((agreeing - (vote == said)) / 3, 1) for vote in votes) / len(votes)


def vqa_words(answer: Answer) -> str:
    """The short answer that is handed in."""
    if isinstance(answer.value, bool):
        return "yes" if answer.value else "no"
    return (answer.text if answer.value is None else str(answer.value)).lower().strip(" .\n")


def official_results(path: Path, answers: dict[str, Answer]) -> list[dict[str, Any]]:
    """What the benchmark's own scorer reads, for the questions in `path` that were answered."""
    loaded = json.loads(path.read_text(encoding="utf-8-sig"))
    if not isinstance(loaded, list):
        return [{"question_id": int(n), "answer": vqa_words(one)} for n, one in answers.items()]
    # No letter, and no part of a choice, which its scorer would take for that choice.
    letters = {n: str(one.value)[1] if one.value else "?!" for n, one in answers.items()}
    return [
        e | {"Output": letters[e["Question_id"]]} for e in loaded if e["Question_id"] in letters
    ]


def _from_mme(entry: dict[str, Any]) -> Case:
    """`gt_toi` is the region of interest that ImageRAG's authors added."""
    choices = entry["Answer choices"]
    if not (right := [one for one in choices if one[1] in entry["Ground truth"]]):
        raise typer.BadParameter(f"{entry['Question_id']} has no right choice.")
    return Case(
        id=entry["Question_id"],
        image=entry["Image"],
        kind=f"{entry['Subtask']}: {entry['Category']}",
        question=entry["Text"],
        choices=choices,
        answer=right[0],
        also_right=right[1:],
        boxes=[entry["gt_toi"]] if entry.get("gt_toi") else [],
    )


def _from_vqa(loaded: dict[str, Any], path: Path) -> list[Case]:
    """The annotations are beside the questions, under their published name."""
    name = path.name.replace("OpenEnded_", "").replace("questions", "annotations")
    notes = json.loads(path.with_name(name).read_text(encoding="utf-8-sig"))["annotations"]
    by_id, split = {one["question_id"]: one for one in notes}, loaded["data_subtype"]
    return [
        Case(
            id=str(one["question_id"]),
            image=f"COCO_{split}_{one['image_id']:012}.jpg",
            kind=f"VQA: {by_id[one['question_id']]['answer_type']}",
            question=one["question"],
            votes=[vote["answer"] for vote in by_id[one["question_id"]]["answers"]],
        )
        for one in loaded["questions"]
    ]


def _vqa_normalised(text: str) -> str:
    """The official scorer restores the apostrophes of a list of contractions; this drops them."""
    out = text = " ".join(text.split())
    for mark in _PUNCTUATION:
        is_apart = f"{mark} " in text or f" {mark}" in text or re.search(r"\d,\d", text)
        out = out.replace(mark, "" if is_apart else " ")
    words = _CONTRACTED.sub("", re.sub(r"\.(?!\d)", "", out).lower()).split()
    numbers = _NUMBERS | {"none": "0"}
    return " ".join(numbers.get(word, word) for word in words if word not in ("a", "an", "the"))


def with_images(cases: list[Case]) -> list[Case]:
    """A missing image is reported now, and not hours into a run."""
    if missing := [image for image in dict.fromkeys(c.image for c in cases) if not image.exists()]:
        raise typer.BadParameter(f"{len(missing)} images are missing, such as {missing[0]}.")
    return cases
