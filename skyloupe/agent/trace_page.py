"""A trace as one HTML file. Its pictures are cut from the image now, as the trace holds none."""

import json
from collections.abc import Sequence

import jinja2
from PIL import Image

from skyloupe.agent.diagnosis import branch_words, suspects
from skyloupe.core.errors import MissingError
from skyloupe.core.geometry import Box
from skyloupe.core.plan import Target
from skyloupe.core.trace import Heat, Span, Trace
from skyloupe.imagery.drawing import draw_crop, draw_overview
from skyloupe.imagery.heat import heat_layer
from skyloupe.imagery.jpeg import as_jpeg, data_url
from skyloupe.imagery.raster import Raster
from skyloupe.tools.spots import packed
from skyloupe.tools.toolkit import Toolkit

_CROPS = 12  # of those kept, and as many of those dropped
_HEAT_TILES = 40  # in a level
_CROP_PX, _OVERVIEW_PX = 132, 900
_PAGES = jinja2.Environment(
    loader=jinja2.PackageLoader("skyloupe", "agent"), autoescape=True, trim_blocks=True
)


def trace_page(trace: Trace, raster: Raster | None) -> str:
    """`raster` is None if the image has changed or gone."""
    overview = raster and draw_overview(raster, _OVERVIEW_PX)

    def heat(span: Span) -> str | None:
        if not (raster and overview and span.heat):
            return None
        layer = heat_layer(span.heat, raster.bounds, overview.size)
        return _address(Image.alpha_composite(overview.convert("RGBA"), layer).convert("RGB"))

    def place(box: Sequence[float]) -> str:
        assert raster
        x1, y1, x2, y2 = raster.bounds.fractions(Box(*box))
        return f"left:{x1:.2%};top:{y1:.2%};width:{x2 - x1:.2%};height:{y2 - y1:.2%}"

    return _PAGES.get_template("trace.html").render(
        trace=trace,
        suspects=suspects(trace),
        overview=overview and _address(overview),
        heat=heat,
        place=place,
        crop=lambda box: raster and _address(draw_crop(raster, Box(*box), _CROP_PX)),
        detected=any(span.kind == "detection" and span.candidates for span in trace.spans()),
        most_crops=_CROPS,
        branch_words=branch_words,
        as_json=lambda value: json.dumps(value, ensure_ascii=False),
    )


def first_heat(kit: Toolkit, trace: Trace) -> Heat:
    """Of the closest search for what the question is about. Where no search is on record, as for
    stored objects or a trained detector's, it is worked out from the coarser tiles."""
    if not (things := trace.nodes[0].outputs.get("searched as") if trace.nodes else None):
        raise MissingError("This answer has no heat map, as its question names no thing.")
    if heats := [s.heat for s in trace.spans() if s.heat and s.inputs["thing"] == things[0]]:
        return max(heats, key=lambda heat: len(heat.windows))
    index, query = kit.index(trace.image), kit.lexicon.text_query(Target(name=things[0]))
    levels = [level for level in index.levels if len(level) <= _HEAT_TILES] or index.levels[-1:]
    heat = packed([*query.views(index, [tile for level in levels for tile in level], "Searching")])
    return heat.model_copy(update={"windows": [*map(index.raster.to_viewed, heat.windows)]})


def _address(picture: Image.Image) -> str:
    return data_url(as_jpeg(picture))
