"""ImageRAG's section V-F: questions that take a close view to answer, made from box labels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Literal

from skyloupe.core.geometry import Box
from skyloupe.formats.labels.records import LabelledImage
from skyloupe.imagery.raster import viewed_size
from skyloupe.prompts import prompt

Cue = Literal["true box", "random box", "no box"]

POSITIONS = (
    "top-left", "top", "top-right", "left", "center-left", "center", "center-right", "right",
    "bottom-left", "bottom", "bottom-right",
)  # fmt: skip
_CROP_PX, _CROP_SHARE = 512, 0.3  # the paper's side, but no more than this of a small image
_CHOICES, _MOST_COUNTED, _TRIES = 4, 9, 50
_UNNAMED = "part asked about"


@dataclass(frozen=True)
class Sample:
    """Boxes are in pixels as a viewer shows them."""

    image: Path
    question: str
    answer: str
    choices: list[str]
    caption: str
    """What each crop is said to show."""
    true: Box
    distractors: list[Box]
    has_distractors: bool

    def crops(self, cue: Cue, random: Random) -> list[tuple[str, Box]]:
        """The distractors come with the true crop only where the paper sends them."""
        others = self.distractors if self.has_distractors else []
        boxes = {"true box": [self.true, *others], "random box": self.distractors[:1], "no box": []}
        return [(self.caption, box) for box in random.sample(boxes[cue], len(boxes[cue]))]


def position(x: float, y: float) -> str:
    """The paper's eleven words for a point of the unit square: the middle row has five."""
    row = POSITIONS[:3] if y < 1 / 3 else POSITIONS[3:8] if y < 2 / 3 else POSITIONS[8:]
    return row[min(max(int(x * len(row)), 0), len(row) - 1)]


def samples_from(images: Sequence[LabelledImage], objects: int, random: Random) -> list[Sample]:
    """Up to three for each of so many objects, spread over the images."""
    names = sorted({one.text for image in images for one in image.boxed})
    ranked = [
        (rank, random.random(), n, one)
        for n, image in enumerate(images)
        for rank, one in enumerate(random.sample(range(len(image.boxed)), len(image.boxed)))
    ]
    chosen = sorted((n, one) for _, _, n, one in sorted(ranked)[:objects])
    return [sample for n, one in chosen for sample in _about(images[n], one, names, random)]


def _about(image: LabelledImage, number: int, names: list[str], random: Random) -> Iterator[Sample]:
    bounds, thing = Box(0, 0, *viewed_size(image.image)), image.boxed[number]
    side = max(min(_CROP_PX, _CROP_SHARE * bounds.longer_side), 1.3 * thing.box.longer_side)
    slack = (side - thing.box.longer_side) / 2
    x, y = (middle + random.uniform(-slack, slack) for middle in thing.box.centre)
    true = Box(x, y, x, y).square(side, bounds)
    fellows = [o.box for o in image.boxed if o.text == thing.text]
    points = (
        (random.uniform(0, bounds.width), random.uniform(0, bounds.height)) for _ in range(_TRIES)
    )
    anywhere = [Box(*point, *point).square(side, bounds) for point in points]
    anywhere.sort(key=lambda box: sum(map(box.overlap, fellows)) + box.overlap(true))
    distractors = anywhere[: random.choice((1, 1, 2))]

    def sample(
        question: str, answer: str, others: Sequence[str], caption: str = _UNNAMED
    ) -> Sample:
        wrong = [other for other in others if other != answer]
        choices = [answer, *random.sample(wrong, min(_CHOICES - 1, len(wrong)))]
        random.shuffle(choices)
        return Sample(
            image.image, question, answer, choices, caption, true, distractors, caption != _UNNAMED
        )

    places = {position(*bounds.fraction_at(box.centre)) for box in fellows}
    own = position(*bounds.fraction_at(thing.box.centre))
    # Where another of its kind is would be no wrong answer.
    if elsewhere := [words for words in POSITIONS if words not in places]:
        yield sample(prompt("ask_position", label=thing.text), own, elsewhere, thing.text)
    if names[1:]:
        x, y = map(round, thing.box.centre)
        yield sample(prompt("ask_identity", x=x, y=y), thing.text, names)
    if (count := sum(true.holds(box.centre) for box in fellows)) <= _MOST_COUNTED:
        numbers = [str(n) for n in range(1, _MOST_COUNTED + 1)]
        yield sample(prompt("ask_count", label=thing.text, box=[*true]), str(count), numbers)
