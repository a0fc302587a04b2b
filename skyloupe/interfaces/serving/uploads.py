"""Adding an image to the served folder. It appears whole or not at all, and replaces nothing."""

import asyncio
import os
import re
import threading
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from fastapi import APIRouter, HTTPException, Request
from starlette.requests import ClientDisconnect

from skyloupe.agent.agent import Agent
from skyloupe.core.errors import ImageError, InputError, StoreError
from skyloupe.imagery.files import IMAGE_SUFFIXES
from skyloupe.imagery.folder import ImageFile
from skyloupe.interfaces.serving.guard import Policy
from skyloupe.interfaces.serving.work import done_for

_SUFFIXES = IMAGE_SUFFIXES - {".vrt", ".img"}  # those two can name other files
_NAME = re.compile(r"[^./\\:\x00-\x1f][^/\\:\x00-\x1f]*")
_MAX_NAME_BYTES = 200


def upload_routes(agent: Agent, policy: Policy) -> APIRouter:
    api, folder, naming = APIRouter(), agent.settings.folder, threading.Lock()
    assert folder

    @api.get("/images/room", status_code=204)
    async def check_room(name: str, size: int = 0) -> None:
        """Whether an image of this name and size, in bytes, would be taken."""
        if not _NAME.fullmatch(name) or len(name.encode()) > _MAX_NAME_BYTES:
            raise InputError("An image's name must be short, with no folder and no leading dot.")
        if Path(name).suffix.lower() not in _SUFFIXES:
            raise InputError(
                f"{name} cannot be added: drop a GeoTIFF, JPEG 2000, NITF, JPEG, PNG or WebP."
                " Copy an image that has sidecars into the served folder, with them."
            )
        if size > policy.max_bytes:
            raise HTTPException(413, policy.too_large)
        agent.jobs.check_room()

    def keep(draft: Path) -> ImageFile:
        try:
            agent.toolkit.open(draft)
        except ImageError as error:
            raise ImageError(str(error).replace(str(draft), draft.name)) from None
        with naming:
            # Under a stem of its own, or it could take on another image's world file.
            taken = {one.name.casefold().partition(".")[0] for one in folder.iterdir()}
            first, dot, rest = draft.name.partition(".")
            stems = (f"{first} ({n})" if n > 1 else first for n in count(1))
            name = next(stem for stem in stems if stem.casefold() not in taken) + dot + rest
            return ImageFile(name=name, bytes=draft.rename(folder / name).stat().st_size)

    @api.post("/images", status_code=201)
    async def add(request: Request, name: str) -> ImageFile:
        """The body is the file. If the name is taken, it gets a number."""
        await check_room(name)
        try:
            with TemporaryDirectory(prefix=".skyloupe-", dir=folder) as scratch:
                with (draft := Path(scratch, name)).open("wb") as file:
                    async for part in request.stream():
                        await asyncio.to_thread(file.write, part)
                    file.flush()
                    await asyncio.to_thread(os.fsync, file.fileno())
                return await done_for(request, agent.jobs, partial(keep, draft))
        except ClientDisconnect:
            raise InputError("The upload was cut short.") from None
        except OSError as error:
            raise StoreError(f"Cannot add {name} to the folder: {error.strerror}.") from None

    return api
