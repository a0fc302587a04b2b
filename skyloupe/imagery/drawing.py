"""The picture of an answer: the overview with numbered boxes, and a crop of each."""

import textwrap
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont, ImageOps

from skyloupe.core.answer import Answer, Evidence, Hit
from skyloupe.core.errors import InputError
from skyloupe.core.geometry import Box
from skyloupe.core.output import check_output, replacing
from skyloupe.imagery.examples import from_jpeg
from skyloupe.imagery.raster import Raster

PICTURE_SUFFIXES = ".png", ".jpg", ".jpeg", ".webp"
_OVERVIEW_PX, _CROP_PX, _GAP_PX, _LINE_PX = 1100, 264, 14, 27
_MAX_CROPS, _EXAMPLE_PX, _WRONG = 8, 160, "#ff6b6b"
_SMALL_OVERVIEW_PX, _SMALL_CROP_PX, _SMALL_CROPS, _VIEW_PX = 624, 198, 3, 896
_MIN_MARK_PX = 14  # a box is drawn at least this large, so that it can be seen
_PAPER, _INK, _FAINT, _MARK, _TRUTH = "#14181d", "#f2f4f7", "#9aa5b1", "#ffd60a", "#30e070"
_font = cache(ImageFont.load_default)

Corners = list[tuple[float, float]] | None


def check_picture_path(path: Path, inputs: Iterable[Path]) -> None:
    if path.suffix.lower() not in PICTURE_SUFFIXES:
        raise InputError(f"Cannot save a picture as {path}: end its name in .png, .jpg or .webp.")
    check_output(path, inputs)


def save_picture(picture: Image.Image, path: Path, inputs: Iterable[Path]) -> None:
    check_picture_path(path, inputs)
    with replacing(path) as draft:
        picture.save(draft)


def draw_overview(raster: Raster, side: int = _OVERVIEW_PX) -> Image.Image:
    return Image.fromarray(raster.view(raster.bounds, side))


def draw_examples(examples: Sequence[tuple[str, bytes, bool]]) -> Image.Image:
    """A sheet of JPEGs, each with its id, which is in red if it is a wrong example."""
    pictures = []
    for name, jpeg, is_wrong in examples:
        pictures.append(ImageOps.contain(from_jpeg(jpeg), (_EXAMPLE_PX, _EXAMPLE_PX)))
        _tag(pictures[-1], (0, 0), name[:16], _WRONG if is_wrong else _MARK)
    return _sheet(pictures, _EXAMPLE_PX, 10)


def draw_view(raster: Raster, box: Box) -> Image.Image:
    """For an assistant to look at. A small box is enlarged, but not into mere blur."""
    side = min(_VIEW_PX, max(box.longer_side, min(4 * box.longer_side, _VIEW_PX / 2)))
    return Image.fromarray(raster.view(box, int(side)))


def draw_crop(raster: Raster, box: Box, side: int, corners: Corners = None) -> Image.Image:
    shown = box.square(max(1.5 * box.longer_side, 96), raster.bounds)
    picture = Image.fromarray(raster.view(shown, side))
    _trace(picture, shown, corners or box.corners)
    return picture


def draw_answer(
    raster: Raster, question: str, answer: Answer, truths: Sequence[Box] = ()
) -> Image.Image:
    """`truths` are boxes known to be right, to compare the evidence with."""
    overview = draw_overview(raster)
    for truth in truths:
        _mark(overview, raster.bounds, truth, colour=_TRUTH)
    sheet = _with_evidence(overview, raster, answer.evidence, range(_MAX_CROPS), _CROP_PX)
    width = max(sheet.width, 640) + 2 * _GAP_PX
    lines = [
        (line, colour)
        for text, colour in ((question, _FAINT), (answer.text, _INK))
        for line in textwrap.wrap(text, width // 11)
    ]
    top = len(lines) * _LINE_PX + 2 * _GAP_PX
    page = Image.new("RGB", (width, top + sheet.height + _GAP_PX), _PAPER)
    pen = ImageDraw.Draw(page)
    for row, (line, colour) in enumerate(lines):
        pen.text((_GAP_PX, _GAP_PX + row * _LINE_PX), line, colour, _font(20))
    page.paste(sheet, (_GAP_PX, top))
    return page


def draw_small(raster: Raster, evidence: Sequence[Evidence], first: int = 0) -> Image.Image:
    """For a chat: all the evidence on the overview, and a few crops from `first` on."""
    overview, shown = draw_overview(raster, _SMALL_OVERVIEW_PX), range(first, first + _SMALL_CROPS)
    return _with_evidence(overview, raster, evidence, shown, _SMALL_CROP_PX)


def draw_hits(hits: Iterable[tuple[Raster, Hit]]) -> Image.Image:
    crops = []
    for number, (raster, one) in enumerate(hits, 1):
        crops.append(draw_crop(raster, one.box, _CROP_PX, one.corners))
        _tag(crops[-1], (0, 0), f"{number}  {Path(one.image).name[:22]}  {one.score:.2f}", _MARK)
    return _sheet(crops, _CROP_PX, 5)


def _sheet(pictures: list[Image.Image], side: int, most_columns: int) -> Image.Image:
    columns, step = min(len(pictures), most_columns), side + _GAP_PX
    size = columns * step + _GAP_PX, -(-len(pictures) // columns) * step + _GAP_PX
    sheet = Image.new("RGB", size, _PAPER)
    for n, picture in enumerate(pictures):
        sheet.paste(picture, (_GAP_PX + n % columns * step, _GAP_PX + n // columns * step))
    return sheet


def _with_evidence(
    overview: Image.Image, raster: Raster, evidence: Sequence[Evidence], shown: range, side: int
) -> Image.Image:
    for number, one in reversed([*enumerate(evidence, 1)]):
        if len(evidence) > _MAX_CROPS:  # numbers and thick boxes would hide a crowd
            _trace(overview, raster.bounds, one.corners or one.box.corners, thin=side < _CROP_PX)
        else:
            _mark(overview, raster.bounds, one.box, str(number))
    cropped, step = evidence[shown.start : shown.stop], side + _GAP_PX
    rows = max((overview.height + _GAP_PX) // step, 2)
    height = max(overview.height, min(len(cropped), rows) * step - _GAP_PX)
    sheet = Image.new("RGB", (overview.width + -(-len(cropped) // rows) * step, height), _PAPER)
    sheet.paste(overview)
    for n, one in enumerate(cropped):
        crop = draw_crop(raster, one.box, side, one.corners)
        label = textwrap.shorten(one.label, side // 11, placeholder="...")
        _tag(crop, (0, 0), f"{shown[n] + 1}  {label}  {one.score:.2f}", _MARK)
        sheet.paste(crop, (overview.width + _GAP_PX + n // rows * step, n % rows * step))
    return sheet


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


def _trace(picture: Image.Image, shown: Box, corners: Corners, thin: bool = False) -> None:
    fractions = map(shown.fraction_at, corners or [])
    points = [(x * picture.width, y * picture.height) for x, y in fractions]
    pen = ImageDraw.Draw(picture)
    for colour, width in (("black", 4 - thin), (_MARK, 2 - thin)):
        pen.line([*points, points[0]], colour, width)


def _tag(picture: Image.Image, corner: tuple[float, float], text: str, colour: str) -> None:
    pen, font, (x, y) = ImageDraw.Draw(picture), _font(15), corner
    pen.rectangle((x, y, x + font.getlength(text) + 8, y + 19), colour)
    pen.text((x + 4, y), text, "black", font)
