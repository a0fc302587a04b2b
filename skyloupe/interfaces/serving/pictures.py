"""The routes that give pixels: tiles, crops, thumbnails and heat maps."""

import io
import threading
from functools import lru_cache, partial
from typing import Annotated

import numpy as np
import xxhash
from fastapi import APIRouter, Header, HTTPException, Path, Query, Request
from fastapi.responses import Response
from pydantic import BaseModel, Field
from sse_starlette import EventSourceResponse

from skyloupe.agent.abilities import Abilities
from skyloupe.agent.agent import Agent
from skyloupe.agent.trace_page import first_heat
from skyloupe.imagery.drawing import draw_crop
from skyloupe.imagery.files import File, locate
from skyloupe.imagery.heat import heat_layer
from skyloupe.imagery.jpeg import as_jpeg
from skyloupe.imagery.source import Source
from skyloupe.imagery.tiles import TILE_PX, levels_of, thumbnail, tile
from skyloupe.interfaces.serving.rest import TraceName
from skyloupe.interfaces.serving.work import done_for, streamed
from skyloupe.tools.pointing import read_box

_CROP_PX, _HEAT_PX, _GRID_CELLS = 132, 1536, 32
_THUMBNAILS_KEPT = 2000  # about 20 MB
Edge = Annotated[float, Field(gt=-1e6, lt=1e6)]
Count = Annotated[int, Path(ge=0, lt=10**6)]


class Jpeg(Response):
    media_type = "image/jpeg"


class Png(Response):
    media_type = "image/png"


class Named(BaseModel):
    image: str


class Layout(BaseModel):
    """What a map needs to show an image."""

    width: int
    height: int
    tile_px: int = TILE_PX
    levels: int = Field(description="Level 0 is at full size, and each is half the one before.")
    version: str = Field(description="Tiles are asked for with this, and can be kept for good.")
    metres_across: float | None = Field(description="Of a pixel.")
    lonlats: list[list[tuple[float, float] | None]] | None = Field(description="An even grid.")
    notes: list[str]


def picture_routes(agent: Agent) -> APIRouter:
    api, kit, able, jobs = APIRouter(), agent.toolkit, Abilities(agent), agent.jobs
    one_at_a_time = threading.Lock()

    def layout_of(image: str) -> Layout:
        opened = kit.open(image)
        raster, (*_, width, height) = opened.viewed, opened.viewed.bounds
        steps = np.linspace(0, 1, _GRID_CELLS + 1)
        grid = ([raster.lonlat((x * width, y * height)) for x in steps] for y in steps)
        return Layout(
            width=width,
            height=height,
            levels=levels_of(raster),
            version=opened.fingerprint,
            metres_across=raster.pixel_size[0] if raster.pixel_size else None,
            lonlats=[*grid] if raster.georeference else None,
            notes=raster.caveats,
        )

    @lru_cache(_THUMBNAILS_KEPT)
    def thumbnail_of(file: File) -> bytes:
        with one_at_a_time:
            source = Source(file.address, kit.images.fence)
            return as_jpeg(thumbnail(source, agent.settings.bands))

    def heat_png(trace: str) -> bytes:
        run = agent.trace(trace)
        bounds, file = kit.open(run.image).viewed.bounds, io.BytesIO()
        size = bounds.size_at(_HEAT_PX)
        heat_layer(first_heat(kit, run), bounds, size).save(file, "PNG", compress_level=1)
        return file.getvalue()

    @api.post("/layout", response_class=EventSourceResponse)
    async def layout(named: Named) -> EventSourceResponse:
        """Open an image. Server-sent events: `progress`, and then `layout` or `error`."""
        return streamed(jobs, partial(layout_of, named.image), "layout")

    @api.get("/tiles/{level}/{column}/{row}", response_class=Jpeg)
    def one_tile(level: Count, column: Count, row: Count, image: str, version: str) -> Jpeg:
        """The pixels that the models see."""
        if (opened := kit.images.get(image)).fingerprint != version:
            raise HTTPException(409, "The image has changed. Open it again.")
        jpeg = as_jpeg(tile(opened.viewed, level, column, row), quality=88)
        return Jpeg(jpeg, headers={"Cache-Control": "private, max-age=31536000, immutable"})

    @api.get("/thumbnail", response_class=Jpeg)
    def small(image: str, if_none_match: Annotated[str, Header()] = "") -> Jpeg:
        file = locate(image, kit.images.fence)
        tag = xxhash.xxh3_64_hexdigest(repr((file.stamp, agent.settings.bands)).encode())
        headers = {"ETag": f'"{tag}"', "Cache-Control": "private, no-cache"}
        if tag in if_none_match:
            return Jpeg(status_code=304, headers=headers)
        return Jpeg(thumbnail_of(file), headers=headers)

    @api.get("/crop", response_class=Jpeg)
    def crop(image: str, box: str, corner: Annotated[list[Edge], Query(max_length=8)] = []) -> Jpeg:  # noqa: B006
        """A small square about a box, `x1,y1,x2,y2`, and its outline: `corner` x, y, x, y..."""
        raster = kit.images.get(image).viewed
        corners = [*zip(corner[::2], corner[1::2], strict=False)]
        return Jpeg(as_jpeg(draw_crop(raster, read_box(box, raster, 1), _CROP_PX, corners)))

    @api.get("/view", response_class=Jpeg)
    async def view(request: Request, image: str, box: str | None = None) -> Jpeg:
        """A picture of a box, `x1,y1,x2,y2`, or of the whole image."""

        def look() -> bytes | None:
            shown = [*read_box(box, kit.open(image).viewed)] if box else None
            return able.view(image, shown).picture

        return Jpeg(await done_for(request, jobs, look))

    @api.get("/traces/{trace}.png", response_class=Png)
    async def heat(request: Request, trace: TraceName) -> Png:
        """The heat of a run's search for its first thing, to stretch over the image."""
        return Png(await done_for(request, jobs, partial(heat_png, trace)))

    return api
