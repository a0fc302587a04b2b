"""The message that shows a multimodal model an image and its cues, in use and in training alike."""

from collections.abc import Sequence
from string import ascii_uppercase

from skyloupe.core.geometry import Box
from skyloupe.core.regions import Region
from skyloupe.core.settings import OVERVIEW_PX
from skyloupe.imagery.raster import Raster
from skyloupe.imagery.rendering import Pixels
from skyloupe.prompts import prompt

_CROP_PX = 448


def picture_parts(
    raster: Raster, crops: Sequence[tuple[str, Box]], overview_px: int = OVERVIEW_PX
) -> list[str | Pixels]:
    bounds = raster.bounds
    parts: list[str | Pixels] = [
        prompt("overview", width=bounds.width, height=bounds.height),
        raster.view(bounds, int(min(overview_px, bounds.longer_side))),
    ]
    for label, box in crops:
        place = Region.cell(bounds.fraction_at(box.centre)).words
        parts += [prompt("crop", label=label, place=place, box=[*box.rounded()])]
        parts += [raster.view(box, _CROP_PX)]
    return parts


def question_lines(question: str, choices: Sequence[str], reasoning: bool = False) -> list[str]:
    """The question, its choices, and the form that the reply should take."""
    if reasoning:
        form = prompt("answer_reasoning", form="the letter" if choices else "in a few words")
    else:
        form = prompt("answer_choice" if choices else "answer_briefly")
    lettered = "\n".join(
        f"{a}. {choice}" for a, choice in zip(ascii_uppercase, choices, strict=False)
    )
    return [question, *[prompt("choices", choices=lettered)] * bool(choices), form]
