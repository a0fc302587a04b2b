"""The picture of an answer: the overview with numbered boxes, and a crop of each."""

import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont, ImageOps

from skyloupe.core.answer import Answer, Evidence
from skyloupe.core.errors import InputError
from skyloupe.core.geometry import Box
from skyloupe.core.output import check_output, replacing
from skyloupe.imagery.examples import from_jpeg
from skyloupe.imagery.raster import Raster

_OVERVIEW_PX, _CROP_PX, _GAP_PX, _LINE_PX = 1100, 264, 14, 27
_MAX_CROPS, _EXAMPLE_PX, _WRONG = 8, 160, "#ff6b6b"
_MIN_MARK_PX = 14  # a box is drawn at least this large, so that it can be seen
_PAPER, _INK, _FAINT, _MARK, _TRUTH = "#14181d", "#f2f4f7", "#9aa5b1", "#ffd60a", "#30e070"


def check_picture_path(path: Path, inputs: Iterable[Path]) -> None:
    if path.suffix.lower() not in (".png", ".jpg", ".jpeg", ".webp"):
        raise InputError(f"Cannot save a picture as {path}: end its name in .png, .jpg or .webp.")
    check_output(path, inputs)


def save_picture(picture: Image.Image, path: Path, inputs: Iterable[Path]) -> None:
    check_picture_path(path, inputs)
    with replacing(path) as draft:
        picture.save(draft)


def draw_overview(raster: Raster) -> Image.Image:
    return Image.fromarray(raster.view(raster.bounds, _OVERVIEW_PX))


def draw_examples(examples: Sequence[tuple[str, bytes, bool]]) -> Image.Image:
    """A sheet of JPEGs, each with its id, which is in red if it is a wrong example."""
    columns, step = min(len(examples), 10), _EXAMPLE_PX + _GAP_PX
    page = Image.new(
        "RGB", (columns * step + _GAP_PX, -(-len(examples) // columns) * step + _GAP_PX), _PAPER
    )
    for n, (name, jpeg, is_wrong) in enumerate(examples):
        corner = _GAP_PX + n % columns * step, _GAP_PX + n // columns * step
        page.paste(ImageOps.contain(from_jpeg(jpeg), (_EXAMPLE_PX, _EXAMPLE_PX)), corner)
        _tag(page, corner, name[:16], _WRONG if is_wrong else _MARK)
    return page


def draw_answer(
    raster: Raster, question: str, answer: Answer, truths: Sequence[Box] = ()
) -> Image.Image:
    """`truths` are boxes known to be right, to compare the evidence with."""
    overview = draw_overview(raster)
    for truth in truths:
        _mark(overview, raster.bounds, truth, colour=_TRUTH)
    for number, evidence in reversed([*enumerate(answer.evidence, 1)]):
        if len(answer.evidence) > _MAX_CROPS:  # numbers and thick boxes would hide a crowd
            _trace(overview, raster.bounds, evidence)
        else:
            _mark(overview, raster.bounds, evidence.box, str(number))
    crops = [_crop(raster, n, e) for n, e in enumerate(answer.evidence[:_MAX_CROPS], 1)]

    step = _CROP_PX + _GAP_PX
    rows = max((overview.height + _GAP_PX) // step, 2)
    columns = -(-len(crops) // rows)
    width = max(overview.width + columns * step, 640) + 2 * _GAP_PX
    lines = [
        (line, colour)
        for text, colour in ((question, _FAINT), (answer.text, _INK))
        for line in textwrap.wrap(text, width // 11)
    ]
    top = len(lines) * _LINE_PX + 2 * _GAP_PX
    height = max(overview.height + _GAP_PX, min(len(crops), rows) * step)
    page = Image.new("RGB", (width, top + height), _PAPER)
    pen, font = ImageDraw.Draw(page), ImageFont.load_default(20)
    for row, (line, colour) in enumerate(lines):
        pen.text((_GAP_PX, _GAP_PX + row * _LINE_PX), line, colour, font)
    page.paste(overview, (_GAP_PX, top))
    for n, crop in enumerate(crops):
        page.paste(crop, (overview.width + 2 * _GAP_PX + n // rows * step, top + n % rows * step))
    return page


def _mark(picture: Image.Image, shown: Box, box: Box, label: str = "", colour: str = _MARK) -> None:
    """Outline `box` on a picture of the area `shown`."""
    canvas = Box(0, 0, *picture.size)
    at = canvas.part(shown.fractions(box))
    at = at.grown(max(_MIN_MARK_PX - at.longer_side, 0) / 2 + 2)
    pen = ImageDraw.Draw(picture)
    pen.rectangle(at.grown(1), outline="black", width=4)
    pen.rectangle(at, outline=colour, width=2)
    if label:
        _tag(picture, (max(at.x1, 0), at.y1 - 20 if at.y1 >= 20 else at.y2), label, colour)


def _trace(picture: Image.Image, shown: Box, evidence: Evidence) -> None:
    corners = evidence.corners or evidence.box.corners
    points = [(x * picture.width, y * picture.height) for x, y in map(shown.fraction_at, corners)]
    pen = ImageDraw.Draw(picture)
    for colour, width in (("black", 4), (_MARK, 2)):
        pen.line([*points, points[0]], colour, width)


def _crop(raster: Raster, number: int, evidence: Evidence) -> Image.Image:
    box = evidence.box
    shown = box.square(max(1.5 * box.longer_side, 96), raster.bounds)
    picture = Image.fromarray(raster.view(shown, _CROP_PX))
    _trace(picture, shown, evidence)
    label = textwrap.shorten(evidence.label, 24, placeholder="...")
    _tag(picture, (0, 0), f"{number}  {label}  {evidence.score:.2f}", _MARK)
    return picture


def _tag(picture: Image.Image, corner: tuple[float, float], text: str, colour: str) -> None:
    pen, font, (x, y) = ImageDraw.Draw(picture), ImageFont.load_default(15), corner
    pen.rectangle((x, y, x + font.getlength(text) + 8, y + 19), colour)
    pen.text((x + 4, y), text, "black", font)
